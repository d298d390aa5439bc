package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/internal/offline/report"
)

const bindingSuffix = "Binding"

var sourceKinds = []schema.GroupKind{
	{Group: v1alpha1.GroupName, Kind: "Policy"},
	{Group: admissionregistrationv1.GroupName, Kind: "ValidatingAdmissionPolicy"},
	{Group: admissionregistrationv1.GroupName, Kind: "ValidatingAdmissionPolicy" + bindingSuffix},
	{Group: admissionregistrationv1.GroupName, Kind: "MutatingAdmissionPolicy"},
	{Group: admissionregistrationv1.GroupName, Kind: "MutatingAdmissionPolicy" + bindingSuffix},
}

func isPolicySource(kind schema.GroupKind) bool { return slices.Contains(sourceKinds, kind) }

// policySource is an object of one of the sourceKinds, compiled. It has one of policy, native and binding.
type policySource struct {
	// key is "<kind> <name>".
	key     string
	spec    any
	policy  *policy.Policy
	native  *policy.Native
	binding *policy.NativeBinding
	// errs say why a cluster would not store it.
	errs field.ErrorList
}

func compile(kind schema.GroupKind, object map[string]any) *policySource {
	convert := func(into any) field.ErrorList {
		if err := quantity.FromUnstructured(object, into); err != nil {
			return field.ErrorList{field.Invalid(field.NewPath("spec"), nil, err.Error())}
		}
		return nil
	}
	s := &policySource{key: kind.Kind + " " + (&unstructured.Unstructured{Object: object}).GetName(), spec: object["spec"]}
	switch {
	case kind.Group == v1alpha1.GroupName:
		typed := &v1alpha1.Policy{}
		s.errs = convert(typed)
		s.policy = policy.Compile(typed)
		s.errs = append(s.errs, s.policy.Errors...)
	case strings.HasSuffix(kind.Kind, bindingSuffix):
		s.binding = &policy.NativeBinding{}
		s.errs = convert(s.binding)
		s.errs = append(s.errs, s.binding.Errors()...)
	default:
		typed := &policy.NativePolicy{}
		s.errs = convert(typed)
		s.native = policy.CompileNative(typed)
		s.errs = append(s.errs, s.native.Errors()...)
	}
	return s
}

// policySources has policies and bindings by their keys.
type policySources map[string]*policySource

func (s policySources) sorted() []*policySource {
	return slices.SortedFunc(maps.Values(s), func(a, b *policySource) int { return cmp.Compare(a.key, b.key) })
}

func (s policySources) addLive(ctx context.Context, cluster view.View) error {
	for _, kind := range sourceKinds {
		list := &unstructured.UnstructuredList{}
		mapping, err := cluster.RESTMapper().RESTMapping(kind)
		if meta.IsNoMatchError(err) {
			continue
		} else if err == nil {
			list.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(kind.Kind + "List"))
			err = cluster.List(ctx, list)
		}
		if err != nil {
			return fmt.Errorf("listing the cluster's %s objects: %w", kind.Kind, err)
		}
		sources := make([]*policySource, len(list.Items))
		forEach(len(sources), func(i int) { sources[i] = compile(kind, list.Items[i].Object) })
		for _, source := range sources {
			// One that does not compile follows its failure policy, as it does there.
			s[source.key] = source
		}
	}
	return nil
}

// compileJudged compiles the items that a cluster would store.
func (r *run) compileJudged(items []*item) {
	forEach(len(items), func(i int) {
		if it := items[i]; len(it.result.Undecided) == 0 && r.report.OutcomeOf(it.result) != report.Denied && it.content() != nil {
			it.compiled = r.compiled.sourceOf(it, it.content())
		}
	})
	for _, it := range items {
		switch source, held := it.compiled, r.policies[it.String()]; {
		case len(it.result.Undecided) > 0:
			r.addError(fmt.Errorf("%s: %s is undecided, and so is what it would judge", report.Position(it.source.Location), it))
		case source == nil:
		case len(source.errs) > 0:
			it.refuse(it.result, source.errs)
			it.compiled = nil
		case held != nil && reflect.DeepEqual(held.spec, source.spec):
			it.compiled = nil
		case held != nil:
			it.warnOverruled(r.contextSources[source.key] != nil)
		}
	}
}

// boundTo is the key of the policy that a binding names.
func (s *policySource) boundTo() string {
	kind, _, _ := strings.Cut(s.key, bindingSuffix+" ")
	return kind + " " + s.binding.Spec.PolicyName
}

// candidate is a policy or a binding in a scope.
type candidate struct {
	*policySource
	// beside is set for the input's version of one that the authority has. It may refuse more, but changes nothing.
	beside bool
	// ambiguity is set if the scope could as well have another version.
	ambiguity error
}

// ambiguousPolicy leaves undecided whatever it matches.
type ambiguousPolicy struct {
	*policy.Policy
	err error
}

// candidates returns the authority's policies and bindings, and those that the input has for the scope.
func (c *checker) candidates() map[string][]candidate {
	byKey := map[string][]candidate{}
	for key, source := range c.policies {
		byKey[key] = []candidate{{policySource: source}}
	}
	for _, kind := range sourceKinds {
		for _, id := range c.input.list(kind, metav1.NamespaceAll) {
			versions, held := c.files.inInput(id), c.policies[id.String()] != nil
			var ambiguity error
			if len(versions) > 1 {
				ambiguity = ambiguous(versions)
			}
			for _, it := range versions {
				if it.compiled != nil {
					byKey[id.String()] = append(byKey[id.String()], candidate{it.compiled, held, ambiguity})
				}
			}
		}
	}
	return byKey
}

// usePolicies gives the reviewer its policies, and notes in name order those that mutate before it does.
func (c *checker) usePolicies() {
	var all []*policy.Policy
	c.nativeMutators, c.origins = nil, map[*policy.Policy]report.PolicyMatch{}
	use := func(p *policy.Policy, source, binding candidate) {
		if c.Explain {
			c.origins[p] = originOf(source, binding)
			c.noteScreens(source, p)
		}
		switch ambiguity := cmp.Or(source.ambiguity, binding.ambiguity); {
		case (source.beside || binding.beside) && p.Mutates():
			return
		case ambiguity != nil:
			c.ambiguous = append(c.ambiguous, ambiguousPolicy{p, ambiguity})
			return
		case source.native != nil && p.Mutates():
			c.nativeMutators = append(c.nativeMutators, nativeMutator{p, source.native.Reinvoked})
		default:
			all = append(all, p)
		}
		c.inForce.Insert(source.key)
		isHeld := c.policies[source.key] != nil && (binding.policySource == nil || c.policies[binding.key] != nil)
		c.addsMutators = c.addsMutators || p.Mutates() && !isHeld
	}
	byKey := c.candidates()
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		for _, source := range byKey[key] {
			if source.policy != nil {
				use(source.policy, source, candidate{})
			} else if source.binding != nil {
				for _, native := range byKey[source.boundTo()] {
					use(native.native.Bind(source.binding), native, source)
				}
			}
		}
	}
	slices.SortStableFunc(c.nativeMutators, func(a, b nativeMutator) int { return cmp.Compare(a.Name, b.Name) })
	set := policy.NewSet(all...)
	c.reviewer.Policies = func() *policy.Set { return set }
	c.allParams.add(c.allPolicies())
}

// noteAmbiguous leaves an item undecided if what would judge it has several versions.
func (c *checker) noteAmbiguous(ctx context.Context, it *item, request policy.Request) {
	if err := c.ambiguousWorkloads[it.kind.Resource.GroupResource().String()]; err != nil {
		it.leaveUndecided("%v", err)
	}
	if c.ledgerErr != nil && (c.workloadKindOf(it) != nil || slices.ContainsFunc(budget.Kinds, func(k budget.Kind) bool { return k.GroupKind() == it.gvk.GroupKind() })) {
		it.leaveUndecided("budgets: %v", c.ledgerErr)
	}
	c.noteAmbiguousPolicies(ctx, it, request)
}

func (c *checker) noteAmbiguousPolicies(ctx context.Context, it *item, request policy.Request) {
	if len(c.ambiguous) == 0 {
		return
	}
	r := c.reviewer.Start(request)
	for _, p := range c.ambiguous {
		if matches, err := p.Matches(ctx, r.Input); matches || err != nil || r.Workload() != nil && p.JudgesTemplates() && p.ReachesInto(ctx, r.Input) {
			it.leaveUndecided("%v", p.err)
		}
	}
}
