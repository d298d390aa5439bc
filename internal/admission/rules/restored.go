package rules

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/origin"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// A restore creates objects in any order, and does not try again. So one that has been stored before
// may name what is yet to come. Its controller judges it again once that is there.

// wasStoredBefore reports whether a new object has the record or the finalizer that Usher gives it later.
func wasStoredBefore(r *review.Review, finalizer string) bool {
	object := &unstructured.Unstructured{Object: r.Object}
	return r.Operation == admissionv1.Create && (origin.Of(object).Name != "" || slices.Contains(object.GetFinalizers(), finalizer))
}

// restoresFinishedRequest reports whether a new request had finished when it was backed up.
func restoresFinishedRequest(r *review.Review) bool {
	return r.Operation == admissionv1.Create && origin.RestoredEnding(&unstructured.Unstructured{Object: r.Object}) != nil
}

// demandAwaitingTemplates is the record with which a request is restored before its templates, or else nil.
func demandAwaitingTemplates(r *review.Review) *budget.Record {
	if r.Operation != admissionv1.Create || !origin.Of(&unstructured.Unstructured{Object: r.Object}).AwaitsTemplates {
		return nil
	}
	request, err := decode[provreqv1.ProvisioningRequest](r.Object)
	if err != nil {
		return nil
	}
	return budget.RecordOf(request)
}

// awaitTemplates marks a new request that lacks a template, if an administrator brings it with its demand.
func awaitTemplates(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
	request, err := decode[provreqv1.ProvisioningRequest](object)
	if err != nil || request.Name == "" || budget.RecordOf(request) == nil || restoresFinishedRequest(r) {
		return object, nil
	}
	if allowed, err := r.RequesterIsAdministrator(ctx); err != nil && !view.IsUnknown(err) {
		return nil, err
	} else if !allowed {
		return object, nil
	}
	return review.OriginField.With(object, origin.Record{Name: request.Name, AwaitsTemplates: true}.String()), nil
}
