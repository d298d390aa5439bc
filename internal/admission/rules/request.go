package rules

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// +kubebuilder:rbac:roleName=usher-webhooks,groups="",resources=podtemplates,verbs=get

// requests holds a ProvisioningRequest to its templates, records what it demands, and charges that.
var requests = review.Kind{
	Resource:      kinds.ProvisioningRequests,
	Type:          budget.RequestKind.GroupVersionKind,
	OtherVersions: []string{"v1beta1"},
	Reads:         []schema.GroupResource{kinds.PodTemplates},
	Immutable:     true,
	Default:       keepDefaults,
	Mutate:        recordDemand,
	Validate:      requireTemplates(reportMissingTemplate),
	Charge:        chargeRequest,
	Demand:        requestDemand,
}

// newPodSets reads the templates of a new request. An update gives none: pod sets cannot change,
// and their templates may be gone by then.
func newPodSets(ctx context.Context, r *review.Review, request *provreqv1.ProvisioningRequest) (_ []pod.Set, missing []int, _ error) {
	if r.Operation != admissionv1.Create {
		return nil, nil, nil
	}
	return r.Pods.SetsOf(ctx, request)
}

// requireTemplates calls report for each template that a new request names and that does not exist.
func requireTemplates(report func(r *review.Review, at fieldpath.Path, name string)) func(context.Context, *review.Review) error {
	return onNewSpec(func(ctx context.Context, r *review.Review, request *provreqv1.ProvisioningRequest) error {
		sets, missing, err := newPodSets(ctx, r, request)
		for _, i := range missing {
			r.MissingTemplates = true
			report(r, podSetsField.At(i).Child("podTemplateRef").Child("name"), sets[i].TemplateName)
		}
		return err
	})
}

// reportMissingTemplate only warns in a restore, and on a dry run: Flux dry-runs a whole directory, templates
// included, before it applies any of it.
func reportMissingTemplate(r *review.Review, at fieldpath.Path, name string) {
	switch {
	case restoresFinishedRequest(r):
	case demandAwaitingTemplates(r) != nil:
		r.Warn("%s: PodTemplate %q does not exist yet; the restored request waits for it", at, name)
	case r.IsDryRun():
		r.Warn("%s: PodTemplate %q does not exist yet; a real apply needs it first", at, name)
	default:
		r.Deny(at, "PodTemplate %q does not exist in namespace %s; apply it before the request", name, r.Namespace)
		return
	}
	r.Skip("the built-in rules on templates")
}

// requestDemand is the demand of a request. That of a stored one is what it was admitted with,
// whatever became of its templates.
func requestDemand(ctx context.Context, r *review.Review, object map[string]any) (pod.Demand, error) {
	request, err := decode[provreqv1.ProvisioningRequest](object)
	if err != nil {
		return pod.Demand{}, err
	}
	sets, missing, err := r.Pods.SetsOf(ctx, request)
	stored := r.Stored || r.Operation != admissionv1.Create
	switch record := budget.RecordOf(request); {
	case err != nil:
		return pod.Demand{}, err
	case record != nil && (stored || len(missing) > 0 && demandAwaitingTemplates(r) != nil):
		return pod.Demand{Resources: pod.WithClaims(record.Resources, sets...), PodSets: sets}, nil
	case len(missing) == 0:
		return r.DemandOf(sets...), nil
	case stored:
		return pod.Demand{}, fmt.Errorf("PodTemplate %q no longer exists", sets[missing[0]].TemplateName)
	}
	return pod.Demand{}, policy.ErrNoDemand
}

// provisioningClasses holds a request to what its class accepts.
func provisioningClasses(caps reserve.Caps) review.Kind {
	validate := func(ctx context.Context, r *review.Review, request *provreqv1.ProvisioningRequest) error {
		sets, _, err := newPodSets(ctx, r, request)
		if err != nil {
			return err
		}
		enforce(r, request, func(request *provreqv1.ProvisioningRequest) field.ErrorList {
			errs, warnings := reserve.ValidateRequest(request, sets, caps)
			r.Merge(review.Verdict{Warnings: warnings})
			if restoresFinishedRequest(r) {
				// Its parameters cannot be changed, and will never be read.
				return slices.DeleteFunc(errs, func(err *field.Error) bool { return err.Type == field.ErrorTypeForbidden })
			}
			return errs
		})
		if request.Spec.ProvisioningClassName == v1alpha1.ReserveClass && !r.Denied() {
			warnOfQuotas(ctx, r, sets)
		}
		return nil
	}
	return review.Kind{Resource: kinds.ProvisioningRequests, Validate: onNewSpec(validate)}
}

var podSetsField = fieldpath.MustParse("spec.podSets")

// newRecord is nil while a template is missing. It also returns the pod sets that the record is of.
func newRecord(ctx context.Context, pods *pod.Factory, object map[string]any) (*budget.Record, []pod.Set, error) {
	request, err := decode[provreqv1.ProvisioningRequest](object)
	if err != nil {
		return nil, nil, nil // The API server refuses an object that does not fit its schema.
	}
	sets, missing, err := pods.SetsOf(ctx, request)
	if err != nil || len(missing) > 0 {
		return nil, nil, err
	}
	return budget.NewRecord(sets), sets, nil
}

// recordDemand gives a new request its record, and keeps an update from leaving it out.
func recordDemand(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
	if r.Operation == admissionv1.Update {
		if demandField.Get(object) != nil {
			return object, nil
		}
		return demandField.With(object, demandField.Get(r.OldObject)), nil
	}
	record, _, err := newRecord(ctx, r.Pods, object)
	if err != nil {
		return nil, err
	} else if record == nil {
		return awaitTemplates(ctx, r, object)
	}
	return demandField.With(object, record.String()), nil
}

// chargeRequest guards the record with or without a budget, since one may come later.
func chargeRequest(ctx context.Context, r *review.Review) error {
	if r.Unchanged(demandField) || restoresFinishedRequest(r) {
		return nil
	}
	record, sets, err := newRecord(ctx, r.Pods, r.Object)
	matches := record != nil && demandField.Get(r.Object) == record.String()
	switch update := r.Operation == admissionv1.Update; {
	case err != nil:
		return err
	case update && (!matches || demandField.Get(r.OldObject) != nil):
		r.Deny(demandField, "is Usher's record of the demand at admission, and cannot be changed; leave it out")
		return nil
	case update:
		return nil // A request that is older than Usher gets its record late, and is counted already.
	case record == nil:
		return chargeWithoutTemplates(ctx, r)
	case !matches:
		r.Deny(demandField, "does not match the request's templates, which changed while it was being admitted; try again")
	}
	if r.Ledger == nil {
		return nil
	}
	return chargeRecord(ctx, r, record, sets)
}

// chargeWithoutTemplates charges a restored request the demand that it comes with.
func chargeWithoutTemplates(ctx context.Context, r *review.Review) (err error) {
	if record := demandAwaitingTemplates(r); record == nil {
		r.Skip("budgets")
	} else if r.Ledger != nil {
		write := newWrite(r, record.Charge())
		write.Templates = record.Templates
		_, err = askLedger(ctx, r, write, podSetsField)
	}
	return err
}

// chargeRecord asks the ledger for a new request's demand.
func chargeRecord(ctx context.Context, r *review.Review, record *budget.Record, sets []pod.Set) error {
	write := newWrite(r, record.Charge())
	write.Templates = record.Templates
	if request, err := decode[provreqv1.ProvisioningRequest](r.Object); err == nil {
		write.Seconds = reserve.StatedSeconds(request)
	}
	for _, set := range sets {
		write.Unbounded = append(write.Unbounded, set.Pod.Claims.Unbounded...)
	}
	budgets, err := askLedger(ctx, r, write, podSetsField)
	if demand := pod.DemandOf(sets...); err == nil {
		err = reportGaps(r, budgets, demand.Overhead, demand.Claims)
	}
	if err != nil || len(budgets) == 0 || !write.Commit || !r.Allowed() {
		return err
	}
	// From here on the pending charge freezes the templates. One may have changed just before.
	changed, err := templatesChanged(ctx, r, record)
	if changed {
		violateBudget(r, budgets, podSetsField, "a template changed while the request was being admitted; try again")
	}
	if err != nil || !r.Allowed() {
		r.Ledger.Release(ctx, write, budgets)
	}
	return err
}

func templatesChanged(ctx context.Context, r *review.Review, record *budget.Record) (bool, error) {
	for name, digest := range record.Templates {
		key, template := client.ObjectKey{Namespace: r.Namespace, Name: name}, &corev1.PodTemplate{}
		if err := r.View.Get(ctx, key, template); client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("reading PodTemplate %s: %w", key, err)
		} else if err != nil || budget.TemplateDigest(&template.Template) != digest {
			return true, nil
		}
	}
	return false, nil
}
