// Package review is the only place that decides about a request. The webhooks, the offline
// check and the audit all call it, and differ only in the view.View that they give it.
package review

import (
	"context"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
)

// Settings are the operator's choices that bear on verdicts.
type Settings struct {
	// Namespace is Usher's own, which holds the Secrets that cluster-scoped kinds name.
	Namespace  string
	Exemptions Exemptions
	Caps       reserve.Caps
	// NoGPUClasses makes the label that names one do nothing.
	NoGPUClasses bool
	// NoReservations says that nothing provisions the reserve class.
	NoReservations bool
	// NoProxies and NoMemberClusters say that nothing acts on Proxies, and on Works.
	NoProxies, NoMemberClusters bool
}

// Reviewer mutates and validates requests. It is safe for concurrent use if its View is.
type Reviewer struct {
	Settings
	View view.View
	// Policies is called once for each request.
	Policies func() *policy.Set
	// Ledger is nil where budgets do not apply.
	Ledger budget.Ledger
}

// review is the state of one call to a Reviewer.
type review struct {
	*Reviewer
	policies *policy.Set
	in       *policy.Input
	verdict  Verdict
	// bookkeeping and exempt each put the request beyond Usher's policies.
	bookkeeping, exempt bool
	// carried is set for a Work's manifest, whose pods Usher will never see.
	carried bool
	// audited is set when a stored object is judged, and has the policies to judge it by.
	audited map[*policy.Policy]bool
	// broken names the rules that the object itself breaks.
	broken     []string
	exceptions *exceptions
	// templates are read once, so that every rule sees the same ones.
	templates        *templateReader
	templatesMissing bool
	// unchecked names the rules that needed the demand of a request whose templates are missing.
	unchecked []string
}

func (r *Reviewer) start(request policy.Request) *review {
	v := &review{Reviewer: r, policies: r.Policies(), exceptions: &exceptions{}, templates: &templateReader{Reader: r.View}}
	v.in = policy.NewInput(request, r.View, v.demand)
	v.bookkeeping, v.exempt = onlyBookkeeping(&request) || onlyUngates(&request), r.Exemptions.Cover(&request)
	return v
}

// Validate judges the final object: by the built-in rules, every policy that matches, and the
// budgets, in which an admitted write is reserved.
func (r *Reviewer) Validate(ctx context.Context, request policy.Request) Verdict {
	v := r.start(request)
	if !v.bookkeeping {
		v.applyBuiltInRules(ctx)
	}
	v.applyPolicies(ctx, append([]*policy.Input{v.in}, v.asPodWrites()...)...)
	v.applyPodPolicies(ctx)
	v.warnOfOversize(ctx)
	v.warnOfMisplacedAnnotation()
	v.applyBudgets(ctx)
	if len(v.unchecked) > 0 && !v.verdict.Denied() {
		v.verdict.warn("not checked without the PodTemplates: %s", strings.Join(v.unchecked, "; "))
	}
	v.verdict.sort()
	return v.verdict
}

// Audit judges a stored object by some of the policies, as if it were being created. A policy
// that matches only updates sees an update that changes nothing.
func (r *Reviewer) Audit(ctx context.Context, request policy.Request, policies map[*policy.Policy]bool) Verdict {
	v := r.start(request)
	v.audited = policies
	request.Operation, request.OldObject = admissionv1.Update, request.Object
	v.applyPolicies(ctx, v.in, v.in.For(request))
	v.applyPodPolicies(ctx)
	v.verdict.sort()
	return v.verdict
}

// decode gives the typed form of an object, for reading only: it lacks unknown fields.
func decode[T any](object map[string]any) (*T, error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object, typed); err != nil {
		return nil, fmt.Errorf("the object does not fit its kind: %w", err)
	}
	return typed, nil
}
