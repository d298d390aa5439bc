package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// consumers charges the pods that consume a ProvisioningRequest, once the request no longer counts for them.
var consumers = review.Kind{
	Resource: kinds.Pods,
	Mutating: []review.Match{consumerWrites},
	Validating: []review.Match{consumerWrites, {
		PerBudget: true, Subresource: "resize", Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
		Conditions: []string{anyAnnotation("object.?metadata.annotations[?%q].hasValue()")},
	}},
	Mutate: tieToRequest,
	Charge: chargePod,
}

var consumerWrites = review.Match{PerBudget: true, Conditions: []string{
	anyAnnotation("object.?metadata.annotations[?%[1]q] != oldObject.?metadata.annotations[?%[1]q]", v1alpha1.AnnotationRequestUID),
}}

// hasConsumeAnnotation is CEL for an object that names a request to consume.
var hasConsumeAnnotation = anyAnnotation("object.metadata.?annotations[?%q].hasValue()")

// anyAnnotation is CEL for a test that holds for a consume annotation, or for one of more.
func anyAnnotation(test string, more ...string) string {
	var tests []string
	for _, key := range slices.Concat(budget.ConsumeAnnotations, more) {
		tests = append(tests, fmt.Sprintf(test, key))
	}
	return strings.Join(tests, " || ")
}

var requestUIDField = annotationsField.Child(v1alpha1.AnnotationRequestUID)

// consumedName is the name of the request that a pod consumes, if any.
func consumedName(pod map[string]any) string {
	return budget.Consumed((&unstructured.Unstructured{Object: pod}).GetAnnotations())
}

// consumedRequest returns the request that a pod names, or nil if there is none.
func consumedRequest(ctx context.Context, r *review.Review, name string) (*provreqv1.ProvisioningRequest, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	request := &provreqv1.ProvisioningRequest{}
	err := r.View.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, request)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return request, nil
}

// countingRequest returns the request of that name if there is one that counts.
func countingRequest(ctx context.Context, r *review.Review, name string) (*budget.Holder, error) {
	request, err := consumedRequest(ctx, r, name)
	if request == nil || !budget.Counts(request) {
		return nil, err
	}
	holder := budget.NewHolder(budget.Requests, request)
	holder.Resources = corev1.ResourceList{}
	return &holder, nil
}

// tieToRequest notes on a new pod which request it consumes: a name alone could later be taken by
// a smaller request, which would then seem to cover the pod.
func tieToRequest(ctx context.Context, r *review.Review, pod map[string]any) (map[string]any, error) {
	name := consumedName(pod)
	switch {
	case name == "":
		return pod, nil
	case r.Operation == admissionv1.Update:
		return requestUIDField.With(pod, requestUIDField.Get(r.OldObject)), nil
	}
	if budgets, err := selectingBudgets(ctx, r); view.IsUnknown(err) {
		return pod, nil // Validation says so, if it matters.
	} else if len(budgets) == 0 {
		return pod, err
	}
	request, err := countingRequest(ctx, r, name)
	if request == nil {
		return requestUIDField.With(pod, budget.NoRequest), err
	}
	return requestUIDField.With(pod, string(request.UID)), nil
}

func chargePod(ctx context.Context, r *review.Review) error {
	switch {
	case consumedName(r.Object) == "" && consumedName(r.OldObject) == "":
		return nil
	case r.Operation == admissionv1.Update && r.SubResource == "":
		return refuseConsumeEdits(ctx, r)
	}
	pod, err := decode[corev1.Pod](r.Object)
	if err != nil {
		return err
	}
	holder, _ := budget.PodKind.HolderOf(ctx, pod)
	write := newWrite(r, holder.Resources)
	if r.Operation == admissionv1.Update {
		old, err := decode[corev1.Pod](r.OldObject)
		if err != nil {
			return err
		}
		before, _ := budget.PodKind.HolderOf(ctx, old)
		write.Resources = budget.Growth(before.Resources, holder.Resources)
	}

	// A covered pod adds nothing now. It gets a pending charge all the same, so that its share does not come
	// free if the request is deleted before the controller has seen the pod.
	if covered, err := chargeAsCovered(ctx, r, write, &holder); covered || err != nil {
		return err
	}
	write.Uncountable = len(pod.Spec.ResourceClaims) > 0 && r.Operation == admissionv1.Create
	budgets, err := askLedger(ctx, r, write, specField)
	if len(budgets) > 0 {
		r.Warn("ProvisioningRequest %.63q is missing or no longer counts, so this pod is charged itself", holder.Request)
	}
	return err
}

func chargeAsCovered(ctx context.Context, r *review.Review, write budget.Write, pod *budget.Holder) (bool, error) {
	request, err := countingRequest(ctx, r, pod.Request)
	if request == nil || !request.Covers(pod) {
		return false, err
	}
	write.CoverBy(request)
	budgets, err := askLedger(ctx, r, write, specField)
	if err != nil || len(budgets) == 0 || !write.Commit {
		return true, err
	}
	// The request may have stopped counting just before the pending charge was stored.
	request, err = countingRequest(ctx, r, pod.Request)
	if request != nil && request.Covers(pod) {
		return true, nil
	}
	r.Ledger.Release(ctx, write)
	return false, err
}

// refuseConsumeEdits keeps a pod from leaving its budget, or joining it unasked, by an edit.
func refuseConsumeEdits(ctx context.Context, r *review.Review) error {
	for _, key := range append(slices.Clip(budget.ConsumeAnnotations), v1alpha1.AnnotationRequestUID) {
		if at := annotationsField.Child(key); !r.Unchanged(at) {
			budgets, err := selectingBudgets(ctx, r)
			violateBudget(r, budgets, at, "says what the pod is charged to, and cannot be added, changed or removed; create a new pod")
			return err
		}
	}
	return nil
}
