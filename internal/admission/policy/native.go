package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// NativePolicy is a ValidatingAdmissionPolicy or a MutatingAdmissionPolicy, in any version. A
// Policy has their fields under the same names.
type NativePolicy struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		v1alpha1.PolicySpec `json:",inline"`
		ReinvocationPolicy  admissionregistrationv1.ReinvocationPolicyType `json:"reinvocationPolicy"`
	} `json:"spec"`
}

// NativeBinding is the binding of a NativePolicy.
type NativeBinding struct {
	Spec struct {
		PolicyName        string                                     `json:"policyName"`
		ParamRef          *v1alpha1.ParamRef                         `json:"paramRef"`
		MatchResources    *v1alpha1.MatchConstraints                 `json:"matchResources"`
		ValidationActions []admissionregistrationv1.ValidationAction `json:"validationActions"`
	} `json:"spec"`
}

// everything is what a binding without resource rules matches.
var everything = v1alpha1.ResourceRule{
	APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/*"},
	Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.OperationAll},
}

// Native is a NativePolicy, compiled. It does nothing until it is bound.
type Native struct {
	// Reinvoked means that it mutates again after a later change.
	Reinvoked bool
	unbound   *Policy
}

// CompileNative compiles a native policy. It behaves as in the API server's own engine, without
// what Usher adds to a Policy.
func CompileNative(source *NativePolicy) *Native {
	asPolicy := &v1alpha1.Policy{Spec: source.Spec.PolicySpec}
	asPolicy.Name = source.Metadata.Name
	asPolicy.Spec.PodTemplates = v1alpha1.PodTemplatesIgnore

	p := Compile(asPolicy)
	p.engine = nativeEngine{}
	return &Native{Reinvoked: source.Spec.ReinvocationPolicy == admissionregistrationv1.IfNeededReinvocationPolicy, unbound: p}
}

// Errors say why the policy does not compile.
func (n *Native) Errors() field.ErrorList { return n.unbound.Errors }

// Bind returns the policy as one binding applies it.
func (n *Native) Bind(binding *NativeBinding) *Policy {
	p := *n.unbound
	p.Spec.ParamRef, p.Spec.ValidationActions = binding.Spec.ParamRef, binding.Spec.ValidationActions
	c := &compiler{errors: slices.Clone(p.Errors)}
	binding.compile(c, &p)
	p.Errors = c.errors
	return &p
}

// Errors say what is wrong with the binding's selectors.
func (b *NativeBinding) Errors() field.ErrorList {
	c := &compiler{}
	b.compile(c, &Policy{})
	return c.errors
}

func (b *NativeBinding) compile(c *compiler, p *Policy) {
	if ref := b.Spec.ParamRef; ref != nil {
		p.paramSelector = c.selector(specPath.Child("paramRef", "selector"), ref.Selector)
	}
	if b.Spec.MatchResources != nil {
		match := *b.Spec.MatchResources
		if len(match.ResourceRules) == 0 {
			match.ResourceRules = []v1alpha1.ResourceRule{everything}
		}
		p.constraints = append(slices.Clip(p.constraints), c.constraints(specPath.Child("matchResources"), &match))
	}
}

// nativeEngine is the API server's own. It knows none of Usher's exemptions.
type nativeEngine struct{}

func (nativeEngine) sees(r *Request) bool {
	switch r.Resource.Group {
	case authenticationv1.GroupName, authorizationv1.GroupName:
		return false
	case admissionregistrationv1.GroupName:
		return !r.Simulated && strings.HasSuffix(r.Resource.Resource, "webhookconfigurations")
	}
	return !r.Simulated
}

func (nativeEngine) hasExceptions() bool                { return false }
func (nativeEngine) knowsExistingViolations() bool      { return false }
func (nativeEngine) deniesUnconfigured() bool           { return true }
func (nativeEngine) hidesNamespaceFromConditions() bool { return true }

// applyMutations applies the failure policy to each mutation by itself.
func (e nativeEngine) applyMutations(r *run) error {
	return r.eachMutation(func(r *run, m mutator) (map[string]any, error) {
		object, err := e.apply(r, m)
		if err != nil && r.policy.IgnoresFailure() && !view.IsUnknown(err) {
			return r.in.Object, nil
		}
		return object, err
	})
}

func (nativeEngine) apply(r *run, m mutator) (map[string]any, error) {
	if m.patchType == admissionregistrationv1.PatchTypeJSONPatch {
		operations, err := r.operations(m.expression)
		if err != nil {
			return nil, err
		}
		return applyOperations(operations, r.in.Object, jsonpatch.ApplyOptions{})
	}
	patch, s, err := r.configuration(m.expression)
	if err == nil {
		err = refuseAtomic(nil, s.Root(), patch)
	}
	if err != nil {
		return nil, err
	}
	return s.Merge(r.in.Object, patch)
}

// refuseAtomic applies the API server's rule that an ApplyConfiguration sets no atomic field.
func refuseAtomic(at fieldpath.Path, shape kinds.Shape, value any) error {
	if shape.Atomic() {
		return fmt.Errorf("a MutatingAdmissionPolicy may not set the atomic field %s; use a JSONPatch", at)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if child, ok := shape.Field(key); ok {
				if err := refuseAtomic(at.Child(key), child, value[key]); err != nil {
					return err
				}
			}
		}
	case []any:
		for i, element := range value {
			if err := refuseAtomic(at.At(i), shape.Element(), element); err != nil {
				return err
			}
		}
	}
	return nil
}
