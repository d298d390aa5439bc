package license

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/metacache"
	"github.com/usher-k8s/usher/internal/telemetry"
)

const (
	controllerName = "license"
	workers        = 4
)

// Options configures the copier.
type Options struct {
	// Namespace is Usher's own, which holds the licence Secrets.
	Namespace string
	// Disabled makes the copier delete its copies, and watch nothing else.
	Disabled bool
}

// Setup adds the copier to mgr.
func Setup(ctx context.Context, mgr manager.Manager, o Options) error {
	if o.Namespace == "" {
		return errors.New("the licence copier needs Usher's namespace")
	}
	if o.Disabled && !mayListCopies(ctx, mgr) {
		mgr.GetLogger().Info("Leaving any licence copies alone, for lack of the right to list Secrets")
		return nil
	}
	var scope cache.Options
	if o.Disabled {
		scope.DefaultFieldSelector = fields.OneTermEqualSelector("type", string(copyType))
	}
	watched, err := metacache.New(mgr, scope)
	if err != nil {
		return err
	}
	r := &reconciler{
		options: o,
		client:  mgr.GetClient(),
		watched: watched,
		live:    mgr.GetAPIReader(),
		events:  mgr.GetEventRecorder("usher.dev/" + controllerName),
	}
	b := builder.ControllerManagedBy(mgr).
		Named(controllerName).
		WatchesRawSource(source.Kind[client.Object](watched, metacache.Secret(), handler.EnqueueRequestsFromMapFunc(r.forSecret))).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
	if !o.Disabled {
		b = b.Watches(&v1alpha1.GPUClass{}, handler.EnqueueRequestsFromMapFunc(r.forClass), builder.WithPredicates(specChanged)).
			WatchesRawSource(source.Kind[client.Object](watched, metacache.Namespace(), handler.EnqueueRequestsFromMapFunc(r.forNamespace)))
	}
	return b.Complete(telemetry.Reconciler(controllerName, &corev1.Secret{}, r))
}

// mayListCopies lets an installation that never had licences do without any right to Secrets.
func mayListCopies(ctx context.Context, mgr manager.Manager) bool {
	copies := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	return !apierrors.IsForbidden(mgr.GetAPIReader().List(ctx, copies, client.MatchingFields{"type": string(copyType)}, client.Limit(1)))
}
