package certs

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	admissionregistrationv1 "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// clients are the two that this package needs. A whole clientset would add 9 MB to every process.
type clients struct {
	core      corev1client.CoreV1Interface
	admission rest.Interface
}

func newClients(config *rest.Config, httpClient *http.Client) (clients, error) {
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return clients{}, err
	}
	admission, err := admissionregistrationv1.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return clients{}, err
	}
	return clients{core, admission.RESTClient()}, nil
}

// namedWatch follows one object by name, which RBAC can allow through resourceNames.
type namedWatch struct {
	api      rest.Interface
	resource string
	kind     runtime.Object
	key      types.NamespacedName
}

func secretWatch(api clients, key types.NamespacedName) namedWatch {
	return namedWatch{api: api.core.RESTClient(), resource: "secrets", kind: &corev1.Secret{}, key: key}
}

// run calls changed with each version of the object, and with nil when it is
// deleted, until the context ends.
func (w namedWatch) run(ctx context.Context, changed func(object any)) {
	byName := fields.OneTermEqualSelector("metadata.name", w.key.Name)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(w.api, w.resource, w.key.Namespace, byName),
		ObjectType:    w.kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    changed,
			UpdateFunc: func(_, object any) { changed(object) },
			DeleteFunc: func(any) { changed(nil) },
		},
	})
	informer.RunWithContext(ctx)
}
