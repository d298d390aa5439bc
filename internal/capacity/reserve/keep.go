package reserve

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// KeepPlaces is the parameter that says when a place is held again after its consumer has ended.
const KeepPlaces = "KeepPlaces"

// The values of KeepPlaces.
const (
	// KeepOnFailure keeps the place of a consumer that fails or is deleted.
	KeepOnFailure = "OnFailure"
	// KeepAlways also keeps that of one that succeeds.
	KeepAlways = "Always"
)

// MaxKeptPlaces bounds a request that has KeepPlaces, because its status records each place.
const MaxKeptPlaces = 16384

// KeepsPlaces reports whether a request has the parameter KeepPlaces.
func KeepsPlaces(pr *provreqv1.ProvisioningRequest) bool {
	value := pr.Spec.Parameters[KeepPlaces]
	return value == KeepOnFailure || value == KeepAlways
}

func validateKeptPlaces(pr *provreqv1.ProvisioningRequest, pods int64) field.ErrorList {
	if !KeepsPlaces(pr) || pods <= MaxKeptPlaces {
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath("spec", "podSets"), pods, fmt.Sprintf(
		"asks for %d pods; a request with %s may ask for %d, so lower the counts or remove the parameter", pods, KeepPlaces, MaxKeptPlaces))}
}
