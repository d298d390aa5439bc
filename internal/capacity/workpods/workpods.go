// Package workpods works out the most pods that a Work's manifests can have on a member. The hub sees
// none of those pods, so this is what it charges.
package workpods

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

var (
	podKind            = schema.GroupKind{Kind: "Pod"}
	kindField          = fieldpath.MustParse("kind")
	specField          = fieldpath.MustParse("spec")
	restartPolicyField = fieldpath.MustParse("spec.restartPolicy")
)

// Role is what a manifest means for the end of its Work.
type Role int

// The roles. A Work finishes when all that runs once has, unless something in it is long-running.
const (
	Other Role = iota
	Request
	RunsOnce
	LongRunning
)

// Manifests are those of one Work, which are all that the hub knows of the member.
type Manifests struct {
	All []work.Manifest
	// Workloads may be nil, for the built-in kinds.
	Workloads *pod.Workloads
}

// Of returns the manifests of a Work that name an object.
func Of(w *v1alpha1.Work, workloads *pod.Workloads) Manifests {
	all, _ := work.Decode(w)
	return Manifests{all, workloads}
}

// resourceOf guesses, since the hub need not serve the kind.
func resourceOf(m work.Manifest) schema.GroupResource {
	plural, _ := meta.UnsafeGuessKindToResource(m.GroupVersionKind())
	return plural.GroupResource()
}

// KindOf is nil for a manifest that is no workload. A PodTemplate runs nothing, and so is none here.
func (s Manifests) KindOf(m work.Manifest) *pod.WorkloadKind {
	if m.GroupKind() == work.TemplateKind {
		return nil
	}
	return s.Workloads.For(resourceOf(m), m.GetKind())
}

// isUnknown reports whether a manifest is of a custom kind that may make pods. A training runtime has
// pod templates, and runs nothing by itself.
func (s Manifests) isUnknown(m work.Manifest) bool {
	return pod.NeedsWorkloadKind(resourceOf(m)) && s.KindOf(m) == nil && !IsScaler(m.GroupKind()) && m.GroupKind().Group != kinds.TrainerGroup
}

// RoleOf takes an unknown kind that makes pods to be long-running, since nothing would tell its end.
func (s Manifests) RoleOf(m work.Manifest) Role {
	kind, restarts := s.KindOf(m), restartPolicyField.Get(m.Object)
	switch {
	case m.GroupKind() == work.RequestKind:
		return Request
	case kind != nil && kind.RunsOnce(), m.GroupKind() == podKind && (restarts == "Never" || restarts == "OnFailure"):
		return RunsOnce
	case kind != nil, m.GroupKind() == podKind, s.isUnknown(m) && sizeOfUnknown(m) != nil:
		return LongRunning
	}
	return Other
}

// Deciding returns the manifests whose ends are the Work's: its workloads, or else its requests. It
// has none for a Work that never finishes.
func (s Manifests) Deciding() []work.Manifest {
	byRole := map[Role][]work.Manifest{}
	for _, m := range s.All {
		byRole[s.RoleOf(m)] = append(byRole[s.RoleOf(m)], m)
	}
	if len(byRole[LongRunning]) > 0 {
		return nil
	} else if len(byRole[RunsOnce]) > 0 {
		return byRole[RunsOnce]
	} else if slices.ContainsFunc(s.All, s.isUnknown) {
		return nil // It may be what the requests are for.
	}
	return byRole[Request]
}

// Size is the most that a manifest runs at once.
type Size struct {
	Sets []pod.Set
	// Seconds is the most that it can last, if it says.
	Seconds int64
	// NoMaximum is set if it can run more than Sets. Those may then be none, and Named has the resources
	// that an unknown kind asks for.
	NoMaximum *pod.NoMaximum
	Named     corev1.ResourceList
}

// SizeOf is nil for a manifest that makes no pods.
func (s Manifests) SizeOf(ctx context.Context, m work.Manifest) *Size {
	kind := s.KindOf(m)
	switch {
	case kind != nil:
		return s.sizeOfWorkload(ctx, m, kind, s.MaxReplicas(m))
	case m.GroupKind() == podKind:
		template := map[string]any{"template": map[string]any{"metadata": m.Object["metadata"], "spec": m.Object["spec"]}}
		source := pod.SourceOfPodTemplate(template)
		source.Template.Count = 1
		size := &Size{Seconds: pod.DeadlineOf(m.Object)}
		size.add(s.pods(m).SetOf(ctx, source))
		return size
	case m.GroupKind() == work.RequestKind:
		request := &provreqv1.ProvisioningRequest{}
		if quantity.FromUnstructured(m.Object, request) != nil {
			return nil // Admission and the member both refuse it.
		}
		if sets, _, err := s.pods(m).SetsOf(ctx, request); err == nil {
			return &Size{Sets: sets}
		}
		return nil
	case IsScaler(m.GroupKind()):
		return s.sizeOfScaler(m)
	case s.isUnknown(m):
		return sizeOfUnknown(m)
	}
	return nil
}

func (s Manifests) pods(m work.Manifest) *pod.Factory {
	return &pod.Factory{Reader: work.References{Manifests: s.All, Namespace: m.Namespace}, Namespace: m.Namespace}
}

func (s Manifests) sizeOfWorkload(ctx context.Context, m work.Manifest, kind *pod.WorkloadKind, replicas int64) *Size {
	size, pods := &Size{Seconds: pod.DeadlineOf(m.Object)}, s.pods(m)
	object, _ := kind.WithReplicas(m.Object, replicas)
	object, size.NoMaximum = kind.AtMaximum(object)
	templates, err := kind.Templates(ctx, pods.Reader, m.Namespace, object)
	if err != nil {
		size.NoMaximum = &pod.NoMaximum{Field: specField, Message: err.Error() + "; the hub sees only what is among the manifests, so add it"}
	}
	for _, t := range templates {
		if t.CountErr != nil {
			size.NoMaximum = cmp.Or(size.NoMaximum, &pod.NoMaximum{Field: t.Path, Message: t.CountErr.Error()})
		}
		size.add(pods.SetOf(ctx, pod.Source{Kind: kind, Workload: object, Template: t}))
	}
	return size
}

func (s *Size) add(set pod.Set, err error) {
	if err != nil {
		s.NoMaximum = cmp.Or(s.NoMaximum, &pod.NoMaximum{Field: specField, Message: err.Error()})
	} else if set.Count > 0 {
		s.Sets = append(s.Sets, set)
	}
}

// Update is the change from one manifest of an object to the next.
type Update struct {
	// Old is among Before.
	Before Manifests
	Old    work.Manifest
	// UnderWay says that an earlier update is not over, so that any edit can change how that goes on.
	UnderWay bool
	// Replicas are those that an autoscaler may have left, which hold if the manifest states none.
	Replicas int64
}

// Rollout returns what a workload can run at once, of its old pods and of its new ones, while an update
// replaces them. It returns nothing if that is no more than either version runs.
func (s Manifests) Rollout(ctx context.Context, m work.Manifest, u Update) (sizes []*Size, _ pod.Surge) {
	kind, replicas := s.KindOf(m), s.MaxReplicas(m)
	if specField.Child("replicas").Get(m.Object) == nil && !s.IsScaled(m) {
		replicas = max(replicas, u.Replicas)
	}
	if kind == nil {
		return nil, pod.Surge{}
	}
	surge := kind.SurgeOf(m.Object, u.Old.Object, replicas)
	if u.UnderWay && !reflect.DeepEqual(m.Object["spec"], u.Old.Object["spec"]) {
		surge = kind.SurgeOf(m.Object, nil, replicas)
	}
	if surge.Replicas == 0 && !surge.Doubles {
		return nil, pod.Surge{}
	}
	sizes = []*Size{u.Before.sizeOfWorkload(ctx, u.Old, kind, replicas+surge.Replicas), s.sizeOfWorkload(ctx, m, kind, replicas+surge.Replicas)}
	for _, size := range sizes {
		if surge.Doubles {
			size.Sets = slices.Repeat(size.Sets, 2)
		}
	}
	return sizes, surge
}

// sizeOfUnknown takes a custom kind to make pods if it has containers, or asks for resources as they do.
func sizeOfUnknown(m work.Manifest) *Size {
	named := corev1.ResourceList{}
	collectResources(m.Object["spec"], named)
	if len(named) == 0 {
		return nil
	}
	return &Size{Named: named, NoMaximum: &pod.NoMaximum{Field: kindField, Message: fmt.Sprintf(
		"Usher cannot count the pods of a %s; ask an administrator for the WorkloadKind %s", m.GetKind(), resourceOf(m))}}
}

func collectResources(value any, into corev1.ResourceList) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			collectResources(element, into)
		}
	case map[string]any:
		var asked corev1.ResourceRequirements
		if fields, ok := value["resources"].(map[string]any); ok && quantity.FromUnstructured(fields, &asked) == nil {
			delete(asked.Requests, corev1.ResourceStorage)
			maps.Copy(into, pod.Bounded(asked.Limits))
			maps.Copy(into, pod.Bounded(asked.Requests))
		}
		if containers, _ := value["containers"].([]any); len(containers) > 0 {
			maps.Copy(into, pod.Set{Count: 1}.Requests())
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			collectResources(value[key], into)
		}
	}
}
