package budget

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// +kubebuilder:rbac:groups=autoscaling.x-k8s.io,resources=provisioningrequests,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=autoscaling.x-k8s.io,resources=provisioningrequests,verbs=get;list

// ErrNoRecord is the charge of a request that counts, but was stored before Usher saw it. NewRecord
// works out what it demands.
var ErrNoRecord = errors.New("the request has no record of its demand")

// RequestKind charges a ProvisioningRequest the demand that it was admitted with, while it Counts.
var RequestKind = Kind{
	GroupVersionKind: provreqv1.SchemeGroupVersion.WithKind("ProvisioningRequest"), Resource: Requests,
	charge: chargedBy(func(_ context.Context, request *provreqv1.ProvisioningRequest) (Charge, error) {
		if !Counts(request) {
			return Charge{}, nil
		}
		record := RecordOf(request)
		if record == nil {
			return Charge{}, ErrNoRecord
		}
		return Charge{Resources: record.Resources}, nil
	}),
}

// Record is what is fixed about a request when it is admitted. It is stored, in the annotation
// v1alpha1.AnnotationDemand, so its JSON may gain fields but never change one.
type Record struct {
	Resources corev1.ResourceList        `json:"resources"`
	Templates map[string]v1alpha1.Digest `json:"templates"`
	// Owned is fixed here because owner references change without admission. An owner that was
	// added after the booking expired would otherwise make the request count again.
	Owned bool `json:"owned,omitempty"`
	// Claims means that a template has DRA claims, whose devices are not in Resources.
	Claims bool `json:"claims,omitempty"`
}

// NewRecord works out a request's record from its pod sets, and leaves out those whose template is missing.
func NewRecord(request *provreqv1.ProvisioningRequest, sets []pod.Set) *Record {
	record := &Record{Resources: pod.DemandOf(sets...).Resources, Templates: map[string]v1alpha1.Digest{}, Owned: len(request.OwnerReferences) > 0}
	for _, set := range sets {
		if set.Template != nil {
			record.Templates[set.TemplateName] = TemplateDigest(set.Template)
			record.Claims = record.Claims || len(set.Pod.Typed.Spec.ResourceClaims) > 0
		}
	}
	return record
}

// TemplateDigest identifies a template's pod spec.
func TemplateDigest(template *corev1.PodTemplateSpec) v1alpha1.Digest {
	return v1alpha1.Digest(pod.HashSpecs([]pod.Set{{Template: template}}))
}

// RecordOf returns nil for a request that was stored before Usher saw it.
func RecordOf(request *provreqv1.ProvisioningRequest) *Record {
	record := &Record{}
	if json.Unmarshal([]byte(request.Annotations[v1alpha1.AnnotationDemand]), record) != nil || record.Resources == nil {
		return nil
	}
	return record
}

// String is the annotation's value.
func (r *Record) String() string {
	encoded, _ := json.Marshal(r)
	return string(encoded)
}

// Counts reports whether a request holds its share.
func Counts(request *provreqv1.ProvisioningRequest) bool {
	is := func(condition string) bool { return meta.IsStatusConditionTrue(request.Status.Conditions, condition) }
	switch {
	case is(provreqv1.Failed), is(provreqv1.CapacityRevoked):
		return false
	case !is(provreqv1.BookingExpired):
		return true
	}
	if record := RecordOf(request); record != nil {
		return record.Owned
	}
	return len(request.OwnerReferences) > 0
}

// Freezes reports whether a request keeps a template name from getting the pod spec of digest.
func Freezes(request *provreqv1.ProvisioningRequest, template string, digest v1alpha1.Digest) bool {
	if !slices.ContainsFunc(request.Spec.PodSets, func(set provreqv1.PodSet) bool { return set.PodTemplateRef.Name == template }) {
		return false
	}
	record := RecordOf(request)
	return Counts(request) && (record == nil || record.Templates[template] != digest)
}
