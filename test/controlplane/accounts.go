package controlplane

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// keepDefaultAccounts gives each namespace its default service account, without which the API server
// admits no pod. It spares most suites a controller manager.
func keepDefaultAccounts(c client.WithWatch) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	// A new watch starts with every namespace, so it also makes up for a create that failed.
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		namespaces, err := c.Watch(ctx, &corev1.NamespaceList{})
		if err != nil {
			return
		}
		defer namespaces.Stop()
		for event := range namespaces.ResultChan() {
			namespace, ok := event.Object.(*corev1.Namespace)
			if !ok || namespace.DeletionTimestamp != nil {
				continue
			}
			account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "default"}}
			if err := c.Create(ctx, account); apierrors.IsInternalError(err) {
				return
			}
		}
	}, 100*time.Millisecond)
	return stop
}
