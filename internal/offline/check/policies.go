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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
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
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object, into); err != nil {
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

// policySources collects policies and bindings. A later one replaces an earlier one of its name.
type policySources struct {
	byKey map[string]*policySource
	// replaced says which of them the input overrode.
	replaced []string
}

func (s *policySources) addLive(ctx context.Context, cluster view.View) error {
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
			s.byKey[source.key] = source
		}
	}
	return nil
}

// addJudged adds the items that a cluster would store.
func (s *policySources) addJudged(items []*item, r *report.Report) {
	sources := make([]*policySource, len(items))
	forEach(len(items), func(i int) {
		if it := items[i]; len(it.result.Undecided) == 0 && r.OutcomeOf(it.result) != report.Denied {
			sources[i] = compile(it.gvk.GroupKind(), it.content())
		}
	})
	for i, it := range items {
		switch source, at := sources[i], report.Position(it.source.Location); {
		case len(it.result.Undecided) > 0:
			r.Errors = append(r.Errors, fmt.Sprintf("%s: %s is undecided, and so is what it would judge", at, it))
		case source == nil:
		case len(source.errs) > 0:
			it.refuse(it.result, source.errs)
		default:
			if earlier := s.byKey[it.String()]; earlier != nil && !reflect.DeepEqual(earlier.spec, source.spec) {
				s.replaced = append(s.replaced, fmt.Sprintf("%s: %s replaces a different one of that name, which judges nothing in this run", at, it))
			}
			s.byKey[source.key] = source
		}
	}
}

// isUshers is false for one of the API server's own policies.
func (s *policySources) isUshers(p *policy.Policy) bool {
	source := s.byKey["Policy "+p.Name]
	return source != nil && source.policy == p
}

// boundTo is the key of the policy that a binding names.
func (s *policySource) boundTo() string {
	kind, _, _ := strings.Cut(s.key, bindingSuffix+" ")
	return kind + " " + s.binding.Spec.PolicyName
}

// bind returns the policies that the reviewer runs, and in name order those that mutate before it does.
func (s *policySources) bind() (_ *policy.Set, mutators []nativeMutator) {
	var all []*policy.Policy
	for _, key := range slices.Sorted(maps.Keys(s.byKey)) {
		switch source := s.byKey[key]; {
		case source.policy != nil:
			all = append(all, source.policy)
		case source.binding != nil && s.byKey[source.boundTo()] != nil:
			native := s.byKey[source.boundTo()].native
			if p := native.Bind(source.binding); p.Mutates() {
				mutators = append(mutators, nativeMutator{p, native.Reinvoked})
			} else {
				all = append(all, p)
			}
		}
	}
	slices.SortStableFunc(mutators, func(a, b nativeMutator) int { return cmp.Compare(a.Name, b.Name) })
	return policy.NewSet(all...), mutators
}

// notes point out what enforces nothing: a policy that was replaced, or one half of a native one.
func (s *policySources) notes() []string {
	notes := slices.Clone(s.replaced)
	bound := map[string]bool{}
	for key, source := range s.byKey {
		if source.binding == nil {
			continue
		}
		target := source.boundTo()
		bound[target] = true
		if s.byKey[target] == nil {
			notes = append(notes, fmt.Sprintf("%s enforces nothing: %s is not in the input", key, target))
		}
	}
	for key, source := range s.byKey {
		if source.native != nil && !bound[key] {
			notes = append(notes, key+" enforces nothing: no binding names it")
		}
	}
	slices.Sort(notes)
	return notes
}
