package license

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
)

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
