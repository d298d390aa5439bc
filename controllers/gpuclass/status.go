package gpuclass

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/inventory"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

// maxNamesInMessage keeps a message within the 1,024 bytes of an Event.
const maxNamesInMessage = 5

// statusOf puts no counts in messages, so that a condition changes only when its meaning does.
func statusOf(class *v1alpha1.GPUClass, t inventory.Counts, license *metav1.Condition) v1alpha1.GPUClassStatus {
	status := v1alpha1.GPUClassStatus{
		ObservedGeneration: class.Generation,
		Conditions:         slices.Clone(class.Status.Conditions),
		Total:              &t.Total,
		Free:               &t.Free,
		MaxFreePerNode:     &t.MaxFreePerNode,
	}
	conditions := []metav1.Condition{ready(class, t, license), overlapping(class, t)}
	if license != nil {
		conditions = append(conditions, *license)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionLicenseAvailable)
	}
	setter := condition.Setter{Conditions: &status.Conditions, Generation: class.Generation}
	for _, c := range conditions {
		setter.Set(c.Type, c.Status, c.Reason, c.Message)
	}
	return status
}

// ready stays true without devices, because a node pool may scale to zero. It also stays true with
// an overlap, because a cluster may well have a class for any GPU beside one for each model.
func ready(class *v1alpha1.GPUClass, t inventory.Counts, license *metav1.Condition) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}
	switch {
	case license != nil && license.Status != metav1.ConditionTrue:
		c.Status, c.Reason, c.Message = license.Status, license.Reason, license.Message
	case t.Failure != "":
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, v1alpha1.ReasonDeviceSelectorFailed, t.Failure
	case t.Total == 0:
		c.Reason = v1alpha1.ReasonNoDevices
		c.Message = fmt.Sprintf("no Ready, schedulable node that the class selects and tolerates has %s", class.Spec.ResourceName)
	default:
		c.Reason, c.Message = v1alpha1.ReasonCounted, "the class's devices are counted"
	}
	return c
}

func overlapping(class *v1alpha1.GPUClass, t inventory.Counts) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionOverlapping}
	others := sets.List(t.SharedWith)
	if len(others) == 0 {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, v1alpha1.ReasonExclusive, "no other class counts the same devices"
		return c
	}
	names := strings.Join(others[:min(len(others), maxNamesInMessage)], ", ")
	if len(others) > maxNamesInMessage {
		names += fmt.Sprintf(" and %d more", len(others)-maxNamesInMessage)
	}
	c.Status, c.Reason = metav1.ConditionTrue, v1alpha1.ReasonSharedDevices
	c.Message = fmt.Sprintf("some of its %s are also counted by %s; narrow a nodeSelector if that is not meant", class.Spec.ResourceName, names)
	return c
}

// recordEvents records an Event for each condition that changed.
func (r *reconciler) recordEvents(class *v1alpha1.GPUClass, before []metav1.Condition) {
	for _, c := range class.Status.Conditions {
		old := meta.FindStatusCondition(before, c.Type)
		if old != nil && old.Status == c.Status && old.Reason == c.Reason && old.Message == c.Message {
			continue
		}
		good := c.Status == metav1.ConditionTrue
		if c.Type == v1alpha1.ConditionOverlapping {
			good = !good
		}
		switch {
		case !good && c.Type == v1alpha1.ConditionReady && c.Reason != v1alpha1.ReasonDeviceSelectorFailed:
			// It repeats LicenseAvailable, which has an Event of its own.
		case !good:
			r.events.Eventf(class, nil, corev1.EventTypeWarning, c.Reason, c.Type, "%s", c.Message)
		case old != nil || c.Type == v1alpha1.ConditionReady:
			r.events.Eventf(class, nil, corev1.EventTypeNormal, c.Reason, c.Type, "%s", c.Message)
		}
	}
}
