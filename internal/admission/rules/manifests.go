package rules

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

var (
	kindField    = fieldpath.MustParse("kind")
	errOutOfTime = errors.New("the request's time ran out before every manifest was judged; try again, or split the Work")
)

// carried is a manifest on its way to a member, with the Work that has it.
type carried struct {
	work.Manifest
	source     []byte
	references work.References
}

func carriedBy(w *v1alpha1.Work) (all []*carried) {
	if w == nil {
		return nil
	}
	manifests, _ := work.Decode(w)
	for _, m := range manifests {
		all = append(all, &carried{m, w.Spec.Manifests[m.Ordinal].Raw, work.References{Manifests: manifests, Namespace: m.Namespace}})
	}
	return all
}

// judgeManifests judges each new or changed manifest as it will reach the member: with the API
// server's defaults but none of Usher's, since the member need not run Usher. It stops when the time is up.
func judgeManifests(ctx context.Context, r *review.Review, w, old *v1alpha1.Work, governed []review.Kind) error {
	stored, mappings := carriedBy(old), hubMappings{}
	for _, m := range carriedBy(w) {
		if ctx.Err() != nil {
			return errOutOfTime
		}
		var before *carried
		if i := slices.IndexFunc(stored, func(s *carried) bool {
			return s.GroupVersionKind() == m.GroupVersionKind() && s.Namespace == m.Namespace && s.GetName() == m.GetName()
		}); i >= 0 && !isAnotherRequest(ctx, m, stored[i]) {
			before = stored[i]
		} else if i >= 0 && wasCreated(old, m) {
			r.Warn("%s: the member has this request, and keeps it and its templates as they are; give it a new name", m.Path())
		}
		if before != nil && hasOtherRuntime(ctx, r, m, before) {
			before = nil
		}
		if before == nil || !reflect.DeepEqual(before.Object, m.Object) {
			verdict := movedUnder(m.Path().String(), judgeManifest(ctx, r, m, before, mappings, governed))
			verdict.Violations = slices.DeleteFunc(verdict.Violations, func(v review.Violation) bool { return repeatsWorkRule(r, v) })
			r.Merge(verdict)
		}
	}
	return nil
}

// repeatsWorkRule reports whether a schema objects to a field that the Work's own rules have refused.
func repeatsWorkRule(r *review.Review, found review.Violation) bool {
	return found.Policy == "" && slices.ContainsFunc(r.Violations, func(known review.Violation) bool {
		return known.Policy == "" && known.Action == review.Deny && known.FieldPath == found.FieldPath
	})
}

func wasCreated(w *v1alpha1.Work, m *carried) bool {
	return slices.ContainsFunc(w.Status.Inventory, func(entry v1alpha1.InventoryEntry) bool {
		return entry.MemberObject == m.Identifier().MemberObject && entry.UID != ""
	})
}

// isAnotherRequest reports whether a request has kept only its name. What the old one broke is no
// excuse for it, even if the change is all in its templates.
func isAnotherRequest(ctx context.Context, m, before *carried) bool {
	if m.GroupKind() != work.RequestKind {
		return false
	}
	now, nowSets, _ := newRecord(ctx, m.pods(), m.Object)
	then, thenSets, _ := newRecord(ctx, before.pods(), before.Object)
	return !reflect.DeepEqual(m.Object["spec"], before.Object["spec"]) || !equality.Semantic.DeepEqual(now, then) ||
		!slices.EqualFunc(nowSets, thenSets, func(a, b pod.Set) bool { return equality.Semantic.DeepEqual(a.Template, b.Template) })
}

func (m *carried) pods() *pod.Factory {
	return &pod.Factory{Reader: memberView{references: m.references}, Namespace: m.Namespace}
}

// hasOtherRuntime reports whether a TrainJob's pods have changed through another manifest.
func hasOtherRuntime(ctx context.Context, r *review.Review, m, before *carried) bool {
	kind := r.Workloads.For(schema.GroupResource{Group: m.GroupKind().Group, Resource: "trainjobs"}, m.GetKind())
	if kind == nil {
		return false
	}
	now, _ := kind.Templates(ctx, m.references, r.Namespace, before.Object)
	then, _ := kind.Templates(ctx, before.references, r.Namespace, before.Object)
	return !reflect.DeepEqual(now, then)
}

func judgeManifest(ctx context.Context, r *review.Review, m, before *carried, mappings hubMappings, governed []review.Kind) (verdict review.Verdict) {
	kind, err := memberKind(r, m.GroupVersionKind(), mappings)
	if err != nil {
		verdict.Deny(kindField, "%v", err)
		return verdict
	} else if kind.Resource.GroupResource() == kinds.Works {
		verdict.Deny(kindField, "a Work cannot carry a Work; put its manifests in one of their own")
		return verdict
	}
	// A namespaced object is selected by the Work's namespace, which is what says whose it is.
	namespace := r.Namespace
	if !kind.Namespaced {
		namespace = ""
	}
	create := r.Creating(kind.Resource, kind.GVK.Kind, namespace, m.GetName())
	create.Object, create.Gaps, verdict = m.asStored(ctx, kind)
	if create.Object == nil {
		return verdict
	}
	if before != nil {
		create.Predecessor, _, _ = before.asStored(ctx, kind)
	}

	if verdict.Denied() {
		governed = nil // The rules expect an object that fits its schema.
	}
	verdict.Merge(r.ValidateRemote(ctx, create, memberView{r.View, m.references}, governed))
	return verdict
}

// asStored is nil if the member's API server could not even read the manifest.
func (m *carried) asStored(ctx context.Context, kind apiserver.Kind) (object map[string]any, gaps pod.Gaps, verdict review.Verdict) {
	note := func(findings apiserver.Findings) {
		verdict.Refuse(findings.Errors)
		verdict.Merge(review.Verdict{Undecided: findings.Undecided})
		if kind.Known {
			verdict.Merge(review.Verdict{Warnings: findings.Warnings})
		}
	}
	object, findings := memberServer.Decode(kind, m.source, false)
	note(findings)
	if object == nil {
		return nil, nil, verdict
	}
	if kind.Namespaced {
		(&unstructured.Unstructured{Object: object}).SetNamespace(m.Namespace)
	}
	if kind.Resource.GroupResource() == kinds.Pods {
		if admitted, err := m.pods().Admit(ctx, object); err == nil {
			object, gaps = admitted.Object, admitted.Gaps
		}
	}
	// A record that its author wrote says nothing about a request's demand.
	object, findings = memberServer.Prepare(kind, demandField.With(object, nil), nil)
	note(findings)
	return object, gaps, verdict
}

// movedUnder moves a manifest's verdict to where the Work has it.
func movedUnder(path string, verdict review.Verdict) review.Verdict {
	for i := range verdict.Violations {
		v := &verdict.Violations[i]
		if v.FieldPath != "" && !strings.HasPrefix(v.FieldPath, "[") {
			v.FieldPath = "." + v.FieldPath
		}
		v.FieldPath = path + v.FieldPath
	}
	for _, texts := range [][]string{verdict.Warnings, verdict.Undecided} {
		for i := range texts {
			texts[i] = path + ": " + texts[i]
		}
	}
	return verdict
}

// memberKinds are the rules for a Work's manifests: those that need nothing from the member.
func memberKinds(caps reserve.Caps) []review.Kind {
	return []review.Kind{
		{Resource: kinds.ProvisioningRequests, Validate: requireTemplates(func(r *review.Review, at fieldpath.Path, name string) {
			r.Deny(at, "PodTemplate %q is not among the manifests, or cannot be read; add it, in the request's namespace, so that its demand can be judged", name)
		})},
		provisioningClasses(caps),
		{Resource: kinds.Proxies, Validate: onNewSpec(func(ctx context.Context, r *review.Review, p *v1alpha1.Proxy) error {
			if providers, err := listProviders(ctx, r.View.(memberView).references); err == nil {
				enforceProxy(r, p, providers, false)
			}
			return nil
		})},
		{Resource: kinds.ProxyPools, Validate: validatePool},
	}
}

// memberView finds what shapes a pod among the manifests. The rest is the hub's: its namespaces,
// exceptions, parameters and authorizer are part of its policy.
type memberView struct {
	view.View
	references work.References
}

// Get takes a ServiceAccount or a RuntimeClass that is not among the manifests to add nothing to a pod.
func (m memberView) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	switch into.(type) {
	case *corev1.PodTemplate, *resourcev1.ResourceClaim, *resourcev1.ResourceClaimTemplate, *resourcev1.DeviceClass:
		return m.references.Get(ctx, key, into)
	case *corev1.ServiceAccount, *nodev1.RuntimeClass:
		into.SetName(key.Name)
		return client.IgnoreNotFound(m.references.Get(ctx, key, into))
	case *schedulingv1.PriorityClass:
		if m.references.Get(ctx, key, into) != nil {
			return fmt.Errorf("%q is not among the manifests, and the hub cannot see the member's; add it, or name none", key.Name)
		}
		return nil
	}
	if into.GetObjectKind().GroupVersionKind().Group == kinds.TrainerGroup {
		if m.references.Get(ctx, key, into) != nil {
			return errors.New("it is not among the manifests, and the hub cannot see the member's; add it")
		}
		return nil
	}
	return m.View.Get(ctx, key, into, opts...)
}

func (m memberView) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	switch into.(type) {
	case *corev1.LimitRangeList, *schedulingv1.PriorityClassList:
		return m.references.List(ctx, into, opts...)
	}
	return m.View.List(ctx, into, opts...)
}

// IsEquivalentVersion always holds: nothing converts a manifest, and another version must be no way round a policy.
func (memberView) IsEquivalentVersion(schema.GroupVersionResource, string) (bool, error) {
	return true, nil
}

// memberServer stands in for a member's API server. It takes no CRD from a Work, whose author could
// give a kind another resource name, and so take it out of a policy's sight.
var memberServer = apiserver.New(apiserver.Options{})

// PrepareForWorks loads the schemas that the first Work would otherwise wait for.
var PrepareForWorks = sync.OnceFunc(func() {
	// A Work that needs the kind gets any error.
	_, _ = memberServer.Kind(budget.ProxyKind.GroupVersionKind)
	_, _ = memberServer.Kind(budget.RequestKind.GroupVersionKind)
})

// hubMappings has nil for a kind that the hub does not serve. Each time that the mapper is asked for
// such a kind it reads the hub's discovery again, which is too slow to do for every manifest.
type hubMappings map[schema.GroupKind]*meta.RESTMapping

// memberKind takes the resource and scope of a custom kind from the hub, if that serves it too.
func memberKind(r *review.Review, gvk schema.GroupVersionKind, mappings hubMappings) (apiserver.Kind, error) {
	kind, err := memberServer.Kind(gvk)
	if err != nil || kind.Known {
		return kind, err
	}
	mapping, asked := mappings[gvk.GroupKind()]
	if !asked {
		mapping, _ = r.View.RESTMapper().RESTMapping(gvk.GroupKind())
		mappings[gvk.GroupKind()] = mapping
	}
	if mapping != nil {
		kind.Resource.Resource, kind.Namespaced = mapping.Resource.Resource, mapping.Scope.Name() == meta.RESTScopeNameNamespace
	}
	return kind, nil
}
