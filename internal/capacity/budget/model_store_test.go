package budget

import (
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

var modelResources = []string{Requests, Pods, Claims}

// modelStore is the API server.
type modelStore struct {
	now     time.Time
	version int
	budgets []*v1alpha1.Budget
	objects []*Holder
	events  map[string][]modelEvent
}

type modelEvent struct {
	Holder
	deleted bool
}

// newModelStore has a budget for each namespace, and one that they share.
func newModelStore() *modelStore {
	return &modelStore{version: 10, events: map[string][]modelEvent{}, budgets: []*v1alpha1.Budget{ofTeam("a", 5), budgetOf("all", 7), ofTeam("b", 4)}}
}

func (s *modelStore) next() string {
	s.version++
	return strconv.Itoa(s.version)
}

func (s *modelStore) budgetNames() (names []string) {
	for _, b := range s.budgets {
		names = append(names, b.Name)
	}
	return names
}

func (s *modelStore) budget(name string) *v1alpha1.Budget {
	return s.budgets[slices.Index(s.budgetNames(), name)]
}

func (s *modelStore) writeLedger(b *v1alpha1.Budget, force bool) error {
	stored := s.budget(b.Name)
	if stored.ResourceVersion != b.ResourceVersion && !force {
		return apierrors.NewConflict(schema.GroupResource{}, b.Name, nil)
	}
	stored.Status, stored.ResourceVersion = *b.Status.DeepCopy(), s.next()
	return nil
}

func (s *modelStore) get(key Key) *Holder {
	if i := slices.IndexFunc(s.objects, func(o *Holder) bool { return o.Key == key }); i >= 0 {
		return s.objects[i]
	}
	return nil
}

func (s *modelStore) publish(o *Holder, deleted bool) {
	o.Version = v1alpha1.ResourceVersion(s.next())
	s.events[o.Resource] = append(s.events[o.Resource], modelEvent{*o, deleted})
}

func gpusOf(o *Holder) int64 {
	if o == nil || o.Gated {
		return 0
	}
	return new(o.Resources[gpu]).Value()
}

// usage is worked out from the definition, with none of the package's own arithmetic.
func (s *modelStore) usage(b *v1alpha1.Budget) (used int64) {
	consumed, claimed := map[Key]int64{}, map[Key]bool{}
	for _, o := range s.objects {
		if b.Name != "all" && b.Name != o.Namespace || o.Resource == Claims || o.Resources == nil || o.Gated {
			continue
		}
		switch {
		case o.Resource == Requests:
			consumed[o.Key] += 0
		case o.Request != "":
			consumed[Key{Requests, o.Namespace, o.Request}] += gpusOf(o)
		default:
			used += gpusOf(o)
		}
		for _, claim := range o.Claims {
			claimed[claim.Key(o.Namespace)] = true
		}
	}
	for request, pods := range consumed {
		used += max(pods, gpusOf(s.get(request)))
	}
	for claim := range claimed {
		used += gpusOf(s.get(claim))
	}
	return used
}

// land has the API server store an admitted write, if it still can.
func (m *model) land() {
	w := m.takeAdmitted()
	if w == nil || m.store.now.After(w.deadline) {
		return
	}
	switch stored := m.store.get(w.Key); {
	case w.After == "" && stored == nil:
		m.note("land", "%s", w)
		o := &Holder{Key: w.Key, UID: w.UID, Charge: w.Charge}
		m.store.objects = append(m.store.objects, o)
		m.store.publish(o, false)
	case stored != nil && stored.Version == w.After:
		m.note("update", "%s", w)
		stored.Charge = w.Charge
		m.store.publish(stored, false)
	default:
		m.note("name-conflict", "%s", w)
	}
}

func (m *model) failWrite() {
	if w := m.takeAdmitted(); w != nil {
		m.note("fail", "%s", w)
	}
}

func (m *model) takeAdmitted() *modelWrite {
	if len(m.admitted) == 0 {
		return nil
	}
	i := m.IntN(len(m.admitted))
	w := m.admitted[i]
	m.admitted = slices.Delete(m.admitted, i, i+1)
	return w
}

// end deletes an object, or has it stop counting.
func (m *model) end() {
	if len(m.store.objects) == 0 {
		return
	}
	i := m.IntN(len(m.store.objects))
	o := m.store.objects[i]
	deleted := m.IntN(4) > 0 || o.Resource == Claims
	if deleted {
		m.note("delete", "%s", o.UID)
		m.store.objects = slices.Delete(m.store.objects, i, i+1)
	} else {
		m.note("finish", "%s", o.UID)
		o.Charge = Charge{}
	}
	m.store.publish(o, deleted)
}
