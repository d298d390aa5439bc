package placeholder

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:roleName=usher-reservations,groups=apps,resources=statefulsets,verbs=get

const annotationPod = "usher.dev/pod"

// StatefulSetOf returns the StatefulSet that owns a request, or nil.
func StatefulSetOf(ctx context.Context, reader client.Reader, request metav1.Object) (*appsv1.StatefulSet, error) {
	for _, owner := range request.GetOwnerReferences() {
		if owner.APIVersion != appsv1.SchemeGroupVersion.String() || owner.Kind != "StatefulSet" {
			continue
		}
		var set appsv1.StatefulSet
		if err := reader.Get(ctx, client.ObjectKey{Namespace: request.GetNamespace(), Name: owner.Name}, &set); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading StatefulSet %s: %w", owner.Name, err)
		} else if err == nil {
			return &set, nil
		}
	}
	return nil, nil
}

// Replicas are the pods of a StatefulSet, each of which has claims of its own.
type Replicas struct {
	set   string
	first int
	// claims are the set's templates.
	claims []*corev1.PersistentVolumeClaim
}

// SplitVolumes separates the volumes that all pods of a template have from the claims that set, which may be nil,
// makes for each. The template names those of its first pod. The Replicas are nil if it names none.
func SplitVolumes(volumes []corev1.Volume, set *appsv1.StatefulSet) (common []corev1.Volume, _ *Replicas) {
	if set == nil {
		return volumes, nil
	}
	replicas := &Replicas{set: set.Name}
	for _, volume := range volumes {
		if claim, ordinal := claimTemplateOf(volume, set); claim != nil {
			replicas.first, replicas.claims = ordinal, append(replicas.claims, claim)
		} else {
			common = append(common, volume)
		}
	}
	if len(replicas.claims) == 0 {
		return volumes, nil
	}
	return common, replicas
}

func claimTemplateOf(volume corev1.Volume, set *appsv1.StatefulSet) (_ *corev1.PersistentVolumeClaim, ordinal int) {
	for i := range set.Spec.VolumeClaimTemplates {
		if claim := &set.Spec.VolumeClaimTemplates[i]; claim.Name == volume.Name && volume.PersistentVolumeClaim != nil {
			number, named := strings.CutPrefix(volume.PersistentVolumeClaim.ClaimName, claim.Name+"-"+set.Name+"-")
			if ordinal, err := strconv.Atoi(number); named && err == nil {
				claim.ResourceVersion = "" // It is not stored, whatever its author wrote.
				return claim, ordinal
			}
		}
	}
	return nil, 0
}

// Reach returns that of the claims of the pod at an offset from the first.
func (r *Replicas) Reach(ctx context.Context, v *Volumes, offset int) (Reach, error) {
	var volumes []corev1.Volume
	own := map[string]*corev1.PersistentVolumeClaim{}
	for _, claim := range r.claims {
		name := claim.Name + "-" + r.podName(offset)
		own[name] = claim
		volumes = append(volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}})
	}
	return v.Of(ctx, volumes, own)
}

// Dedicate makes a placeholder that of the pod at an offset from the first, and of no other.
func (r *Replicas) Dedicate(ctx context.Context, v *Volumes, pod *corev1.Pod, offset int) error {
	reach, err := r.Reach(ctx, v, offset)
	if err != nil {
		return err
	}
	pod.Annotations[annotationPod] = r.podName(offset)
	return reach.Restrict(pod)
}

func (r *Replicas) podName(offset int) string { return r.set + "-" + strconv.Itoa(r.first+offset) }

// DedicatedTo returns the name of the only pod that may have a placeholder's place, or "" if any may.
func DedicatedTo(pod *corev1.Pod) string { return pod.Annotations[annotationPod] }
