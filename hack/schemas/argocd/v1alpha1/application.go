// Package v1alpha1 describes what users write in the kinds of Argo CD 3.6. Argo CD has no module for its API alone.
//
// +groupName=argoproj.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// +kubebuilder:object:root=true
type Application struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec      ApplicationSpec      `json:"spec"`
	Operation runtime.RawExtension `json:"operation,omitempty"`
	Status    runtime.RawExtension `json:"status,omitempty"`
}

type ApplicationSpec struct {
	Project              string              `json:"project"`
	Destination          Destination         `json:"destination"`
	Source               Source              `json:"source,omitempty"`
	Sources              []Source            `json:"sources,omitempty"`
	SourceHydrator       Hydrator            `json:"sourceHydrator,omitempty"`
	SyncPolicy           SyncPolicy          `json:"syncPolicy,omitempty"`
	IgnoreDifferences    []IgnoredDifference `json:"ignoreDifferences,omitempty"`
	Info                 []Pair              `json:"info,omitempty"`
	RevisionHistoryLimit int64               `json:"revisionHistoryLimit,omitempty"`
}

type Pair struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type Destination struct {
	Server    string `json:"server,omitempty"`
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

type Source struct {
	Tools          `json:",inline"`
	RepoURL        string `json:"repoURL"`
	TargetRevision string `json:"targetRevision,omitempty"`
	TagPrefix      string `json:"tagPrefix,omitempty"`
	Path           string `json:"path,omitempty"`
	Chart          string `json:"chart,omitempty"`
	Ref            string `json:"ref,omitempty"`
	Name           string `json:"name,omitempty"`
}

type Tools struct {
	Directory Directory `json:"directory,omitempty"`
	Helm      Helm      `json:"helm,omitempty"`
	Kustomize Kustomize `json:"kustomize,omitempty"`
	Plugin    Plugin    `json:"plugin,omitempty"`
}

type Directory struct {
	Recurse                bool    `json:"recurse,omitempty"`
	Include                string  `json:"include,omitempty"`
	Exclude                string  `json:"exclude,omitempty"`
	DisableExtensionFilter bool    `json:"disableExtensionFilter,omitempty"`
	Jsonnet                Jsonnet `json:"jsonnet,omitempty"`
}

type Jsonnet struct {
	ExtVars []JsonnetVariable `json:"extVars,omitempty"`
	TLAs    []JsonnetVariable `json:"tlas,omitempty"`
	Libs    []string          `json:"libs,omitempty"`
}

type JsonnetVariable struct {
	Pair `json:",inline"`
	Code bool `json:"code,omitempty"`
}

type Helm struct {
	ReleaseName             string               `json:"releaseName,omitempty"`
	Namespace               string               `json:"namespace,omitempty"`
	ValueFiles              []string             `json:"valueFiles,omitempty"`
	IgnoreMissingValueFiles bool                 `json:"ignoreMissingValueFiles,omitempty"`
	Values                  string               `json:"values,omitempty"`
	ValuesObject            runtime.RawExtension `json:"valuesObject,omitempty"`
	Parameters              []HelmParameter      `json:"parameters,omitempty"`
	FileParameters          []HelmFile           `json:"fileParameters,omitempty"`
	SkipCRDs                bool                 `json:"skipCrds,omitempty"`
	SkipTests               bool                 `json:"skipTests,omitempty"`
	SkipSchemaValidation    bool                 `json:"skipSchemaValidation,omitempty"`
	PassCredentials         bool                 `json:"passCredentials,omitempty"`
	APIVersions             []string             `json:"apiVersions,omitempty"`
	KubeVersion             string               `json:"kubeVersion,omitempty"`
	Version                 string               `json:"version,omitempty"`
}

type HelmParameter struct {
	Name        string `json:"name,omitempty"`
	Value       string `json:"value,omitempty"`
	ForceString bool   `json:"forceString,omitempty"`
}

type HelmFile struct {
	Name string `json:"name,omitempty"`
	Path string `json:"path,omitempty"`
}

type Kustomize struct {
	Namespace                 string            `json:"namespace,omitempty"`
	NamePrefix                string            `json:"namePrefix,omitempty"`
	NameSuffix                string            `json:"nameSuffix,omitempty"`
	Images                    []string          `json:"images,omitempty"`
	Replicas                  []Replicas        `json:"replicas,omitempty"`
	Patches                   []Patch           `json:"patches,omitempty"`
	Components                []string          `json:"components,omitempty"`
	IgnoreMissingComponents   bool              `json:"ignoreMissingComponents,omitempty"`
	CommonLabels              map[string]string `json:"commonLabels,omitempty"`
	ForceCommonLabels         bool              `json:"forceCommonLabels,omitempty"`
	LabelWithoutSelector      bool              `json:"labelWithoutSelector,omitempty"`
	LabelIncludeTemplates     bool              `json:"labelIncludeTemplates,omitempty"`
	CommonAnnotations         map[string]string `json:"commonAnnotations,omitempty"`
	ForceCommonAnnotations    bool              `json:"forceCommonAnnotations,omitempty"`
	CommonAnnotationsEnvsubst bool              `json:"commonAnnotationsEnvsubst,omitempty"`
	APIVersions               []string          `json:"apiVersions,omitempty"`
	KubeVersion               string            `json:"kubeVersion,omitempty"`
	Version                   string            `json:"version,omitempty"`
}

type Replicas struct {
	Name  string             `json:"name"`
	Count intstr.IntOrString `json:"count"`
}

type Patch struct {
	Patch   string          `json:"patch,omitempty"`
	Path    string          `json:"path,omitempty"`
	Target  PatchTarget     `json:"target,omitempty"`
	Options map[string]bool `json:"options,omitempty"`
}

type PatchTarget struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	Name               string `json:"name,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

type Plugin struct {
	Name       string            `json:"name,omitempty"`
	Env        []Pair            `json:"env,omitempty"`
	Parameters []PluginParameter `json:"parameters,omitempty"`
}

type PluginParameter struct {
	Name   string            `json:"name,omitempty"`
	String string            `json:"string,omitempty"`
	Array  []string          `json:"array,omitempty"`
	Map    map[string]string `json:"map,omitempty"`
}

type Hydrator struct {
	DrySource  DrySource  `json:"drySource"`
	SyncSource SyncSource `json:"syncSource"`
	HydrateTo  Branch     `json:"hydrateTo,omitempty"`
}

type DrySource struct {
	Tools          `json:",inline"`
	RepoURL        string `json:"repoURL"`
	TargetRevision string `json:"targetRevision"`
	Path           string `json:"path"`
}

type SyncSource struct {
	Branch  `json:",inline"`
	RepoURL string `json:"repoURL,omitempty"`
	Path    string `json:"path"`
}

type Branch struct {
	TargetBranch string `json:"targetBranch"`
}

type SyncPolicy struct {
	Automated                Automated `json:"automated,omitempty"`
	SyncOptions              []string  `json:"syncOptions,omitempty"`
	Retry                    Retry     `json:"retry,omitempty"`
	ManagedNamespaceMetadata Metadata  `json:"managedNamespaceMetadata,omitempty"`
}

type Automated struct {
	Enabled    bool `json:"enabled,omitempty"`
	Prune      bool `json:"prune,omitempty"`
	SelfHeal   bool `json:"selfHeal,omitempty"`
	AllowEmpty bool `json:"allowEmpty,omitempty"`
}

type Retry struct {
	Limit   int64   `json:"limit,omitempty"`
	Refresh bool    `json:"refresh,omitempty"`
	Backoff Backoff `json:"backoff,omitempty"`
}

type Backoff struct {
	Duration    string `json:"duration,omitempty"`
	Factor      int64  `json:"factor,omitempty"`
	MaxDuration string `json:"maxDuration,omitempty"`
}

type Metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type IgnoredDifference struct {
	Paths                 `json:",inline"`
	Group                 string   `json:"group,omitempty"`
	Kind                  string   `json:"kind"`
	Namespace             string   `json:"namespace,omitempty"`
	Name                  string   `json:"name,omitempty"`
	ManagedFieldsManagers []string `json:"managedFieldsManagers,omitempty"`
}

type Paths struct {
	JSONPointers      []string `json:"jsonPointers,omitempty"`
	JQPathExpressions []string `json:"jqPathExpressions,omitempty"`
}
