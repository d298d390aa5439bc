package v1alpha1

import ()

type PullRequests struct {
	Polled                      `json:",inline"`
	Github                      GitHubPulls          `json:"github,omitempty"`
	Gitlab                      GitLabPulls          `json:"gitlab,omitempty"`
	Gitea                       GiteaPulls           `json:"gitea,omitempty"`
	Bitbucket                   BitbucketPulls       `json:"bitbucket,omitempty"`
	BitbucketServer             BitbucketServerPulls `json:"bitbucketServer,omitempty"`
	Azuredevops                 AzurePulls           `json:"azuredevops,omitempty"`
	Filters                     []PullFilter         `json:"filters,omitempty"`
	ContinueOnRepoNotFoundError bool                 `json:"continueOnRepoNotFoundError,omitempty"`
}

type PullFilter struct {
	BranchMatch       string `json:"branchMatch,omitempty"`
	TargetBranchMatch string `json:"targetBranchMatch,omitempty"`
	TitleMatch        string `json:"titleMatch,omitempty"`
}

type GitHubPulls struct {
	Owner         string    `json:"owner"`
	Repo          string    `json:"repo"`
	API           string    `json:"api,omitempty"`
	TokenRef      SecretKey `json:"tokenRef,omitempty"`
	AppSecretName string    `json:"appSecretName,omitempty"`
	Labels        []string  `json:"labels,omitempty"`
}

type GitLabPulls struct {
	Project          string       `json:"project"`
	API              string       `json:"api,omitempty"`
	TokenRef         SecretKey    `json:"tokenRef,omitempty"`
	CARef            ConfigMapKey `json:"caRef,omitempty"`
	Insecure         bool         `json:"insecure,omitempty"`
	Labels           []string     `json:"labels,omitempty"`
	PullRequestState string       `json:"pullRequestState,omitempty"`
}

type GiteaPulls struct {
	Owner    string    `json:"owner"`
	Repo     string    `json:"repo"`
	API      string    `json:"api"`
	TokenRef SecretKey `json:"tokenRef,omitempty"`
	Insecure bool      `json:"insecure,omitempty"`
	Labels   []string  `json:"labels,omitempty"`
}

type BitbucketPulls struct {
	Owner       string      `json:"owner"`
	Repo        string      `json:"repo"`
	API         string      `json:"api,omitempty"`
	BasicAuth   BasicAuth   `json:"basicAuth,omitempty"`
	BearerToken BearerToken `json:"bearerToken,omitempty"`
}

type BitbucketServer struct {
	Project     string       `json:"project"`
	API         string       `json:"api"`
	BasicAuth   BasicAuth    `json:"basicAuth,omitempty"`
	BearerToken BearerToken  `json:"bearerToken,omitempty"`
	CARef       ConfigMapKey `json:"caRef,omitempty"`
	Insecure    bool         `json:"insecure,omitempty"`
}

type BitbucketServerPulls struct {
	BitbucketServer `json:",inline"`
	Repo            string `json:"repo"`
}

type AzurePulls struct {
	Organization string    `json:"organization"`
	Project      string    `json:"project"`
	Repo         string    `json:"repo"`
	API          string    `json:"api,omitempty"`
	TokenRef     SecretKey `json:"tokenRef,omitempty"`
	Labels       []string  `json:"labels,omitempty"`
}

type Repositories struct {
	Polled          `json:",inline"`
	Github          GitHubRepositories          `json:"github,omitempty"`
	Gitlab          GitLabRepositories          `json:"gitlab,omitempty"`
	Gitea           GiteaRepositories           `json:"gitea,omitempty"`
	Bitbucket       BitbucketRepositories       `json:"bitbucket,omitempty"`
	BitbucketServer BitbucketServerRepositories `json:"bitbucketServer,omitempty"`
	AzureDevOps     AzureRepositories           `json:"azureDevOps,omitempty"`
	AWSCodeCommit   AWSRepositories             `json:"awsCodeCommit,omitempty"`
	Filters         []RepositoryFilter          `json:"filters,omitempty"`
	CloneProtocol   string                      `json:"cloneProtocol,omitempty"`
}

type RepositoryFilter struct {
	RepositoryMatch string   `json:"repositoryMatch,omitempty"`
	BranchMatch     string   `json:"branchMatch,omitempty"`
	LabelMatch      string   `json:"labelMatch,omitempty"`
	PathsExist      []string `json:"pathsExist,omitempty"`
	PathsDoNotExist []string `json:"pathsDoNotExist,omitempty"`
}

type GitHubRepositories struct {
	Organization         string    `json:"organization"`
	API                  string    `json:"api,omitempty"`
	TokenRef             SecretKey `json:"tokenRef,omitempty"`
	AppSecretName        string    `json:"appSecretName,omitempty"`
	AllBranches          bool      `json:"allBranches,omitempty"`
	ExcludeArchivedRepos bool      `json:"excludeArchivedRepos,omitempty"`
}

type GitLabRepositories struct {
	Group                 string       `json:"group"`
	API                   string       `json:"api,omitempty"`
	TokenRef              SecretKey    `json:"tokenRef,omitempty"`
	CARef                 ConfigMapKey `json:"caRef,omitempty"`
	Insecure              bool         `json:"insecure,omitempty"`
	AllBranches           bool         `json:"allBranches,omitempty"`
	IncludeSubgroups      bool         `json:"includeSubgroups,omitempty"`
	IncludeSharedProjects bool         `json:"includeSharedProjects,omitempty"`
	IncludeArchivedRepos  bool         `json:"includeArchivedRepos,omitempty"`
	Topic                 string       `json:"topic,omitempty"`
}

type GiteaRepositories struct {
	Owner                string    `json:"owner"`
	API                  string    `json:"api"`
	TokenRef             SecretKey `json:"tokenRef,omitempty"`
	Insecure             bool      `json:"insecure,omitempty"`
	AllBranches          bool      `json:"allBranches,omitempty"`
	ExcludeArchivedRepos bool      `json:"excludeArchivedRepos,omitempty"`
}

type BitbucketRepositories struct {
	Owner          string    `json:"owner"`
	User           string    `json:"user"`
	AppPasswordRef SecretKey `json:"appPasswordRef"`
	AllBranches    bool      `json:"allBranches,omitempty"`
}

type BitbucketServerRepositories struct {
	BitbucketServer `json:",inline"`
	AllBranches     bool `json:"allBranches,omitempty"`
}

type AzureRepositories struct {
	Organization   string    `json:"organization"`
	TeamProject    string    `json:"teamProject"`
	API            string    `json:"api,omitempty"`
	AccessTokenRef SecretKey `json:"accessTokenRef"`
	AllBranches    bool      `json:"allBranches,omitempty"`
}

type AWSRepositories struct {
	Region      string `json:"region,omitempty"`
	Role        string `json:"role,omitempty"`
	TagFilters  []Tag  `json:"tagFilters,omitempty"`
	AllBranches bool   `json:"allBranches,omitempty"`
}

type Tag struct {
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
}

type SecretKey struct {
	SecretName string `json:"secretName"`
	Key        string `json:"key"`
}

type ConfigMapKey struct {
	ConfigMapName string `json:"configMapName"`
	Key           string `json:"key"`
}

type BasicAuth struct {
	Username    string    `json:"username"`
	PasswordRef SecretKey `json:"passwordRef"`
}

type BearerToken struct {
	TokenRef SecretKey `json:"tokenRef"`
}
