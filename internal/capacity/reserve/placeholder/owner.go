package placeholder

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An owner reference cannot cross namespaces and a label cannot hold a
// request's name, so the UID is a label and the name an annotation.
const (
	labelRequest      = "usher.dev/request-uid"
	labelPodSet       = "usher.dev/pod-set"
	annotationRequest = "usher.dev/request"
)

// Owner identifies the request that a placeholder holds capacity for.
type Owner struct {
	Key types.NamespacedName
	UID types.UID
}

// OwnerOf returns the request behind a pod, or false if it is no placeholder.
func OwnerOf(pod metav1.Object) (Owner, bool) {
	uid := pod.GetLabels()[labelRequest]
	namespace, name, ok := strings.Cut(pod.GetAnnotations()[annotationRequest], "/")
	owner := Owner{Key: types.NamespacedName{Namespace: namespace, Name: name}, UID: types.UID(uid)}
	return owner, ok && uid != "" && namespace != "" && name != ""
}

// PodSetOf returns a key that the placeholders of one pod set share.
func PodSetOf(pod *corev1.Pod) string {
	return pod.Labels[labelPodSet]
}

// PodName names one placeholder. It is always the same, so a repeated create
// cannot hold capacity twice, and it is a valid host name.
func (o Owner) PodName(index, ordinal int) string {
	return fmt.Sprintf("%s-%d-%d", o.namePrefix(), index, ordinal)
}

func (o Owner) namePrefix() string {
	const readable = 30
	prefix := strings.ReplaceAll(o.Key.Name[:min(len(o.Key.Name), readable)], ".", "-")
	sum := sha256.Sum256([]byte(o.UID))
	return fmt.Sprintf("%s-%x", strings.TrimRight(prefix, "-"), sum[:8])
}

// selector picks the placeholders of the pod sets at indexes.
func (o Owner) selector(indexes []int) *metav1.LabelSelector {
	sets := metav1.LabelSelectorRequirement{Key: labelPodSet, Operator: metav1.LabelSelectorOpIn}
	for _, index := range indexes {
		sets.Values = append(sets.Values, strconv.Itoa(index))
	}
	return &metav1.LabelSelector{
		MatchLabels:      map[string]string{labelRequest: string(o.UID)},
		MatchExpressions: []metav1.LabelSelectorRequirement{sets},
	}
}
