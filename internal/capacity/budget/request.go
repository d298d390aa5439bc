package budget

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/origin"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// +kubebuilder:rbac:groups=autoscaling.x-k8s.io,resources=provisioningrequests,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=autoscaling.x-k8s.io,resources=provisioningrequests,verbs=get;list;watch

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
		return record.Charge(), nil
	}),
	describe: func(object client.Object, h *Holder) {
		h.Owners = object.GetOwnerReferences()
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil && object.GetLabels()[v1alpha1.LabelGangUID] != "" {
			h.Workload = Reference{owner.Kind, owner.Name}
		}
	},
}

// Record is what is fixed about a request when it is admitted. It is stored, in the annotation
// v1alpha1.AnnotationDemand, so its JSON may gain fields but never change one.
type Record struct {
	Resources corev1.ResourceList        `json:"resources"`
	Templates map[string]v1alpha1.Digest `json:"templates"`
	// Placed are the devices in Resources that cannot come from every node.
	Placed []PlacedDevices `json:"placed,omitempty"`
	// SharedClaims are the ResourceClaims that the templates name. Their devices are not in Resources.
	SharedClaims []Claim `json:"sharedClaims,omitempty"`
}

// maxPlacementSize keeps the record within an annotation. A pod set whose placement is larger counts
// as one that could land anywhere.
const maxPlacementSize = 2 << 10

// NewRecord works out a request's record from its pod sets, and leaves out those whose template is missing.
func NewRecord(sets []pod.Set) *Record {
	record := &Record{Resources: corev1.ResourceList{}, Templates: map[string]v1alpha1.Digest{}}
	for _, set := range sets {
		requests := set.Requests()
		record.Resources = pod.AddResources(record.Resources, requests)
		if set.Template == nil {
			continue
		}
		record.Templates[set.TemplateName] = TemplateDigest(set.Template)
		placed := PlacedDevices{device.In(requests), device.PlacementOf(&set.Pod.Typed.Spec)}
		if encoded, _ := json.Marshal(placed.Placement); len(encoded) > maxPlacementSize {
			placed.Placement = nil
		}
		if placed.Resources != nil && placed.Placement != nil {
			record.Placed = append(record.Placed, placed)
		}
		for _, claim := range claimsOf(set.Pod.Typed) {
			// One with too many claims is refused under a limit on devices.
			if len(record.SharedClaims) < v1alpha1.MaxPendingClaims {
				claim.Placement = placed.Placement
			}
			if claim.Template == "" {
				record.SharedClaims = append(record.SharedClaims, claim)
			}
		}
	}
	return record
}

// Charge is what a request with the record holds.
func (r *Record) Charge() Charge {
	return Charge{Resources: r.Resources, Placed: r.Placed, Claims: r.SharedClaims}
}

// TemplateDigest identifies a template's pod spec.
func TemplateDigest(template *corev1.PodTemplateSpec) v1alpha1.Digest {
	return v1alpha1.Digest(pod.HashSpecs([]pod.Set{{Template: template}}))
}

// RecordOf returns nil for a request that was stored before Usher saw it.
func RecordOf(request *provreqv1.ProvisioningRequest) *Record {
	record := &Record{}
	if quantity.Unmarshal([]byte(request.Annotations[v1alpha1.AnnotationDemand]), record) != nil || record.Resources == nil {
		return nil
	}
	return record
}

// String is the annotation's value.
func (r *Record) String() string {
	encoded, _ := json.Marshal(r)
	return string(encoded)
}

// Counts reports whether a request holds its share. Once it does not, its pods hold their own.
func Counts(request *provreqv1.ProvisioningRequest) bool { return !origin.HasFinished(request) }

// Freezes reports whether a request keeps a template name from getting the pod spec of digest.
func Freezes(request *provreqv1.ProvisioningRequest, template string, digest v1alpha1.Digest) bool {
	if !slices.ContainsFunc(request.Spec.PodSets, func(set provreqv1.PodSet) bool { return set.PodTemplateRef.Name == template }) {
		return false
	}
	record := RecordOf(request)
	return Counts(request) && (record == nil || record.Templates[template] != digest)
}
