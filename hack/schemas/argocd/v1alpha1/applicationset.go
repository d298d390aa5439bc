package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// +kubebuilder:subresource:status
// +kubebuilder:object:root=true
type ApplicationSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   SetSpec              `json:"spec"`
	Status runtime.RawExtension `json:"status,omitempty"`
}

type SetSpec struct {
	Generators                   []Generator                    `json:"generators"`
	Template                     Template                       `json:"template"`
	TemplatePatch                string                         `json:"templatePatch,omitempty"`
	GoTemplate                   bool                           `json:"goTemplate,omitempty"`
	GoTemplateOptions            []string                       `json:"goTemplateOptions,omitempty"`
	ApplyNestedSelectors         bool                           `json:"applyNestedSelectors,omitempty"`
	SyncPolicy                   SetSyncPolicy                  `json:"syncPolicy,omitempty"`
	Strategy                     Strategy                       `json:"strategy,omitempty"`
	PreservedFields              PreservedFields                `json:"preservedFields,omitempty"`
	IgnoreApplicationDifferences []IgnoredApplicationDifference `json:"ignoreApplicationDifferences,omitempty"`
}

type Template struct {
	Metadata TemplateMetadata `json:"metadata"`
	Spec     ApplicationSpec  `json:"spec"`
}

type TemplateMetadata struct {
	Metadata   `json:",inline"`
	Name       string   `json:"name,omitempty"`
	Namespace  string   `json:"namespace,omitempty"`
	Finalizers []string `json:"finalizers,omitempty"`
}

type SetSyncPolicy struct {
	// +kubebuilder:validation:Enum=create-only;create-update;create-delete;sync
	ApplicationsSync            string `json:"applicationsSync,omitempty"`
	PreserveResourcesOnDeletion bool   `json:"preserveResourcesOnDeletion,omitempty"`
}

type Strategy struct {
	Type          string      `json:"type,omitempty"`
	DeletionOrder string      `json:"deletionOrder,omitempty"`
	RollingSync   RollingSync `json:"rollingSync,omitempty"`
}

type RollingSync struct {
	Steps []Step `json:"steps,omitempty"`
}

type Step struct {
	MatchExpressions []StepExpression   `json:"matchExpressions,omitempty"`
	MaxUpdate        intstr.IntOrString `json:"maxUpdate,omitempty"`
}

type StepExpression struct {
	Key      string   `json:"key,omitempty"`
	Operator string   `json:"operator,omitempty"`
	Values   []string `json:"values,omitempty"`
}

type PreservedFields struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
}

type IgnoredApplicationDifference struct {
	Paths `json:",inline"`
	Name  string `json:"name,omitempty"`
}

type Generator struct {
	SimpleGenerators `json:",inline"`
	Matrix           Matrix `json:"matrix,omitempty"`
	Merge            Merge  `json:"merge,omitempty"`
}

// NestedGenerator ends the recursion, which a schema cannot have.
type NestedGenerator struct {
	SimpleGenerators `json:",inline"`
	Matrix           apiextensionsv1.JSON `json:"matrix,omitempty"`
	Merge            apiextensionsv1.JSON `json:"merge,omitempty"`
}

type SimpleGenerators struct {
	List                    List                 `json:"list,omitempty"`
	Git                     Git                  `json:"git,omitempty"`
	OCI                     Git                  `json:"oci,omitempty"`
	Clusters                Clusters             `json:"clusters,omitempty"`
	ClusterDecisionResource ClusterDecision      `json:"clusterDecisionResource,omitempty"`
	Plugin                  PluginGenerator      `json:"plugin,omitempty"`
	PullRequest             PullRequests         `json:"pullRequest,omitempty"`
	SCMProvider             Repositories         `json:"scmProvider,omitempty"`
	Selector                metav1.LabelSelector `json:"selector,omitempty"`
}

type Matrix struct {
	Generators []NestedGenerator `json:"generators"`
	Template   Template          `json:"template,omitempty"`
}

type Merge struct {
	Matrix    `json:",inline"`
	MergeKeys []string `json:"mergeKeys"`
}

type List struct {
	Elements     []apiextensionsv1.JSON `json:"elements,omitempty"`
	ElementsYAML string                 `json:"elementsYaml,omitempty"`
	Template     Template               `json:"template,omitempty"`
}

// Polled has the fields of each generator that asks something at intervals.
type Polled struct {
	RequeueAfterSeconds int64             `json:"requeueAfterSeconds,omitempty"`
	Values              map[string]string `json:"values,omitempty"`
	Template            Template          `json:"template,omitempty"`
}

type Git struct {
	Polled          `json:",inline"`
	RepoURL         string    `json:"repoURL"`
	Revision        string    `json:"revision"`
	Directories     []GitPath `json:"directories,omitempty"`
	Files           []GitPath `json:"files,omitempty"`
	PathParamPrefix string    `json:"pathParamPrefix,omitempty"`
}

type GitPath struct {
	Path    string `json:"path"`
	Exclude bool   `json:"exclude,omitempty"`
}

type Clusters struct {
	Selector metav1.LabelSelector `json:"selector,omitempty"`
	FlatList bool                 `json:"flatList,omitempty"`
	Values   map[string]string    `json:"values,omitempty"`
	Template Template             `json:"template,omitempty"`
}

type ClusterDecision struct {
	Polled        `json:",inline"`
	ConfigMapRef  string               `json:"configMapRef"`
	Name          string               `json:"name,omitempty"`
	LabelSelector metav1.LabelSelector `json:"labelSelector,omitempty"`
}

type PluginGenerator struct {
	Polled       `json:",inline"`
	ConfigMapRef Named       `json:"configMapRef"`
	Input        PluginInput `json:"input,omitempty"`
}

type Named struct {
	Name string `json:"name"`
}

type PluginInput struct {
	Parameters map[string]apiextensionsv1.JSON `json:"parameters,omitempty"`
}
