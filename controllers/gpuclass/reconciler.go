package gpuclass

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/inventory"
	"github.com/usher-k8s/usher/internal/kube/commit"
)

// syncInterval is how often a pass checks whether all that it counts has been listed.
const syncInterval = 100 * time.Millisecond

type reconciler struct {
	client    client.Client
	events    events.EventRecorder
	inventory *inventory.Inventory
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
	counts, listed := r.inventory.Count(classes.Items)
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
