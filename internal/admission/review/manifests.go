package review

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// memberServer stands in for a member's API server. It takes no CRD from a Work, whose author could
// give a kind another resource name, and so take it out of a policy's sight.
var memberServer = apiserver.New(apiserver.Options{})

// PrepareForWorks loads the schemas that the first Work would otherwise wait for.
var PrepareForWorks = sync.OnceFunc(func() {
	for _, gvk := range []schema.GroupVersionKind{
		v1alpha1.GroupVersion.WithKind("Proxy"), {Group: kinds.ProvisioningRequests.Group, Version: "v1", Kind: "ProvisioningRequest"},
	} {
		_, _ = memberServer.Kind(gvk) // A Work that needs the kind gets any error.
	}
})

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
// server's defaults but none of Usher's, since the member need not run Usher.
func (v *review) judgeManifests(ctx context.Context, w, old *v1alpha1.Work) {
	stored, mappings := carriedBy(old), hubMappings{}
	for _, m := range carriedBy(w) {
		var before *carried
		if i := slices.IndexFunc(stored, func(s *carried) bool {
			return s.GroupVersionKind() == m.GroupVersionKind() && s.Namespace == m.Namespace && s.GetName() == m.GetName()
		}); i >= 0 && !v.isAnotherRequest(ctx, m, stored[i]) {
			before = stored[i]
		} else if i >= 0 && wasCreated(old, m) {
			v.verdict.warn("%s: the member has this request, and keeps it and its templates as they are; give it a new name", m.Path())
		}
		if before == nil || !reflect.DeepEqual(before.Object, m.Object) {
			verdict := under(m.Path().String(), v.judgeManifest(ctx, m, before, mappings))
			verdict.Violations = slices.DeleteFunc(verdict.Violations, v.repeatsWorkRule)
			v.verdict.Merge(verdict)
		}
	}
}

// repeatsWorkRule reports whether a schema objects to a field that the Work's own rules have refused.
func (v *review) repeatsWorkRule(found Violation) bool {
	return found.Policy == "" && slices.ContainsFunc(v.verdict.Violations, func(known Violation) bool {
		return known.Policy == "" && known.Action == Deny && known.FieldPath == found.FieldPath
	})
}

func wasCreated(w *v1alpha1.Work, m *carried) bool {
	return slices.ContainsFunc(w.Status.Inventory, func(entry v1alpha1.InventoryEntry) bool {
		return entry.MemberObject == m.Identifier().MemberObject && entry.UID != ""
	})
}

// isAnotherRequest reports whether a request has kept only its name. What the old one broke is no
// excuse for it, even if the change is all in its templates.
func (v *review) isAnotherRequest(ctx context.Context, m, before *carried) bool {
	if m.GroupKind() != work.RequestKind {
		return false
	}
	request := v.in.Request
	request.Operation = admissionv1.Create
	now, nowErr := v.onMember(m, request).requestDemand(ctx, m.Object)
	then, thenErr := v.onMember(before, request).requestDemand(ctx, before.Object)
	return !sameAt(specField, m.Object, before.Object) || (nowErr == nil) != (thenErr == nil) || !equality.Semantic.DeepEqual(now, then)
}

func (v *review) judgeManifest(ctx context.Context, m, before *carried, mappings hubMappings) (verdict Verdict) {
	kind, err := v.memberKind(m.GroupVersionKind(), mappings)
	if err != nil {
		verdict.Refuse(field.ErrorList{field.Invalid(field.NewPath("kind"), nil, err.Error())})
		return verdict
	} else if kind.Resource.GroupResource() == kinds.Works {
		verdict.violate(Violation{Action: Deny, FieldPath: "kind", Message: "a Work cannot carry a Work; put its manifests in one of their own"})
		return verdict
	}
	// A namespaced object is selected by the Work's namespace, which is what says whose it is.
	namespace := v.in.Namespace
	if !kind.Namespaced {
		namespace = ""
	}
	create := v.in.Creating(kind.Resource, kind.GVK.Kind, namespace, m.GetName())
	if create.Object, verdict = m.asStored(kind); create.Object == nil {
		return verdict
	}
	if before != nil {
		create.Predecessor, _ = before.asStored(kind)
	}

	// The member may never have got the old manifest, so a change is an update and also a create.
	requests := []policy.Request{create}
	if update := create; create.Predecessor != nil {
		update.Operation, update.OldObject, update.Predecessor = admissionv1.Update, create.Predecessor, nil
		requests = []policy.Request{update, create}
	}
	for i, request := range requests {
		member := v.onMember(m, request)
		if i == 0 && !verdict.Denied() {
			member.applyMemberRules(ctx, m)
		}
		if member.applyPolicies(ctx, member.in); i == 0 {
			member.applyPodPolicies(ctx)
		}
		verdict.Merge(member.verdict)
	}
	return verdict
}

// hubMappings has nil for a kind that the hub does not serve. Each time that the mapper is asked for
// such a kind it reads the hub's discovery again, which is too slow to do for every manifest.
type hubMappings map[schema.GroupKind]*meta.RESTMapping

// memberKind takes the resource and scope of a custom kind from the hub, if that serves it too.
func (v *review) memberKind(gvk schema.GroupVersionKind, mappings hubMappings) (apiserver.Kind, error) {
	kind, err := memberServer.Kind(gvk)
	if err != nil || kind.Known {
		return kind, err
	}
	mapping, asked := mappings[gvk.GroupKind()]
	if !asked {
		mapping, _ = v.View.RESTMapper().RESTMapping(gvk.GroupKind())
		mappings[gvk.GroupKind()] = mapping
	}
	if mapping != nil {
		kind.Resource.Resource, kind.Namespaced = mapping.Resource.Resource, mapping.Scope.Name() == meta.RESTScopeNameNamespace
	}
	return kind, nil
}

// asStored is nil if the member's API server could not even read the manifest.
func (m *carried) asStored(kind apiserver.Kind) (object map[string]any, verdict Verdict) {
	note := func(findings apiserver.Findings) {
		verdict.Refuse(findings.Errors)
		if verdict.Merge(Verdict{Undecided: findings.Undecided}); kind.Known {
			verdict.Merge(Verdict{Warnings: findings.Warnings})
		}
	}
	object, findings := memberServer.Decode(kind, m.source, false)
	if note(findings); object == nil {
		return nil, verdict
	}
	if kind.Namespaced {
		(&unstructured.Unstructured{Object: object}).SetNamespace(m.Namespace)
	}
	// A record that its author wrote says nothing about a request's demand.
	object, findings = memberServer.Prepare(kind, withValue(object, demandField, nil), nil)
	note(findings)
	return object, verdict
}

// onMember starts the review of a write that a manifest stands for.
func (v *review) onMember(m *carried, request policy.Request) *review {
	reviewer := &Reviewer{
		Settings: Settings{Caps: v.Caps, NoGPUClasses: true},
		View:     memberView{v.View, m.references},
		Policies: func() *policy.Set { return v.policies },
	}
	member := reviewer.start(request)
	member.carried, member.exceptions = true, v.exceptions
	member.bookkeeping, member.exempt = false, NeverMatched(request.Resource.Group, request.Resource.Resource)
	return member
}

// applyMemberRules are the built-in rules that need nothing from the member.
func (v *review) applyMemberRules(ctx context.Context, m *carried) {
	var err error
	switch {
	case v.unchanged(specField):
	case v.in.Is(kinds.ProvisioningRequests):
		err = v.checkProvisioningRequest(ctx)
	case v.in.Is(kinds.Proxies):
		var p *v1alpha1.Proxy
		var providers v1alpha1.ProxyProviderList
		if p, err = decode[v1alpha1.Proxy](v.in.Object); err == nil && m.references.List(ctx, &providers) == nil {
			enforce(v, p, func(p *v1alpha1.Proxy) field.ErrorList {
				return slices.DeleteFunc(proxy.Validate(p, providers.Items), func(err *field.Error) bool { return err.Field == providerField.String() })
			})
		}
	}
	if err != nil {
		v.verdict.leaveUndecided("built-in rules for %s: %v", v.in.Kind.Kind, err)
	}
}

// under moves a manifest's verdict to where the Work has it.
func under(path string, verdict Verdict) Verdict {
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

// memberView finds what shapes a pod among the manifests. The rest is the hub's: its namespaces,
// exceptions, parameters and authorizer are part of its policy.
type memberView struct {
	view.View
	references work.References
}

func (m memberView) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	switch into.(type) {
	case *corev1.PodTemplate, *nodev1.RuntimeClass:
		return m.references.Get(ctx, key, into)
	}
	return m.View.Get(ctx, key, into, opts...)
}

func (m memberView) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	if _, ok := into.(*corev1.LimitRangeList); ok {
		return m.references.List(ctx, into, opts...)
	}
	return m.View.List(ctx, into, opts...)
}

// StandsFor always holds: nothing converts a manifest, and another version must be no way round a policy.
func (memberView) StandsFor(schema.GroupVersionResource, string) (bool, error) { return true, nil }
