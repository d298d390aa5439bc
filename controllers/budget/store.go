package budget

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// store applies one resource's listings and events to the view. It is a reflector's store, or the
// subscriber to the pod cache.
type store struct {
	*view
	resource string
	holderOf func(client.Object) (budget.Holder, error)
}

func (v *view) storeFor(ctx context.Context, resource string) *store {
	return &store{view: v, resource: resource, holderOf: func(object client.Object) (budget.Holder, error) {
		return v.holderOf(ctx, resource, object)
	}}
}

// isUnchargedPod reports whether h is a pod that the view can do without, as most are.
func isUnchargedPod(h *budget.Holder) bool {
	return h.Resource == budget.Pods && h.Request == "" && h.Resources == nil
}

// Trim implements trimcache.Subscriber.
func (s *store) Trim(pod *corev1.Pod) any {
	switch h, err := s.holderOf(pod); {
	case err != nil:
		return pod // Replace meets the error again, and fails the listing.
	case !isUnchargedPod(&h):
		return h
	}
	return nil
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
		case before == nil && isUnchargedPod(&h):
			u.Reach(s.resource, h.Version)
		case before != nil && before.Resources != nil && h.Resources == nil:
			u.Put(h)
			s.notify(u.Labels(h.Namespace), 0)
		default:
			u.Put(h)
			s.notify(u.Labels(h.Namespace), batchPeriod)
		}
	})
	return nil
}

func (s *store) Delete(object any) error {
	h := budget.NewHolder(s.resource, object.(client.Object))
	s.with(func(u *budget.Usage) {
		u.Reach(s.resource, h.Version)
		if s.resource == budget.Namespaces {
			s.notify(u.Labels(h.Name), 0)
			u.KeepNamespaces(func(name string) bool { return name != h.Name })
		} else if u.Get(h.Key) != nil {
			u.Delete(h, s.clock.Now())
			s.notify(u.Labels(h.Namespace), 0)
		}
	})
	return nil
}

// Replace takes whole objects, or the holders that Trim made of them. The version is empty for a
// kind that the cluster does not serve.
func (s *store) Replace(objects []any, version string) error {
	var holders []budget.Holder
	namespaces := map[string]client.Object{}
	for _, object := range objects {
		if h, trimmed := object.(budget.Holder); trimmed {
			holders = append(holders, h)
			continue
		}
		switch h, err := s.holderOf(object.(client.Object)); {
		case err != nil:
			return err
		case s.resource == budget.Namespaces:
			namespaces[h.Name] = object.(client.Object)
		default:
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
		u.Replace(s.resource, holders, v1alpha1.ResourceVersion(version), s.clock.Now())
		if version != "" || !s.listed[s.resource] {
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
