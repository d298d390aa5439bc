package budget

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// modelWrite is a write on its way through admission.
type modelWrite struct {
	Write
	deadline time.Time
	// budgets are yet to be asked, and admitting have admitted it.
	budgets, admitting []string
	ticket             *ticket
	// unsure means that a write of a ledger failed with no telling whether it was stored.
	unsure bool
}

func (w *modelWrite) String() string {
	return fmt.Sprintf("%s of %s %v after %q: %s, request %q, claims %v, gated %t", w.ID, w.UID, w.Key, w.After, show(w.Resources), w.Request, w.Claims, w.Gated)
}

// modelReplica takes the steps of LiveLedger.Admit and of its lanes one at a time.
type modelReplica struct {
	*modelView
	lanes map[string]*modelLane
}

type modelLane struct {
	waiting, round []*modelWrite
	// known is the last version that the replica read, and unwritten what a round has made of one.
	known, unwritten *v1alpha1.Budget
	err              error
}

func (m *model) newReplica() *modelReplica {
	r := &modelReplica{m.newView(), map[string]*modelLane{}}
	for _, name := range m.store.budgetNames() {
		r.lanes[name] = &modelLane{}
	}
	return r
}

// submit draws from few names, so that attempts at one name are common, and requests, claims and their
// pods come in any order.
func (m *model) submit() {
	m.writes++
	id, requests, claims := fmt.Sprint("w", m.writes), []string{"x", "x", "y"}, []string{"c", "d"}
	w := &modelWrite{deadline: m.store.now.Add(34 * time.Second), Write: Write{
		ID: id, UID: types.UID(id), Commit: true, Charge: Charge{Resources: gpus(1 + m.Int64N(3))},
		Key: Key{Pods, pick(m, []string{"a", "a", "b"}), pick(m, []string{"p", "q", "r", "s"})},
	}}
	switch kind := m.IntN(10); {
	case kind < 2:
		w.Resource, w.Name = Requests, pick(m, requests)
	case kind < 3:
		w.Resource, w.Name = Claims, pick(m, claims)
	case kind < 6:
		w.Request = pick(m, requests)
	case kind < 7:
		w.Resources, w.Claims = gpus(0), []Claim{{Name: pick(m, claims)}}
	}
	if stored := m.store.get(w.Key); w.Resource == Pods && stored != nil && stored.Resources != nil && m.IntN(3) > 0 {
		// This lifts any gate, and may resize the pod or move it to another request.
		w.UID, w.After, w.Before, w.Claims = stored.UID, stored.Version, stored.Charge, stored.Claims
	} else if w.Resource == Pods && m.IntN(5) == 0 {
		w.Gated = true
		m.admitted = append(m.admitted, w)
		return
	}
	w.budgets = pick(m, [][]string{{w.Namespace, "all"}, {"all", w.Namespace}})
	if r := pick(m, m.replicas); len(r.lanes[w.budgets[0]].waiting) < 4 {
		r.ask(w)
	}
}

func (r *modelReplica) ask(w *modelWrite) {
	w.ticket = &ticket{Write: w.Write, namespace: namespaceOf(w.Namespace, "2")}
	r.lanes[w.budgets[0]].waiting = append(r.lanes[w.budgets[0]].waiting, w)
}

func (m *model) stepBusyLane(r *modelReplica) {
	busy := slices.DeleteFunc(m.store.budgetNames(), func(name string) bool { return r.lanes[name].round == nil && r.lanes[name].waiting == nil })
	if len(busy) > 0 {
		m.stepLane(r, pick(m, busy))
	}
}

func (m *model) stepLane(r *modelReplica, name string) {
	switch lane := r.lanes[name]; {
	case lane.round == nil:
		lane.round, lane.waiting, lane.err = lane.waiting, nil, nil
		var tickets []*ticket
		for _, w := range lane.round {
			tickets = append(tickets, w.ticket)
		}
		decide := func() {
			if lane.unwritten = lane.known.DeepCopy(); !m.viewOf(r.modelView, lane.known).decide(lane.unwritten, tickets) {
				lane.unwritten = nil
			}
		}
		if lane.known != nil && m.IntN(2) == 0 {
			if decide(); lane.unwritten != nil || !slices.ContainsFunc(tickets, func(t *ticket) bool { return t.restsOnLedger }) {
				return
			}
		}
		lane.known = m.store.budget(name).DeepCopy()
		decide()
	case lane.unwritten != nil:
		m.writeLedger(lane)
	default:
		round := lane.round
		lane.round = nil
		for _, w := range round {
			m.answer(r, lane, w)
		}
	}
}

func (m *model) writeLedger(lane *modelLane) {
	b, luck := lane.unwritten, m.IntN(100)
	lane.unwritten = nil
	if luck != 0 {
		if lane.err = m.store.writeLedger(b, m.noCompareAndSwap); lane.err != nil {
			m.note("conflict", "on %s", b.Name)
		} else {
			m.note("charge", "%v in %s, at %s", pendingIDs(b), b.Name, show(b.Status.Used))
		}
	}
	if luck <= 1 {
		lane.err = errors.New("the connection broke")
		for _, w := range lane.round {
			w.unsure = true
		}
	}
}

func (m *model) answer(r *modelReplica, lane *modelLane, w *modelWrite) {
	t := w.ticket
	if t.waitUntil = (time.Time{}); m.IntN(2) == 0 {
		t.waitUntil = time.Now().Add(time.Hour)
	}
	switch {
	case t.unfinished(lane.err):
		lane.waiting = append(lane.waiting, w)
		return
	case t.namespace == nil:
		return
	case t.err != nil:
	case refused(t.objections):
		m.note("refuse", "%s", w)
		if slices.Contains(pendingIDs(m.store.budget(w.budgets[0])), t.ID) && !w.unsure {
			m.fail("%s was refused, yet has a pending charge in %s", w, w.budgets[0])
		}
	case t.coveredBy != nil && !m.stands(t.coveredBy) && !m.noSecondLook:
		m.note("uncovered", "%s", w)
		w.admitting = append(w.admitting, w.budgets[0])
	case len(w.budgets) > 1:
		w.admitting, w.budgets = append(w.admitting, w.budgets[0]), w.budgets[1:]
		r.ask(w)
		return
	default:
		m.note("admit", "%s", w)
		m.admitted = append(m.admitted, w)
		return
	}
	for _, name := range w.admitting {
		m.note("release", "%s in %s", w.ID, name)
		r.lanes[name].waiting = append(r.lanes[name].waiting, &modelWrite{ticket: &ticket{Write: Write{ID: w.ID}}})
	}
}

func (m *model) stands(request *Holder) bool {
	stored := m.store.get(request.Key)
	return stored != nil && stored.UID == request.UID && stored.Resources != nil
}
