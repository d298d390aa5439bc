package review

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

var requestUIDField = annotationsField.Child(v1alpha1.AnnotationRequestUID)

func consumed(pod map[string]any) string {
	return budget.Consumed((&unstructured.Unstructured{Object: pod}).GetAnnotations())
}

// consumedRequest returns the request that a pod names, or nil if there is none.
func (v *review) consumedRequest(ctx context.Context, name string) (*provreqv1.ProvisioningRequest, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	request := &provreqv1.ProvisioningRequest{}
	err := v.View.Get(ctx, client.ObjectKey{Namespace: v.in.Namespace, Name: name}, request)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return request, nil
}

// countingRequest returns the request of that name if there is one that counts.
func (v *review) countingRequest(ctx context.Context, name string) (*budget.Holder, error) {
	request, err := v.consumedRequest(ctx, name)
	if request == nil || !budget.Counts(request) {
		return nil, err
	}
	holder := budget.NewHolder(budget.Requests, request)
	holder.Resources = corev1.ResourceList{}
	return &holder, nil
}

// tieToRequest notes on a new pod which request it consumes: a name alone could later be taken by
// a smaller request, which would then seem to cover the pod.
func (v *review) tieToRequest(ctx context.Context, pod map[string]any) (map[string]any, error) {
	name := consumed(pod)
	switch {
	case name == "" || v.Ledger == nil || v.exempt:
		return pod, nil
	case v.in.Operation == admissionv1.Update:
		return withValue(pod, requestUIDField, requestUIDField.Get(v.in.OldObject)), nil
	}
	if budgets, err := v.selectingBudgets(ctx); view.IsUnknown(err) {
		return pod, nil // Validation says so, if it matters.
	} else if len(budgets) == 0 {
		return pod, err
	}
	request, err := v.countingRequest(ctx, name)
	if request == nil {
		return withValue(pod, requestUIDField, budget.NoRequest), err
	}
	return withValue(pod, requestUIDField, string(request.UID)), nil
}

func (v *review) chargePod(ctx context.Context) error {
	switch {
	case consumed(v.in.Object) == "" && consumed(v.in.OldObject) == "":
		return nil
	case v.in.Operation == admissionv1.Update && v.in.SubResource == "":
		return v.keepConsuming(ctx)
	case v.in.SubResource != "" && v.in.SubResource != "resize":
		return nil
	}
	pod, err := decode[corev1.Pod](v.in.Object)
	if err != nil {
		return err
	}
	holder, _ := budget.PodKind.HolderOf(ctx, pod)
	claim := v.newClaim(holder.Resources)
	if v.in.Operation == admissionv1.Update {
		old, err := decode[corev1.Pod](v.in.OldObject)
		if err != nil {
			return err
		}
		before, _ := budget.PodKind.HolderOf(ctx, old)
		claim.Resources = budget.Growth(before.Resources, holder.Resources)
	}

	// A covered pod adds nothing now. It is reserved all the same, so that its share does not come
	// free if the request is deleted before the controller has seen the pod.
	if covered, err := v.claimAsCovered(ctx, claim, &holder); covered || err != nil {
		return err
	}
	claim.Uncountable = len(pod.Spec.ResourceClaims) > 0 && v.in.Operation == admissionv1.Create
	budgets, err := v.claim(ctx, claim, specField)
	if len(budgets) > 0 {
		v.verdict.warn("ProvisioningRequest %.63q is missing or no longer counts, so this pod is charged itself", holder.Request)
	}
	return err
}

func (v *review) claimAsCovered(ctx context.Context, claim budget.Write, pod *budget.Holder) (bool, error) {
	request, err := v.countingRequest(ctx, pod.Request)
	if request == nil || !request.Covers(pod) {
		return false, err
	}
	claim.CoverBy(request)
	budgets, err := v.claim(ctx, claim, specField)
	if err != nil || len(budgets) == 0 || !claim.Commit {
		return true, err
	}
	// The request may have stopped counting just before the reservation was stored.
	if request, err = v.countingRequest(ctx, pod.Request); request != nil && request.Covers(pod) {
		return true, nil
	}
	v.Ledger.Release(ctx, claim)
	return false, err
}

// keepConsuming keeps a pod from leaving its budget, or joining it unasked, by an edit.
func (v *review) keepConsuming(ctx context.Context) error {
	for _, key := range append(slices.Clip(budget.ConsumeAnnotations), v1alpha1.AnnotationRequestUID) {
		if at := annotationsField.Child(key); !v.unchanged(at) {
			budgets, err := v.selectingBudgets(ctx)
			v.object(budgets, at, "says what the pod is charged to, and cannot be added, changed or removed; create a new pod")
			return err
		}
	}
	return nil
}
