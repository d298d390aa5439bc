package webhooks

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

// A stored webhook configuration is not yet a working one, so a policy's readiness is probed
// along the path that requests take. Each configuration has a webhook that matches only a dry
// run of a status, such as a Policy's, whose field manager is that configuration's token. An
// answer shows that the API server has loaded that very configuration, and can reach a
// replica, which then says what it makes of the policy. It answers by refusing the dry run.

const (
	probeReason     = metav1.StatusReason("UsherProbe")
	probeAnnotation = "usher.dev/probe"
	// reasonPathAccepted answers the probe of the next secret, with the identity of the process.
	reasonPathAccepted = "PathAccepted"
)

// PolicyReadiness says whether a policy is being enforced, with the reason and message for its
// Ready condition. The reason is ReasonRegistering for as long as that cannot be shown.
func (r *Registrar) PolicyReadiness(ctx context.Context, source *v1alpha1.Policy) (reason, message string) {
	if refused, found := r.refusalOf(source); found {
		return v1alpha1.ReasonRuleRefused, refused.explain()
	}
	return r.readiness(ctx, source, func(c inputs) bool {
		p := c.policies.Get(source.Name)
		return p != nil && p.UID == source.UID && p.Generation == source.Generation
	})
}

// Refuses reports whether the cluster refuses a webhook for a policy.
func (r *Registrar) Refuses(source *v1alpha1.Policy) bool {
	_, found := r.refusalOf(source)
	return found
}

func (r *Registrar) refusalOf(source *v1alpha1.Policy) (refusal, bool) {
	registered := r.registered.Load()
	if registered == nil {
		return refusal{}, false
	}
	refused, found := registered.refused[source.Name]
	return refused, found && refused.uid == source.UID && refused.generation == source.Generation
}

// MarkWidened sets or removes the condition Widened among those of a Policy or a Budget.
func (r *Registrar) MarkWidened(source client.Object, conditions *[]metav1.Condition) {
	registered, kind := r.registered.Load(), policyKind
	if registered == nil {
		return
	}
	if _, isBudget := source.(*v1alpha1.Budget); isBudget {
		kind = budgetKind
	}
	step, found := registered.widened[owner{kind, source.GetName()}]
	if !found {
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionWidened)
		return
	}
	condition.Setter{Conditions: conditions, Generation: source.GetGeneration()}.Set(v1alpha1.ConditionWidened, metav1.ConditionTrue,
		v1alpha1.ReasonConfigurationTooLarge, "it is enforced as written, but the webhook configuration has no room to say exactly what it matches, so "+
			fallbacks[step].effect+"; let more policies and budgets select by the values of one label, or shorten their match conditions")
}

// BudgetReadiness is PolicyReadiness for the webhooks that guard a budget.
func (r *Registrar) BudgetReadiness(ctx context.Context, b *v1alpha1.Budget) (reason, message string) {
	return r.readiness(ctx, b, func(c inputs) bool { return c.budgets.has(b) })
}

// WorkloadKindReadiness is PolicyReadiness for the webhooks that see a workload kind.
func (r *Registrar) WorkloadKindReadiness(ctx context.Context, source *v1alpha1.WorkloadKind) (reason, message string) {
	kind := r.Workloads().Custom(source.Name)
	if !kind.Describes(source) {
		kind = pod.NewWorkloadKind(source)
	}
	if errs := kind.Errors(); len(errs) > 0 {
		return v1alpha1.ReasonInvalid, fmt.Sprintf("%s: %s", errs[0].Field, errs[0].Detail)
	}
	return r.readiness(ctx, source, func(c inputs) bool { return c.workloads.Custom(source.Name).Describes(source) })
}

func (r *Registrar) readiness(ctx context.Context, source client.Object, includes func(inputs) bool) (reason, message string) {
	registered := r.registered.Load()
	if registered == nil || !includes(registered.inputs) {
		if failure := r.writeErr.Load(); failure != nil && *failure != nil {
			return v1alpha1.ReasonRegistering, fmt.Sprintf("the webhook configuration cannot be written: %v", *failure)
		}
		return v1alpha1.ReasonRegistering, "waiting for the webhook configuration to be written"
	}
	reason, message = r.probe(ctx, source, registered.mutating.token)
	if reason != v1alpha1.ReasonEnforced {
		return reason, message
	}
	return r.probe(ctx, source, registered.validating.token)
}

func (r *Registrar) probe(ctx context.Context, source client.Object, token string) (reason, message string) {
	return probeAnswer(r.client.Status().Patch(ctx, source.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, []byte("{}")),
		client.DryRunAll, client.FieldOwner(token)))
}

// probeAnswer reads the result of a probe's dry run.
func probeAnswer(err error) (reason, message string) {
	if err == nil {
		return v1alpha1.ReasonRegistering, "waiting for the API server to load the webhook configuration"
	}
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok {
		if status := answer.Status(); status.Reason == probeReason && status.Details != nil && len(status.Details.Causes) == 1 {
			return string(status.Details.Causes[0].Type), status.Details.Causes[0].Message
		}
	}
	return v1alpha1.ReasonRegistering, fmt.Sprintf("the API server cannot reach Usher's webhook: %v", err)
}

func (a *admitter) probe(ctx context.Context, request policy.Request) (*admissionv1.AdmissionResponse, error) {
	reason, message := a.stateOf(ctx, unstructured.Unstructured{Object: request.Object})
	return &admissionv1.AdmissionResponse{Result: &metav1.Status{
		Code:    http.StatusPreconditionFailed,
		Reason:  probeReason,
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: metav1.CauseType(reason), Message: message}}},
	}}, nil
}

func (a *admitter) stateOf(ctx context.Context, stored unstructured.Unstructured) (reason, message string) {
	switch stored.GetKind() {
	case "Lease":
		return reasonPathAccepted, a.process
	case "Budget":
		return v1alpha1.ReasonEnforced, "what exists is counted, and every write that could add to it is judged"
	case "WorkloadKind":
		if !a.reviewer.KnownWorkloads().Custom(stored.GetName()).Describes(&stored) {
			return v1alpha1.ReasonRegistering, "waiting for the webhook to load the kind; if that lasts, its log says why"
		}
		return v1alpha1.ReasonEnforced, "the webhooks judge the kind's objects as workloads"
	}
	p := a.reviewer.Policies().Get(stored.GetName())
	if p == nil || p.UID != stored.GetUID() || p.Generation != stored.GetGeneration() {
		return v1alpha1.ReasonRegistering, "waiting for the webhook to load the policy"
	}
	effect := "; until then it fails on all that it matches"
	if p.IgnoresFailure() {
		effect = "; until then it is skipped"
	}
	if len(p.Errors) > 0 {
		return v1alpha1.ReasonInvalid, fmt.Sprintf("%s: %s; correct it%s", p.Errors[0].Field, p.Errors[0].Detail, effect)
	}
	if err := p.CheckParams(ctx, a.reviewer.View); err != nil {
		return v1alpha1.ReasonParamsUnavailable, err.Error() + effect
	}
	if err := p.CheckLookups(ctx, a.reviewer.View); err != nil {
		return v1alpha1.ReasonLookupsUnavailable, err.Error() + "; until then what reads it follows the failure policy"
	}
	if err := review.CheckScaling(ctx, a.reviewer.View, p); err != nil {
		return v1alpha1.ReasonWorkloadUnreadable, err.Error() + "; all other writes are judged"
	}
	return v1alpha1.ReasonEnforced, "the API server sends what the policy matches to Usher"
}
