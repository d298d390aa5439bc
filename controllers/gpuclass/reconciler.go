package gpuclass

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

// syncInterval is how often a pass checks whether all that it counts has been listed.
const syncInterval = 100 * time.Millisecond

type reconciler struct {
	client    client.Client
	events    events.EventRecorder
	inventory *inventory
	licenses  *licenses
	metrics   exporter
}

// Reconcile brings the status of every class up to date.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var classes v1alpha1.GPUClassList
	if err := r.client.List(ctx, &classes); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing GPUClasses: %w", err)
	}
	if len(classes.Items) == 0 {
		r.metrics.export(nil, nil)
		return reconcile.Result{}, nil
	}
	counts, listed := r.inventory.count(classes.Items)
	if !listed {
		// Half a list would give wrong numbers.
		return reconcile.Result{RequeueAfter: syncInterval}, nil
	}
	r.metrics.export(classes.Items, counts)
	r.licenses.beginPass()
	var errs []error
	for i, t := range counts {
		class := &classes.Items[i]
		license, err := r.licenses.condition(ctx, class.Spec.License)
		errs = append(errs, err, r.writeStatus(ctx, class, statusOf(class, t, license)))
	}
	return reconcile.Result{}, errors.Join(errs...)
}

func (r *reconciler) writeStatus(ctx context.Context, class *v1alpha1.GPUClass, status v1alpha1.GPUClassStatus) error {
	before := class.Status
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	class.Status = status
	switch err := r.client.Status().Update(ctx, class); {
	case commit.IsOutdated(err):
		// The cached class was stale, and the watch starts the next pass.
		return nil
	case err != nil:
		return fmt.Errorf("writing the status of GPUClass %s: %w", class.Name, err)
	}
	r.recordEvents(class, before.Conditions)
	return nil
}

// forSecret asks for a pass if some class names the Secret, or if that cannot be told.
func (r *reconciler) forSecret(ctx context.Context, secret client.Object) []reconcile.Request {
	var classes v1alpha1.GPUClassList
	err := r.client.List(ctx, &classes)
	if err != nil || slices.ContainsFunc(classes.Items, func(class v1alpha1.GPUClass) bool {
		return class.Spec.License != nil && class.Spec.License.SecretName == secret.GetName()
	}) {
		return []reconcile.Request{allClasses}
	}
	return nil
}

// maxNamesInMessage keeps a message within the 1,024 bytes of an Event.
const maxNamesInMessage = 5

// statusOf puts no counts in messages, so that a condition changes only when its meaning does.
func statusOf(class *v1alpha1.GPUClass, t deviceCounts, license *metav1.Condition) v1alpha1.GPUClassStatus {
	status := v1alpha1.GPUClassStatus{
		ObservedGeneration: class.Generation,
		Conditions:         slices.Clone(class.Status.Conditions),
		Total:              &t.total,
		Free:               &t.free,
		MaxFreePerNode:     &t.maxFreePerNode,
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
func ready(class *v1alpha1.GPUClass, t deviceCounts, license *metav1.Condition) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}
	switch {
	case license != nil && license.Status != metav1.ConditionTrue:
		c.Status, c.Reason, c.Message = license.Status, license.Reason, license.Message
	case t.failure != "":
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, v1alpha1.ReasonDeviceSelectorFailed, t.failure
	case t.total == 0:
		c.Reason = v1alpha1.ReasonNoDevices
		c.Message = fmt.Sprintf("no Ready, schedulable node that the class selects and tolerates has %s", class.Spec.ResourceName)
	default:
		c.Reason, c.Message = v1alpha1.ReasonCounted, "the class's devices are counted"
	}
	return c
}

func overlapping(class *v1alpha1.GPUClass, t deviceCounts) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionOverlapping}
	others := sets.List(t.sharedWith)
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
