package license

import (
	"context"
	"errors"
	"fmt"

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
	watched, err := newCache(mgr, o)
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
		WatchesRawSource(source.Kind[client.Object](watched, metadataOf("Secret"), handler.EnqueueRequestsFromMapFunc(r.forSecret))).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, SkipNameValidation: new(true)})
	if !o.Disabled {
		b = b.Watches(&v1alpha1.GPUClass{}, handler.EnqueueRequestsFromMapFunc(r.forClass), builder.WithPredicates(specChanged)).
			WatchesRawSource(source.Kind[client.Object](watched, metadataOf("Namespace"), handler.EnqueueRequestsFromMapFunc(r.forNamespace)))
	}
	return errors.Join(b.Complete(telemetry.Reconciler(controllerName, &corev1.Secret{}, r)), mgr.Add(watched))
}

// mayListCopies lets an installation that never had licences do without any right to Secrets.
func mayListCopies(ctx context.Context, mgr manager.Manager) bool {
	copies := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	return !apierrors.IsForbidden(mgr.GetAPIReader().List(ctx, copies, client.MatchingFields{"type": string(copyType)}, client.Limit(1)))
}

// newCache holds the metadata of Secrets and namespaces. The manager's cache may be narrowed by
// label, and neither a source nor a Secret in a copy's way carries a label of Usher's.
func newCache(mgr manager.Manager, o Options) (cache.Cache, error) {
	options := cache.Options{
		HTTPClient:       mgr.GetHTTPClient(),
		Scheme:           mgr.GetScheme(),
		Mapper:           mgr.GetRESTMapper(),
		DefaultTransform: trim,
	}
	if o.Disabled {
		options.DefaultFieldSelector = fields.OneTermEqualSelector("type", string(copyType))
	}
	watched, err := cache.New(mgr.GetConfig(), options)
	if err != nil {
		return nil, fmt.Errorf("watching Secrets and namespaces: %w", err)
	}
	return watched, nil
}

// trim drops annotations above all, because kubectl apply repeats a Secret's data in one.
func trim(object any) (any, error) {
	if m, ok := object.(*metav1.PartialObjectMetadata); ok {
		kept := metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
		if isNamespace := m.Namespace == ""; isNamespace {
			kept.Labels, kept.DeletionTimestamp = m.Labels, m.DeletionTimestamp
		}
		m.ObjectMeta = kept
	}
	return object, nil
}

func metadataOf(kind string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
}
