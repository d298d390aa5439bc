package budget

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// modelWrite is a create on its way through admission.
type modelWrite struct {
	Holder
	namespace *corev1.Namespace
	deadline  time.Time
	ticket    *ticket
	// unsure means that a write of a ledger failed with no telling whether it was stored.
	unsure bool
}

func (w *modelWrite) String() string {
	return fmt.Sprintf("%s %v of %s, tied to %q", w.UID, w.Key, new(w.Resources[gpu]), w.RequestUID)
}

// modelReplica takes the steps of LiveLedger.round one at a time.
type modelReplica struct {
	waiting, round []*modelWrite
	unwritten      []*v1alpha1.Budget
	failed         map[*v1alpha1.Budget]error
}

// submit draws from few names, so that attempts at one name are common.
func (m *model) submit() {
	m.writes++
	w := &modelWrite{namespace: pick(m, modelNamespaces), deadline: m.store.now.Add(34 * time.Second)}
	w.Key, w.UID = Key{Requests, w.namespace.Name, pick(m, []string{"x", "x", "y", "z"})}, types.UID(fmt.Sprint("w", m.writes))
	size := 1 + m.Int64N(3)
	if len(m.store.objects) > 0 && m.IntN(3) > 0 {
		if o := pick(m, m.store.objects); o.Resource == Requests {
			w.Key, w.namespace = o.Key, modelNamespaces[slices.Index([]string{"a", "b"}, o.Namespace)]
		}
		w.Request, w.RequestUID = w.Name, NoRequest
		if request := m.store.get(w.Key); request != nil && request.Resources != nil {
			size = min(size, request.room)
			w.RequestUID, request.room = request.UID, request.room-size
		} else if m.IntN(4) > 0 {
			return
		}
		w.Resource, w.Name = Pods, pick(m, []string{"p", "q", "r", "s"})
	}
	r := pick(m, m.replicas)
	if size > 0 && len(r.waiting) < 4 {
		w.Resources = gpus(size)
		r.write(w, m.store.covered(&w.Holder))
	}
}

func (r *modelReplica) write(w *modelWrite, covered bool) {
	write := Write{Commit: true, PendingCharge: v1alpha1.PendingCharge{
		ID: string(w.UID), Resource: w.Resource, Namespace: w.Namespace, Name: w.Name, UID: w.UID, Resources: w.Resources,
	}}
	if covered {
		write.CoverBy(&Holder{Key: Key{Name: w.Request}, UID: w.RequestUID})
	}
	w.ticket = &ticket{Write: write, namespace: w.namespace}
	r.waiting = append(r.waiting, w)
}

func (m *model) stepReplica(r *modelReplica) {
	switch {
	case r.round == nil && r.waiting == nil:
	case r.round == nil:
		var budgets []v1alpha1.Budget
		for _, b := range m.store.budgets {
			budgets = append(budgets, *b.DeepCopy())
		}
		var tickets []*ticket
		for _, w := range r.waiting {
			tickets = append(tickets, w.ticket)
		}
		r.round, r.waiting = r.waiting, nil
		r.unwritten, r.failed = decide(budgets, tickets), map[*v1alpha1.Budget]error{}
	case len(r.unwritten) > 0:
		m.writeLedger(r, r.unwritten[0])
		r.unwritten = r.unwritten[1:]
	default:
		round := r.round
		r.round = nil
		for _, w := range round {
			m.answer(r, w)
		}
	}
}

func (m *model) writeLedger(r *modelReplica, b *v1alpha1.Budget) {
	luck := m.IntN(100)
	if luck != 0 {
		if r.failed[b] = m.store.writeLedger(b, m.noCompareAndSwap); r.failed[b] != nil {
			m.note("conflict", "on %s", b.Name)
		} else {
			m.note("charge", "%v in %s", pendingIDs(b), b.Name)
		}
	}
	if luck <= 1 {
		r.failed[b] = errors.New("the connection broke")
		for _, w := range r.round {
			w.unsure = true
		}
	}
}

func (m *model) answer(r *modelReplica, w *modelWrite) {
	t := w.ticket
	if t.waitUntil = (time.Time{}); m.IntN(2) == 0 {
		t.waitUntil = time.Now().Add(time.Hour)
	}
	switch {
	case t.unfinished(r.failed):
		r.waiting = append(r.waiting, w)
	case t.err != nil || !t.Commit:
	case t.outcome.refused():
		m.note("refuse", "%s", w)
		for _, b := range m.store.budgets {
			if slices.Contains(pendingIDs(b), t.ID) && !w.unsure {
				m.fail("%s was refused, yet has a pending charge in %s", w, b.Name)
			}
		}
	case t.RequestUID != "" && !m.store.covered(&w.Holder) && !m.noSecondLook:
		// The release is not waited for, as when it fails.
		m.note("release", "%s", w)
		r.waiting = append(r.waiting, &modelWrite{ticket: &ticket{Write: t.release(), namespace: w.namespace}})
		r.write(w, false)
	default:
		m.note("admit", "%s", w)
		m.admitted = append(m.admitted, w)
	}
}
