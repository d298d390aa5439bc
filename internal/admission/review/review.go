// Package review is the only place that decides about a request. The webhooks, the offline check and
// the audit all call it, and differ only in the view of the cluster that they give it.
//
// It is the pipeline alone. What Usher does to each kind of object is in package rules.
package review

import (
	"cmp"
	"context"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/clock"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// Settings are the operator's choices that bear on verdicts.
type Settings struct {
	Exemptions Exemptions
	// Kinds are the governed kinds. Where several match a request, they run in this order.
	Kinds []Kind
}

// Reviewer mutates and validates requests. It is safe for concurrent use if its View is.
type Reviewer struct {
	Settings
	View view.View
	// Policies is called once for each request.
	Policies func() *policy.Set
	// Workloads is called once for each request too. Without it, only the built-in kinds are workloads.
	Workloads func() *pod.Workloads
	// Ledger is nil where budgets do not apply.
	Ledger budget.Ledger
	// Clock tells which exceptions have expired. It defaults to the real one.
	Clock clock.PassiveClock
	// Offline means that this machine's speed says nothing of the cluster's, so a policy that runs out of time decides nothing.
	Offline bool
}

// Review is one request on its way through the pipeline, and the verdict so far.
type Review struct {
	*policy.Input
	Verdict

	View view.View
	// Pods reads each object once, so that every rule sees the same PodTemplates.
	Pods      *pod.Factory
	Policies  *policy.Set
	Workloads *pod.Workloads
	// Ledger is nil where budgets do not apply.
	Ledger budget.Ledger
	Now    time.Time
	// MissingTemplates is set by a rule that finds that the request's demand cannot be worked out.
	MissingTemplates bool

	reviewer *Reviewer
	settings *Settings
	// These are the parts of Settings.Kinds and of Policies that apply to the request.
	kinds                []Kind
	mutating, validating *policy.Set
	exceptions           *exceptions
	// remote is set for a request in another cluster.
	remote, offline bool
	// templatePods is nil until TemplatePods is called.
	templatePods []TemplatePod
	// broken names the rules that the object itself breaks, and skipped those that needed missing templates.
	broken, skipped []string
}

// Start begins the review of a request.
func (rv *Reviewer) Start(request policy.Request) *Review {
	policies := rv.Policies()
	r := &Review{
		Policies: policies, Workloads: rv.KnownWorkloads(), Ledger: rv.Ledger, Now: cmp.Or[clock.PassiveClock](rv.Clock, clock.RealClock{}).Now(),
		reviewer: rv, settings: &rv.Settings, mutating: policies, validating: policies, exceptions: &exceptions{}, offline: rv.Offline,
	}
	bookkeeping := onlyBookkeeping(&request) || onlyRemovesGate(&request) || onlyRecordsOrigin(&request)
	if !bookkeeping && !rv.Exemptions.coverByNamespace(&request) {
		r.kinds = rv.Kinds
	}
	request.Exempt = bookkeeping || rv.Exemptions.Cover(&request)
	r.Input, r.View = policy.NewInput(request, rv.View, r.demand), rv.View
	r.Pods = r.newPodFactory()
	return r
}

// KnownWorkloads returns the workload kinds that a review would get.
func (rv *Reviewer) KnownWorkloads() *pod.Workloads {
	if rv.Workloads == nil {
		return nil
	}
	return rv.Workloads()
}

// Validate judges the final object: by the governed kinds' rules, every policy that matches, and the
// budgets, which are charged for a write that is admitted.
func (rv *Reviewer) Validate(ctx context.Context, request policy.Request) Verdict {
	r := rv.Start(request)
	governed := r.matchingKinds((*Kind).ValidatingMatches)
	r.guardRecords(ctx)
	r.applyRules(ctx, governed)
	r.applyPolicies(ctx, append([]*policy.Input{r.Input}, r.impliedPodWrites()...)...)
	r.applyPoliciesToScaled(ctx)
	r.applyPodPolicies(ctx)
	for _, kind := range governed {
		if kind.Warn != nil {
			kind.Warn(ctx, r)
		}
	}
	r.applyBudgets(ctx, governed)
	if len(r.skipped) > 0 && !r.Denied() {
		r.Warn("not checked without the PodTemplates: %s", strings.Join(r.skipped, "; "))
	}
	r.Sort()
	return r.Verdict
}

// Charge puts a request to the budgets alone, whatever the other rules make of it.
func (rv *Reviewer) Charge(ctx context.Context, request policy.Request) Verdict {
	r := rv.Start(request)
	r.applyBudgets(ctx, r.matchingKinds((*Kind).ValidatingMatches))
	return r.Verdict
}

// ChargeUnchanged puts to the budgets an update that Validate passes unseen, as mere bookkeeping. A sum
// over files needs the workloads that stay as they are too. For any other request it does nothing.
func (rv *Reviewer) ChargeUnchanged(ctx context.Context, request policy.Request) Verdict {
	if !onlyBookkeeping(&request) || rv.Exemptions.Cover(&request) {
		return Verdict{}
	}
	r := rv.Start(request)
	r.kinds, r.Exempt = rv.Kinds, false
	r.applyBudgets(ctx, r.matchingKinds((*Kind).ValidatingMatches))
	return r.Verdict
}

func (r *Review) applyRules(ctx context.Context, governed []*Kind) {
	for _, kind := range governed {
		if kind.Validate == nil {
			continue
		}
		if err := kind.Validate(ctx, r); err != nil {
			r.leaveUndecided("built-in rules for %s: %v", r.Kind.Kind, err)
			return
		}
	}
}

func (r *Review) applyBudgets(ctx context.Context, governed []*Kind) {
	for _, kind := range governed {
		if kind.Charge == nil {
			continue
		}
		if err := kind.Charge(ctx, r); err != nil {
			r.leaveUndecided("budgets: %v", err)
		}
	}
}

// Skip notes something that could not be checked, because a PodTemplate is missing.
func (r *Review) Skip(what string) { r.skipped = appendNew(r.skipped, what) }

// Audit judges a stored object by some of the policies, as if it were being created. A policy
// that matches only updates sees an update that changes nothing.
func (rv *Reviewer) Audit(ctx context.Context, request policy.Request, policies *policy.Set) Verdict {
	request.Stored = true
	r := rv.Start(request)
	r.validating = policies
	update := r.Request
	update.Operation, update.OldObject = admissionv1.Update, request.Object
	r.applyPolicies(ctx, r.Input, r.For(update))
	r.applyPodPolicies(ctx)
	r.Sort()
	return r.Verdict
}
