package check

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// The authority is the context, and then the cluster. The input may add to its rules, but lifts none.

// authorityKinds say what is allowed, and so a reference gets the authority's object of a name.
var authorityKinds = []schema.GroupKind{
	crdKind.GroupKind(), budgetKind.GroupKind(), exceptionKind.GroupKind(), workloadKindKind.GroupKind(),
	{Group: v1alpha1.GroupName, Kind: "GPUClass"},
	{Group: v1alpha1.GroupName, Kind: "ProxyProvider"},
	{Group: v1alpha1.GroupName, Kind: "MemberCluster"},
	{Group: resourcev1.GroupName, Kind: "DeviceClass"},
}

// isRule is for the kinds whose spec says what is allowed.
func isRule(kind schema.GroupKind) bool {
	return isPolicySource(kind) || slices.Contains(authorityKinds, kind)
}

// params has the references of some policies, by the kind of their parameters.
type params map[schema.GroupKind][]v1alpha1.ParamRef

func (p params) add(policies []*policy.Policy) {
	for _, source := range policies {
		if paramKind, ref := source.Spec.ParamKind, source.Spec.ParamRef; paramKind != nil && ref != nil {
			kind := schema.FromAPIVersionAndKind(paramKind.APIVersion, paramKind.Kind).GroupKind()
			if ref := (v1alpha1.ParamRef{Namespace: ref.Namespace, Name: ref.Name}); !slices.Contains(p[kind], ref) {
				p[kind] = append(p[kind], ref)
			}
		}
	}
}

// mayName is true whatever a selector says, since the input could change the labels too.
func (p params) mayName(id identity) bool {
	return id.kind != namespaceKind && slices.ContainsFunc(p[id.kind], func(ref v1alpha1.ParamRef) bool {
		return (ref.Name == "" || ref.Name == id.Name) && (ref.Namespace == "" || ref.Namespace == id.Namespace)
	})
}

// isProtected reports whether the authority's object of a name holds against the input's.
func (r *run) isProtected(id identity) bool {
	return slices.Contains(authorityKinds, id.kind) || r.authorityParams.mayName(id)
}

// noteOverruled warns of an item that says something else than the authority's object of its name.
func (c *checker) noteOverruled(it *item, request *policy.Request) {
	id := it.id()
	if request.Object == nil || !c.isProtected(id) {
		return
	}
	held := request.OldObject
	if versions := c.context.get(id); versions != nil {
		held = versions[0].content()
	}
	rules := func(object map[string]any) map[string]any {
		object = maps.Clone(object)
		maps.DeleteFunc(object, func(key string, _ any) bool { return key == "metadata" || key == "status" || key == "apiVersion" })
		return object
	}
	if held != nil && c.Replaces == nil && !reflect.DeepEqual(rules(held), rules(request.Object)) {
		it.warnOverruled(c.context.get(id) != nil)
	}
}

func (it *item) warnOverruled(byContext bool) {
	where := "in the cluster"
	if byContext {
		where = "under --policies"
	}
	it.warn("differs from the %s of this name %s, which still holds in this run", it.gvk.Kind, where)
}

// judgeByAuthorityAlone keeps a mutation by the input's own policies from taking an object out of the
// authority's reach. It adds what the authority denies in the object as it would be without them.
func (c *checker) judgeByAuthorityAlone(ctx context.Context, it *item, request policy.Request) {
	if !c.addsMutators || len(c.policies) == 0 || c.report.OutcomeOf(it.result) != report.Admitted {
		return
	}
	alone, reviewer, unreported := *c, *c.reviewer, *it
	reviewer.Policies, unreported.result = c.base.reviewer.Policies, &report.Result{}
	alone.reviewer, alone.nativeMutators = &reviewer, c.base.nativeMutators
	object, _ := alone.admit(ctx, &unreported, &request)
	if object == nil {
		return
	}
	if request.Object, _ = c.files.server.Prepare(it.kind, it.named(object), request.OldObject); request.Object == nil {
		return
	}
	request.Name = (&unstructured.Unstructured{Object: request.Object}).GetName()
	if it.source.Encrypted {
		request.Object = withoutCiphertext(request.Object)
	}
	verdict := reviewer.Validate(ctx, request)
	denials := slices.DeleteFunc(verdict.Violations, func(v review.Violation) bool { return v.Action != review.Deny || v.Policy == "" })
	if len(denials)+len(verdict.Unjudged) > 0 {
		it.note(it.result, review.Verdict{Violations: denials, Undecided: verdict.Undecided})
		it.warn("passes only once a policy of the input has changed it, which does not count; name that policy with --policies")
	}
}

func waivedPolicy(exception *item) identity {
	name, _, _ := unstructured.NestedString(exception.content(), "spec", "policy")
	return identity{sourceKinds[0], client.ObjectKey{Name: name}}
}

// mayWaive reports whether an exception of the input holds in the scope. Another target's comes only
// along with its policy.
func (v *fileView) mayWaive(exception *item) bool {
	waived, home := waivedPolicy(exception), exception.scope.files
	if v.policies[waived.String()] != nil {
		return false
	}
	return home == v || home.isPlain || home.own.get(waived) != nil && v.own.get(waived) == nil
}

// noteIdleExceptions warns of each exception that only the input has for a policy of the authority.
func (r *run) noteIdleExceptions(ctx context.Context) {
	for _, it := range r.input.all(exceptionKind.GroupKind()) {
		waived := waivedPolicy(it)
		if r.policies[waived.String()] == nil || r.context.get(it.id()) != nil {
			continue
		}
		if stored, _ := r.stored(ctx, it.gvk, it.key); stored == nil {
			it.warn("waives nothing in this run: only an exception under --policies or in the cluster can waive policy %s", waived.Name)
		}
	}
}

// tighten gives a budget of the authority the lower and the new limits of the scope's own.
func (c *checker) tighten(b *v1alpha1.Budget) {
	for _, it := range c.files.own.items[identity{budgetKind.GroupKind(), client.ObjectKey{Name: b.Name}}] {
		own := &v1alpha1.Budget{}
		if it.content() == nil || fill(own, it.content()) != nil || !equality.Semantic.DeepEqual(own.Spec.NamespaceSelector, b.Spec.NamespaceSelector) {
			continue
		}
		tightenHours(b, own.Spec.Hours)
		for name, limit := range own.Spec.Limits {
			if held, ok := b.Spec.Limits[name]; !ok || limit.Cmp(held) < 0 {
				if b.Spec.Limits == nil {
					b.Spec.Limits = corev1.ResourceList{}
				}
				b.Spec.Limits[name] = limit
			}
		}
	}
}

// tightenHours leaves alone an allowance of another period, whose limits cannot be compared.
func tightenHours(b *v1alpha1.Budget, own *v1alpha1.BudgetHours) {
	if b.Spec.Hours == nil || own == nil {
		b.Spec.Hours = cmp.Or(b.Spec.Hours, own)
		return
	}
	for name, limit := range own.Limits {
		if held, ok := b.Spec.Hours.Limits[name]; b.Spec.Hours.Limits != nil && own.Period == b.Spec.Hours.Period && (!ok || limit.Cmp(held) < 0) {
			b.Spec.Hours.Limits[name] = limit
		}
	}
}
