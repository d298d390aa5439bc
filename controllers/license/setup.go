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
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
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

// specChanged drops the updates of status that each GPU pod causes.
var specChanged = predicate.Funcs{UpdateFunc: commit.SpecChanged}

// request names a class's copy in one namespace, whether or not there should be one.
func request(namespace, class string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: class}}
}

// forSecret also finds, in the first list, the copies of a class that went while Usher was down.
func (r *reconciler) forSecret(ctx context.Context, secret client.Object) []reconcile.Request {
	var requests []reconcile.Request
	if class, ok := classOf(secret.GetName()); ok {
		requests = append(requests, request(secret.GetNamespace(), class))
	}
	if r.options.Disabled || secret.GetNamespace() != r.options.Namespace {
		return requests
	}
	for _, class := range r.licensed(ctx) {
		if class.Spec.License.SecretName == secret.GetName() {
			requests = append(requests, r.forClass(ctx, class)...)
		}
	}
	return requests
}

func (r *reconciler) forClass(ctx context.Context, class client.Object) []reconcile.Request {
	namespaces := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NamespaceList"}}
	if err := r.watched.List(ctx, &namespaces); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot list namespaces for a licence", "class", class.GetName())
	}
	var requests []reconcile.Request
	for i := range namespaces.Items {
		requests = append(requests, request(namespaces.Items[i].Name, class.GetName()))
	}
	return requests
}

func (r *reconciler) forNamespace(ctx context.Context, namespace client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, class := range r.licensed(ctx) {
		requests = append(requests, request(namespace.GetName(), class.Name))
	}
	return requests
}

func (r *reconciler) licensed(ctx context.Context) []*v1alpha1.GPUClass {
	var list v1alpha1.GPUClassList
	if err := r.client.List(ctx, &list); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot list GPUClasses")
	}
	var classes []*v1alpha1.GPUClass
	for i := range list.Items {
		if list.Items[i].Spec.License != nil {
			classes = append(classes, &list.Items[i])
		}
	}
	return classes
}
