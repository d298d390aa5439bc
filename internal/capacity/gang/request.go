package gang

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// AnnotationRecord holds a derived request's Record, as JSON.
const AnnotationRecord = "usher.dev/gang-record"

// Record is what the controller must know of a request after a restart. It is stored, so its JSON may
// gain fields but never change one.
type Record struct {
	// Group is that of a LeaderWorkerSet.
	Group string `json:"group,omitempty"`
	// Attempt counts the requests before this one that came to nothing.
	Attempt int `json:"attempt,omitempty"`
	// Further means that the gang had pods already, past its gate, when it made the request.
	Further bool `json:"further,omitempty"`
	// Shapes has the ShapeOf the pods of each pod set.
	Shapes []Shape `json:"shapes"`
}

// RecordOf is empty if the annotation has been removed.
func RecordOf(request *provreqv1.ProvisioningRequest) (record Record) {
	_ = json.Unmarshal([]byte(request.Annotations[AnnotationRecord]), &record)
	return record
}

// Shape is the same for pods that can take each other's places.
type Shape string

// ShapeOf digests what a pod asks for, and the nodes that it may use.
func ShapeOf(spec *corev1.PodSpec) Shape {
	var affinity *corev1.NodeAffinity
	if spec.Affinity != nil {
		affinity = spec.Affinity.NodeAffinity
	}
	requests := map[corev1.ResourceName]int64{}
	for name, amount := range pod.Requests(spec) {
		requests[name] = amount.MilliValue()
	}
	encoded, _ := json.Marshal(struct {
		Requests     map[corev1.ResourceName]int64
		NodeSelector map[string]string   `json:",omitempty"`
		Tolerations  []corev1.Toleration `json:",omitempty"`
		Affinity     *corev1.NodeAffinity
	}{requests, spec.NodeSelector, spec.Tolerations, affinity})
	return Shape(digest(string(encoded)))
}

func digest(text string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(text))) }

// maxPrefix keeps a request's name short enough for a label value.
const maxPrefix = 48

// RequestName is the workload's name and a digest of what tells its requests apart.
func RequestName(workload metav1.Object, distinct string) string {
	name := workload.GetName()
	return strings.TrimRight(name[:min(len(name), maxPrefix)], ".-") + "-" + digest(string(workload.GetUID())+distinct)
}

// NewRequest derives a request and its PodTemplates. Each has the workload's labels, so that a policy
// which wants a team or a cost centre finds it. The times are left to the defaults and the policies.
func NewRequest(kind *pod.WorkloadKind, workload *unstructured.Unstructured, name string, sets []Set, record Record) (*provreqv1.ProvisioningRequest, []*corev1.PodTemplate) {
	metadata := func(name string) metav1.ObjectMeta {
		labels := map[string]string{}
		maps.Copy(labels, workload.GetLabels())
		delete(labels, v1alpha1.LabelGang)
		labels[v1alpha1.LabelGangUID] = string(workload.GetUID())
		return metav1.ObjectMeta{Namespace: workload.GetNamespace(), Name: name, Labels: labels, OwnerReferences: []metav1.OwnerReference{{
			APIVersion: workload.GetAPIVersion(), Kind: workload.GetKind(), Name: workload.GetName(), UID: workload.GetUID(), Controller: new(true),
		}}}
	}
	keep := reserve.KeepOnFailure
	if RunsInWaves(kind, workload.Object) {
		keep = reserve.KeepAlways
	}
	request := &provreqv1.ProvisioningRequest{
		TypeMeta:   metav1.TypeMeta{APIVersion: provreqv1.SchemeGroupVersion.String(), Kind: "ProvisioningRequest"},
		ObjectMeta: metadata(name),
		Spec: provreqv1.ProvisioningRequestSpec{
			ProvisioningClassName: v1alpha1.ReserveClass,
			Parameters:            map[string]provreqv1.Parameter{reserve.KeepPlaces: provreqv1.Parameter(keep)},
		},
	}
	encoded, _ := json.Marshal(record)
	request.Annotations = map[string]string{AnnotationRecord: string(encoded)}

	var templates []*corev1.PodTemplate
	for i, set := range sets {
		template := &corev1.PodTemplate{ObjectMeta: metadata(fmt.Sprintf("%s-%d", name, i)), Template: set.Template}
		templates = append(templates, template)
		request.Spec.PodSets = append(request.Spec.PodSets, provreqv1.PodSet{PodTemplateRef: provreqv1.Reference{Name: template.Name}, Count: int32(set.Count)})
	}
	return request, templates
}

// IsDerived reports whether a request is a gang's.
func IsDerived(request *provreqv1.ProvisioningRequest) bool {
	return request.Labels[v1alpha1.LabelGangUID] != ""
}

// HasPlaces reports whether a request was provisioned, and has not ended since.
func HasPlaces(request *provreqv1.ProvisioningRequest) bool {
	return meta.IsStatusConditionTrue(request.Status.Conditions, provreqv1.Provisioned) && !reserve.IsOver(request)
}
