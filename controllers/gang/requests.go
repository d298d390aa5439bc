package gang

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// create writes the templates and then the request. A try that was cut short may have written some already.
func (r *reconciler) create(ctx context.Context, p *pass, g *group, name string, missing []need, record gang.Record) (*request, error) {
	var sets []gang.Set
	for _, n := range missing {
		set := n.set.Set
		if p.GroupKind() == gang.StatefulSet && len(n.set.Template.Spec.Volumes) > 0 {
			n.sample = cmp.Or(firstOrdinal(g.members, n.shape), n.sample)
		}
		if n.sample != nil {
			sample := &corev1.Pod{}
			if err := r.live.Get(ctx, n.sample.NamespacedName, sample); err != nil {
				return nil, fmt.Errorf("reading pod %s: %w", n.sample.Name, err)
			}
			set = set.Like(sample)
		}
		set.Count = n.count
		sets, record.Shapes = append(sets, set), append(record.Shapes, n.shape)
	}
	created, templates := gang.NewRequest(p.kind, p.workload, name, sets, record)
	for _, template := range templates {
		if err := r.createOwn(ctx, template); err != nil {
			return nil, fmt.Errorf("creating PodTemplate %s: %w", template.Name, err)
		}
	}
	if err := r.createOwn(ctx, created); err != nil {
		return nil, fmt.Errorf("creating ProvisioningRequest %s: %w", name, err)
	}
	return created, nil
}

// firstOrdinal returns the waiting pod of a StatefulSet whose claims a request is to begin with, or nil.
func firstOrdinal(members []*member, shape gang.Shape) (first *member) {
	for _, m := range waitingOf(members) {
		if m.shape == shape && (first == nil || cmp.Or(cmp.Compare(len(m.Name), len(first.Name)), cmp.Compare(m.Name, first.Name)) < 0) {
			first = m
		}
	}
	return first
}

// createOwn takes an object that exists for the one that it would have created, if it is the same workload's.
func (r *reconciler) createOwn(ctx context.Context, object client.Object) error {
	workload := object.GetLabels()[v1alpha1.LabelGangUID]
	err := r.writer.Create(ctx, object)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	object.SetLabels(nil)
	if r.live.Get(ctx, client.ObjectKeyFromObject(object), object) != nil || object.GetLabels()[v1alpha1.LabelGangUID] != workload {
		return err
	}
	return nil
}

// release deletes requests with their templates. Those go first, so that a crash leaves none unknown.
func (r *reconciler) release(ctx context.Context, s *state, requests []*request, now time.Time) error {
	for _, old := range requests {
		for _, set := range old.Spec.PodSets {
			template := &corev1.PodTemplate{}
			err := r.live.Get(ctx, client.ObjectKey{Namespace: old.Namespace, Name: set.PodTemplateRef.Name}, template)
			if err == nil && template.Labels[v1alpha1.LabelGangUID] == string(s.UID) {
				err = r.writer.Delete(ctx, template, client.Preconditions{UID: &template.UID})
			}
			if commit.IgnoreOutdated(err) != nil {
				return fmt.Errorf("deleting PodTemplate %s: %w", set.PodTemplateRef.Name, err)
			}
		}
		if err := r.writer.Delete(ctx, old.DeepCopy(), client.Preconditions{UID: &old.UID}); commit.IgnoreOutdated(err) != nil {
			return fmt.Errorf("deleting ProvisioningRequest %s: %w", old.Name, err)
		}
		delete(s.created, old.UID)
		s.deleted[old.UID] = ownWrite{at: now}
	}
	return nil
}

// requestsOf returns a workload's requests, oldest first, as the controller's own writes have left them.
func (r *reconciler) requestsOf(s *state, now time.Time) []*request {
	requests := r.requests.ByIndex(byOwner, ownerKey(s.Namespace, s.UID))
	maps.DeleteFunc(s.deleted, func(_ types.UID, w ownWrite) bool { return now.Sub(w.at) > ownWriteTimeout })
	for uid, w := range s.created {
		if now.Sub(w.at) > ownWriteTimeout || slices.ContainsFunc(requests, func(stored *request) bool { return stored.UID == uid }) {
			delete(s.created, uid)
		} else {
			requests = append(requests, w.request)
		}
	}
	requests = slices.DeleteFunc(requests, func(stored *request) bool {
		_, deleted := s.deleted[stored.UID]
		return deleted
	})
	slices.SortFunc(requests, olderFirst)
	return requests
}

func newRequestStore() *trimcache.Store[request, request] {
	return trimcache.NewStore(func(stored *request) *request {
		if stored.Labels[v1alpha1.LabelGangUID] == "" {
			return nil
		}
		trimmed := *stored
		trimmed.ManagedFields = nil
		return &trimmed
	}, trimcache.Indexes[request]{byOwner: func(stored *request) string {
		return ownerKey(stored.Namespace, types.UID(stored.Labels[v1alpha1.LabelGangUID]))
	}})
}
