package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +kubebuilder:object:root=true
type AppProject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   ProjectSpec          `json:"spec"`
	Status runtime.RawExtension `json:"status,omitempty"`
}

type ProjectSpec struct {
	// +kubebuilder:validation:MaxLength=255
	Description                     string            `json:"description,omitempty"`
	SourceRepos                     []string          `json:"sourceRepos,omitempty"`
	SourceNamespaces                []string          `json:"sourceNamespaces,omitempty"`
	Destinations                    []Destination     `json:"destinations,omitempty"`
	DestinationServiceAccounts      []ServiceAccount  `json:"destinationServiceAccounts,omitempty"`
	PermitOnlyProjectScopedClusters bool              `json:"permitOnlyProjectScopedClusters,omitempty"`
	ClusterResourceWhitelist        []ClusterResource `json:"clusterResourceWhitelist,omitempty"`
	ClusterResourceBlacklist        []ClusterResource `json:"clusterResourceBlacklist,omitempty"`
	NamespaceResourceWhitelist      []GroupKind       `json:"namespaceResourceWhitelist,omitempty"`
	NamespaceResourceBlacklist      []GroupKind       `json:"namespaceResourceBlacklist,omitempty"`
	OrphanedResources               Orphans           `json:"orphanedResources,omitempty"`
	Roles                           []Role            `json:"roles,omitempty"`
	SyncWindows                     []Window          `json:"syncWindows,omitempty"`
	SignatureKeys                   []SignatureKey    `json:"signatureKeys,omitempty"`
	SourceIntegrity                 Integrity         `json:"sourceIntegrity,omitempty"`
}

type ServiceAccount struct {
	Server                string `json:"server"`
	Namespace             string `json:"namespace,omitempty"`
	DefaultServiceAccount string `json:"defaultServiceAccount"`
}

type GroupKind struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
}

type ClusterResource struct {
	GroupKind `json:",inline"`
	Name      string `json:"name,omitempty"`
}

type Orphans struct {
	Warn   bool     `json:"warn,omitempty"`
	Ignore []Orphan `json:"ignore,omitempty"`
}

type Orphan struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind,omitempty"`
	Name  string `json:"name,omitempty"`
}

type Role struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Policies    []string `json:"policies,omitempty"`
	Groups      []string `json:"groups,omitempty"`
	JWTTokens   []Token  `json:"jwtTokens,omitempty"`
}

type Token struct {
	ID  string `json:"id,omitempty"`
	Iat int64  `json:"iat"`
	Exp int64  `json:"exp,omitempty"`
}

type Window struct {
	Kind         string   `json:"kind,omitempty"`
	Schedule     string   `json:"schedule,omitempty"`
	Duration     string   `json:"duration,omitempty"`
	TimeZone     string   `json:"timeZone,omitempty"`
	Applications []string `json:"applications,omitempty"`
	Namespaces   []string `json:"namespaces,omitempty"`
	Clusters     []string `json:"clusters,omitempty"`
	AndOperator  bool     `json:"andOperator,omitempty"`
	ManualSync   bool     `json:"manualSync,omitempty"`
	SyncOverrun  bool     `json:"syncOverrun,omitempty"`
	Description  string   `json:"description,omitempty"`
}

type SignatureKey struct {
	KeyID string `json:"keyID"`
}

type Integrity struct {
	Git GitIntegrity `json:"git"`
}

type GitIntegrity struct {
	Policies []IntegrityPolicy `json:"policies"`
}

type IntegrityPolicy struct {
	Repos []Repository `json:"repos"`
	GPG   GPG          `json:"gpg"`
}

type Repository struct {
	URL string `json:"url"`
}

type GPG struct {
	Mode string   `json:"mode"`
	Keys []string `json:"keys"`
}
