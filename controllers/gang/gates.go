package gang

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/kube/parallel"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// podPatch is a strategic merge patch. Its UID keeps it off a new pod of the same name.
type podPatch struct {
	Metadata struct {
		UID         types.UID         `json:"uid"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		SchedulingGates []map[string]string `json:"schedulingGates,omitempty"`
	} `json:"spec"`
}

func (p *podPatch) consume(r *request) {
	p.Metadata.Annotations = map[string]string{provreqv1.ProvisioningRequestPodAnnotationKey: r.Name, provreqv1.ProvisioningClassPodAnnotationKey: v1alpha1.ReserveClass}
}

func (p *podPatch) lift(gate string) {
	p.Spec.SchedulingGates = append(p.Spec.SchedulingGates, map[string]string{"$patch": "delete", "name": gate})
}

func (r *reconciler) patch(ctx context.Context, m *member, patch podPatch, opts ...client.PatchOption) error {
	patch.Metadata.UID = m.uid
	encoded, _ := json.Marshal(patch)
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name}}
	if err := r.writer.Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, encoded), opts...); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("updating pod %s: %w", m.Name, err)
	}
	return nil
}

// start makes the waiting members consumers of their requests, which then hand their places over.
func (r *reconciler) start(ctx context.Context, p *pass, g *group, requests map[*member]*request) error {
	if len(requests) == 0 {
		return nil
	}
	patchFor := func(m *member) (patch podPatch) {
		patch.Metadata.Labels = map[string]string{v1alpha1.LabelGangUID: string(p.UID)}
		patch.consume(requests[m])
		patch.lift(v1alpha1.GateGang)
		return patch
	}
	members := slices.Collect(maps.Keys(requests))
	// A policy may refuse the update of one kind of pod, and the others must not start without it.
	var samples []*member
	for _, m := range members {
		if !slices.ContainsFunc(samples, func(other *member) bool { return other.shape == m.shape && other.owner == m.owner }) {
			samples = append(samples, m)
		}
	}
	var err error
	if len(samples) > 1 {
		err = parallel.WriteAll(samples, func(m *member) error { return r.patch(ctx, m, patchFor(m), client.DryRunAll) })
	}
	if err == nil {
		var mu sync.Mutex
		err = parallel.WriteAll(members, func(m *member) error {
			if err := r.patch(ctx, m, patchFor(m)); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			p.lifted[m.uid] = requests[m].Name
			return nil
		})
	}
	if err != nil {
		r.emitEvents(ctx, p, g, gang.ReasonRefused, fmt.Sprintf("has its places, but cannot start, and tries again: %v", err))
		return err
	}
	r.emitEvents(ctx, p, &group{name: g.name}, gang.ReasonStarted, "has a place for each of its pods, in ProvisioningRequest "+requests[members[0]].Name)
	return nil
}

// annotateWithRequest is for pods that exist under a quota before their request has places. Once they name it,
// what they use of the quota is not counted against it.
func (r *reconciler) annotateWithRequest(ctx context.Context, p *pass, gated []*member, pending *request) error {
	if p.quota == "" {
		return nil
	}
	var patch podPatch
	patch.consume(pending)
	return parallel.WriteAll(slices.DeleteFunc(slices.Clone(gated), func(m *member) bool { return m.request == pending.Name }), func(m *member) error {
		return r.patch(ctx, m, patch)
	})
}

// disband lets go the pods of a workload that is no gang, or no longer one.
func (r *reconciler) disband(ctx context.Context, p *pass, all *group) error {
	var patch podPatch
	patch.lift(v1alpha1.GateGang)
	patch.lift(v1alpha1.GateReservation)
	gated := waitingOf(all.members)
	if len(gated) == 0 {
		return nil
	}
	note := fmt.Sprintf("is disbanded, and its pods start one by one: no workload above them has the label %s, or it is left to Kueue", v1alpha1.LabelGang)
	err := parallel.WriteAll(gated, func(m *member) error { return r.patch(ctx, m, patch) })
	if err != nil {
		note += "; " + err.Error()
	}
	r.emitEvents(ctx, p, all, gang.ReasonNoGang, note)
	return err
}
