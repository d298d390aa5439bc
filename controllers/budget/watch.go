package budget

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/paged"
)

type watchedKind struct {
	budget.Kind
	metadataOnly bool
}

// watched has each resource in the view: the charged kinds, the namespaces that budgets select,
// and the templates, whose writes have pending charges too.
var watched = func() map[string]watchedKind {
	all := map[string]watchedKind{
		budget.Namespaces: {budget.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Namespace")}, true},
		budget.Templates:  {budget.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("PodTemplate")}, true},
	}
	for _, kind := range budget.Kinds {
		all[kind.Resource] = watchedKind{Kind: kind}
	}
	return all
}()

// watch feeds one resource into the view until ctx ends.
func (v *view) watch(ctx context.Context, resource string) {
	kind, s := watched[resource].GroupVersionKind, v.storeFor(ctx, resource)
	if resource == budget.Pods {
		v.pods.Subscribe(s)
		return
	}
	// A cluster may get the ProvisioningRequest CRD later, and has no requests until then.
	if wait.PollUntilContextCancel(ctx, time.Second, true, func(context.Context) (bool, error) {
		_, err := v.client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		if meta.IsNoMatchError(err) {
			return false, s.Replace(nil, "")
		}
		return err == nil, nil
	}) != nil {
		return
	}
	v.with(func(*budget.Usage) { delete(v.listed, resource) })

	request := func(raw metav1.ListOptions) (client.ObjectList, *client.ListOptions) {
		var list runtime.Object = &metav1.PartialObjectMetadataList{}
		listKind := kind.GroupVersion().WithKind(kind.Kind + "List")
		if !watched[resource].metadataOnly {
			list, _ = v.client.Scheme().New(listKind)
		}
		list.GetObjectKind().SetGroupVersionKind(listKind)
		return list.(client.ObjectList), &client.ListOptions{Limit: raw.Limit, Continue: raw.Continue, Raw: &raw}
	}
	// Nothing is trimmed, but the listing is of the latest version.
	source := paged.Trimmed(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list, options := request(raw)
			return list, v.client.List(ctx, list, options)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			list, options := request(raw)
			return v.client.Watch(ctx, list, options)
		},
	}, func(object any) (any, error) { return object, nil })
	toolscache.NewReflectorWithOptions(source, nil, s, toolscache.ReflectorOptions{Name: "budget-" + resource, TypeDescription: kind.Kind}).RunWithContext(ctx)
}
