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

	"github.com/usher-k8s/usher/api/v1alpha1"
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

func (v *view) watch(ctx context.Context, resource string) {
	kind := watched[resource].GroupVersionKind
	s := &store{view: v, resource: resource, holderOf: func(object client.Object) (budget.Holder, error) {
		return v.holderOf(ctx, resource, object)
	}}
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
	toolscache.NewReflectorWithOptions(paged.Trimmed(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list, options := request(raw)
			return list, v.client.List(ctx, list, options)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			list, options := request(raw)
			return v.client.Watch(ctx, list, options)
		},
	}, s.Transformer()), nil, s, toolscache.ReflectorOptions{Name: "budget-" + resource, TypeDescription: kind.Kind}).RunWithContext(ctx)
}

// store applies one reflector's events to the view.
type store struct {
	*view
	resource string
	holderOf func(client.Object) (budget.Holder, error)
}

// bystander takes the place, in a listing, of every pod that consumes no request.
var bystander = &corev1.Pod{}

// Transformer keeps a listing of all the cluster's pods small. It is not applied to events.
func (s *store) Transformer() toolscache.TransformFunc {
	return func(object any) (any, error) {
		if pod, ok := object.(*corev1.Pod); ok && budget.Consumed(pod.Annotations) == "" {
			return bystander, nil
		}
		return object, nil
	}
}

func (s *store) Add(object any) error { return s.Update(object) }

func (s *store) Update(object any) error {
	o := object.(client.Object)
	h, err := s.holderOf(o)
	if err != nil {
		return err
	}
	s.with(func(u *budget.Usage) {
		before := u.Get(h.Key)
		switch {
		case s.resource == budget.Namespaces:
			if old := u.Labels(h.Name); old != nil {
				s.notify(old, 0)
			}
			u.PutNamespace(h.Name, h.Version, o.GetLabels())
			s.notify(o.GetLabels(), 0)
		case s.resource == budget.Pods && h.Request == "" && before == nil:
			u.Reach(s.resource, h.Version)
		case before != nil && before.Resources != nil && h.Resources == nil:
			u.Put(h)
			s.notify(u.Labels(h.Namespace), 0)
		default:
			u.Put(h)
			s.notify(u.Labels(h.Namespace), gather)
		}
	})
	return nil
}

func (s *store) Delete(object any) error {
	h := budget.NewHolder(s.resource, object.(client.Object))
	s.with(func(u *budget.Usage) {
		if u.Reach(s.resource, h.Version); s.resource == budget.Namespaces {
			s.notify(u.Labels(h.Name), 0)
			u.KeepNamespaces(func(name string) bool { return name != h.Name })
		} else if u.Get(h.Key) != nil {
			u.Delete(h, time.Now())
			s.notify(u.Labels(h.Namespace), 0)
		}
	})
	return nil
}

func (s *store) Replace(objects []any, version string) error {
	var holders []budget.Holder
	namespaces := map[string]client.Object{}
	for _, object := range objects {
		o := object.(client.Object)
		h, err := s.holderOf(o)
		switch {
		case err != nil:
			return err
		case s.resource == budget.Namespaces:
			namespaces[h.Name] = o
		case s.resource != budget.Pods || h.Request != "":
			holders = append(holders, h)
		}
	}
	s.with(func(u *budget.Usage) {
		if s.resource == budget.Namespaces {
			u.KeepNamespaces(func(name string) bool { return namespaces[name] != nil })
			for name, o := range namespaces {
				u.PutNamespace(name, v1alpha1.ResourceVersion(o.GetResourceVersion()), o.GetLabels())
			}
		}
		if u.Replace(s.resource, holders, v1alpha1.ResourceVersion(version), time.Now()); version != "" || !s.listed[s.resource] {
			s.listed[s.resource] = true
			s.notify(nil, 0)
		}
	})
	return nil
}

// Bookmark implements cache.ReflectorBookmarkStore.
func (s *store) Bookmark(version string) error {
	s.with(func(u *budget.Usage) { u.Reach(s.resource, v1alpha1.ResourceVersion(version)) })
	return nil
}

func (*store) Resync() error { return nil }
