// Package policy compiles Policies and evaluates one of them against one request.
package policy

import (
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy/cost"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Policy is one generation of a Policy, compiled. It never changes, and is safe to share.
type Policy struct {
	Name       string
	UID        types.UID
	Generation int64
	Spec       v1alpha1.PolicySpec
	// Errors say why the policy does not compile. Such a policy still matches what it can, and
	// fails on all of it.
	Errors field.ErrorList

	engine        engine
	constraints   []constraints
	paramSelector labels.Selector
	queries       []lookup.Query
	conditions    []*expression
	variables     []*expression
	variableIndex map[string]int
	defaults      []defaulter
	mutations     []mutator
	rules         []rule
	annotations   []*expression

	// maxCost bounds the conditions and the rules together, and is nil if nothing can.
	maxCost *cost.Bound
	// shortcutLoops is set if an expression that the shortcut evaluates has a loop.
	shortcutLoops bool
	// uses has the variables that expressions name.
	uses              map[string]bool
	webhookConditions func() []string
	mayRefuseScaling  func() bool
	screens           func() screen.Screens
}

type defaulter struct {
	path fieldpath.Path
	// value is used when there is no expression.
	value      any
	expression *expression
}

type mutator struct {
	patchType  admissionregistrationv1.PatchType
	expression *expression
}

type rule struct {
	*v1alpha1.Validation
	name string
	// forEach is nil for a rule that runs once.
	forEach             []fieldpath.Path
	fieldPath           fieldpath.Path
	expression, message *expression
}

// Mutates reports whether the policy has defaults or mutations.
func (p *Policy) Mutates() bool { return len(p.Spec.Defaults)+len(p.Spec.Mutations) > 0 }

// Validates reports whether the policy has validations or audit annotations.
func (p *Policy) Validates() bool { return len(p.Spec.Validations)+len(p.Spec.AuditAnnotations) > 0 }

// Screens say which requests the API server need not send to Usher for this policy. The first call compiles them.
func (p *Policy) Screens() screen.Screens { return p.screens() }

// Sees reports whether a request reaches the policy at all, whatever its match constraints.
func (p *Policy) Sees(r *Request) bool { return p.engine.sees(r) }

// HasExceptions reports whether a PolicyException can waive the policy.
func (p *Policy) HasExceptions() bool { return p.engine.hasExceptions() }

// IgnoresFailure reports whether what cannot be evaluated is skipped.
func (p *Policy) IgnoresFailure() bool { return p.Spec.FailurePolicy == admissionregistrationv1.Ignore }

// Action is the strongest of the policy's validation actions.
func (p *Policy) Action() admissionregistrationv1.ValidationAction {
	action := admissionregistrationv1.Deny
	for i, candidate := range p.Spec.ValidationActions {
		if i == 0 || action == admissionregistrationv1.Audit {
			action = candidate
		}
	}
	return action
}

// Audits reports whether violations go in the audit event.
func (p *Policy) Audits() bool {
	return slices.Contains(p.Spec.ValidationActions, admissionregistrationv1.Audit)
}

// Blocks reports whether a request must be refused when the policy's validations cannot be run.
func (p *Policy) Blocks() bool {
	return p.Action() == admissionregistrationv1.Deny && !p.IgnoresFailure()
}

// Rules names the policy's validations. One without a name goes by its position.
func (p *Policy) Rules() []string {
	names := make([]string, len(p.rules))
	for i, r := range p.rules {
		names[i] = r.name
	}
	return names
}

// UsesDemand reports whether any expression reads demand.
func (p *Policy) UsesDemand() bool { return p.uses[demandVarName] }

// volumesWord starts the names of both volumes and volumeMounts.
const volumesWord = "volume"

// MentionsVolumes reports whether any expression names a pod's volumes or their mounts.
func (p *Policy) MentionsVolumes() bool { return p.uses[volumesWord] }

// UsesParams reports whether any expression reads params.
func (p *Policy) UsesParams() bool { return p.uses[plugincel.ParamsVarName] }
