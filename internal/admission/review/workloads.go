package review

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// Workload is the kind of a workload that is being written and that no controller owns, or nil. The
// owner of any other was judged itself, and its controller could do nothing about a refusal.
func (r *Review) Workload() *pod.WorkloadKind {
	kind := r.Workloads.For(r.GetResource().GroupResource(), r.Kind.Kind)
	if kind == nil || r.SubResource != "" || r.Object == nil || r.Exempt ||
		!r.remote && metav1.GetControllerOfNoCopy(&unstructured.Unstructured{Object: r.Object}) != nil {
		return nil
	}
	return kind
}

// PodsAreExempt reports whether Usher leaves alone the pods of the request's namespace. A custom
// workload is not exempt in kube-system, but its pods are.
func (r *Review) PodsAreExempt() bool {
	return !r.remote && r.settings.Exemptions.hasNamespace(r.Namespace)
}

func (r *Review) applyPodPolicies(ctx context.Context) {
	if kind := r.Workload(); kind != nil && !r.PodsAreExempt() {
		r.refuseOutOfRange(ctx, kind)
		r.judgeTemplates(ctx, kind, r.Warn)
	}
}

// refuseOutOfRange keeps a quantity from reaching the API server in a custom workload's pods. That has parsed a built-in one's already.
func (r *Review) refuseOutOfRange(ctx context.Context, kind *pod.WorkloadKind) {
	if slices.Contains(kinds.BuiltInGroups, kind.Group) {
		return
	}
	for _, t := range r.TemplatePods(ctx, kind) {
		if errors.Is(t.Err, quantity.ErrOutOfRange) {
			r.Deny(t.Path, "%v", t.Err)
		}
	}
}

// warnFunc tells a workload's author what will happen when its pods are created.
type warnFunc func(format string, args ...any)

// judgeTemplates judges each new or changed template of a workload as the pod that it would become.
func (r *Review) judgeTemplates(ctx context.Context, kind *pod.WorkloadKind, warnOfPods warnFunc) {
	policies := slices.DeleteFunc(slices.Clone(r.validating.For(kinds.Pods.Resource)), func(p *policy.Policy) bool {
		return !p.JudgesTemplates() && !r.standsInForPods(p) || !p.ReachesInto(ctx, r.Input)
	})
	if len(policies) == 0 {
		return
	}
	if kind.Source != nil && r.OldObject == nil && len(r.TemplatePods(ctx, kind)) == 0 {
		r.Warn("no pod was judged: no path of WorkloadKind %s leads to a pod template in this object", kind.Source.Name)
	}
	for _, t := range r.TemplatePods(ctx, kind) {
		switch err := t.Err; {
		case err == nil:
			created := r.creationOf(t.Pod)
			if t.Before != nil {
				created.Predecessor = t.Before.Object
			}
			r.judgePod(ctx, policies, created, t, warnOfPods)
			for _, refusal := range t.Pod.Refusals {
				warnOfPods("the API server will refuse its pods: %v", refusal)
			}
		case errors.Is(err, quantity.ErrOutOfRange) && r.Denied():
		case errors.Is(err, pod.ErrMalformed):
			r.Warn("%s was not judged: %v", t.Path, err)
		case isGap(err):
			for _, p := range policies {
				r.Matched = appendNew(r.Matched, p)
				r.Record(p, r.templateAction(p), policy.Finding{Err: err, FieldPath: t.Path})
			}
		default:
			r.leaveUndecided("%s: %v", t.Path, err)
			for _, p := range policies {
				r.Matched, r.Unjudged = appendNew(r.Matched, p), appendNew(r.Unjudged, p.Name)
			}
		}
	}
}

// standsInForPods reports whether a Policy must judge a workload's templates whatever its podTemplates, because it
// will never see the pods. A PodTemplate makes none, and a native policy does not look inside what is sent elsewhere.
func (r *Review) standsInForPods(p *policy.Policy) bool {
	return r.remote && !r.Is(kinds.PodTemplates) && p.JudgesNewPods() && p.HasExceptions()
}

// templateAction is what a template that breaks a policy leads to.
func (r *Review) templateAction(p *policy.Policy) Action {
	if p.Spec.PodTemplates == v1alpha1.PodTemplatesWarn && p.Action() == Deny && !r.standsInForPods(p) {
		return Warn
	}
	return p.Action()
}

// judgePod reports what policies find in a template's pod, at the template's path.
func (r *Review) judgePod(ctx context.Context, policies []*policy.Policy, created *policy.Input, t TemplatePod, warnOfPods warnFunc) {
	for p := range blockingFirst(policies) {
		action := r.templateAction(p)
		findings, _ := r.evaluate(ctx, p, created)
		for _, finding := range findings {
			// A rule that knows about workloads has said the same of the whole object.
			if finding.Rule != "" && slices.Contains(r.broken, source(p.Name, finding.Rule)) || r.isWaived(ctx, p, finding.Rule, action == Deny, created.Name) {
				continue
			}
			finding.FieldPath = slices.Concat(t.Path, policy.Relocate(finding.FieldPath, created.Object, t.Content))
			waived := r.isWaived(ctx, p, finding.Rule, action == Deny, r.nameOrPrefix())
			if !waived {
				r.Record(p, action, finding)
			}
			// A pod gets neither the grace of an update nor an exception that names only its workload.
			if refused := p.Action() == Deny && (finding.Err == nil || !p.IgnoresFailure() && !isGap(finding.Err)); refused && waived {
				warnOfPods("its pods will be refused by policy %s; add %q to the exception's names", p.Name, r.nameOrPrefix()+"-*")
			} else if refused && finding.Existing {
				warnOfPods("its new pods will be refused by policy %s", p.Name)
			}
		}
	}
}
