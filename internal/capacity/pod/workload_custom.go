package pod

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// NewWorkloadKind returns the kind that source describes. Each expression is compiled when it is first
// needed. If the kind has Errors, whatever needs the bad part fails.
func NewWorkloadKind(source *v1alpha1.WorkloadKind) *WorkloadKind {
	resource := schema.ParseGroupResource(source.Name)
	k := &WorkloadKind{GroupKind: schema.GroupKind{Group: resource.Group}, Resource: resource.Resource, Source: source}
	k.parse(source.Spec, fullEnv)
	return k
}

func (k *WorkloadKind) parse(spec v1alpha1.WorkloadKindSpec, env func() *cel.Env) {
	for _, set := range spec.PodSets {
		path, err := fieldpath.Parse(set.Template)
		k.podSets = append(k.podSets, podSet{template: path, err: err, count: newExpression(env, set.Count, cel.IntType)})
	}
	k.finished = newExpression(env, spec.Finished, cel.BoolType)
}

// Describes reports whether k was made from this generation of source.
func (k *WorkloadKind) Describes(source metav1.Object) bool {
	return k != nil && k.Source != nil && k.Source.UID == source.GetUID() && k.Source.Generation == source.GetGeneration()
}

var (
	podSetsField  = field.NewPath("spec", "podSets")
	finishedField = field.NewPath("spec", "finished")
)

// Errors says why a cluster would refuse the kind's Source.
func (k *WorkloadKind) Errors() (errs field.ErrorList) {
	note := func(at *field.Path, err error) {
		if err != nil {
			errs = append(errs, field.Invalid(at, field.OmitValueType{}, err.Error()))
		}
	}
	if k.Source != nil {
		note(field.NewPath("metadata", "name"), checkName(k.GroupResource()))
	}
	for i, set := range k.podSets {
		at := podSetsField.Index(i)
		note(at.Child("template"), set.err)
		if set.err == nil && slices.ContainsFunc(k.podSets[:i], func(s podSet) bool { return slices.Equal(s.template, set.template) }) {
			note(at.Child("template"), errors.New("an earlier pod set has this path, so its pods would count twice; remove one"))
		}
		note(at.Child("count"), set.count.check(set.err != nil || set.template.HasWildcard()))
	}
	note(finishedField, k.finished.check(false))
	return errs
}

func checkName(resource schema.GroupResource) error {
	switch {
	case builtInFor(resource) != nil:
		return fmt.Errorf("%s is built in, and needs no WorkloadKind", resource)
	case !strings.Contains(resource.Group, "."):
		return errors.New("must be the name of the kind's CRD, <resource>.<group>, as in trainers.example.com")
	case !NeedsWorkloadKind(resource):
		return fmt.Errorf("the demand of %s is known already; name a custom resource that makes pods", resource)
	}
	return nil
}

// NeedsWorkloadKind is false for the resources of which Usher knows, by itself, what they demand.
func NeedsWorkloadKind(resource schema.GroupResource) bool {
	return !slices.Contains(kinds.BuiltInGroups, resource.Group) && resource.Group != v1alpha1.GroupName &&
		resource != kinds.ProvisioningRequests && builtInFor(resource) == nil
}

// Read is a place in a workload that one field of a WorkloadKind reads.
type Read struct {
	By   *field.Path
	Path fieldpath.Path
}

// Reads lists what a kind without Errors expects its objects to have.
func (k *WorkloadKind) Reads() (reads []Read) {
	note := func(by *field.Path, paths ...fieldpath.Path) {
		for _, path := range paths {
			reads = append(reads, Read{by, path})
		}
	}
	for i, set := range k.podSets {
		toItem, _ := set.template.CutWildcard()
		note(podSetsField.Index(i).Child("template"), set.template.Child("spec").Child("containers"))
		note(podSetsField.Index(i).Child("count"), set.count.paths(toItem)...)
	}
	note(finishedField, k.finished.paths(nil)...)
	return reads
}
