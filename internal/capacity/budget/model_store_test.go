package budget

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

var (
	modelResources  = []string{Requests, Pods}
	modelNamespaces = []*corev1.Namespace{namespaceOf("a", "1"), namespaceOf("b", "2")}
)

// modelStore is the API server.
type modelStore struct {
	now     time.Time
	version int
	budgets []*v1alpha1.Budget
	objects []*modelObject
	events  map[string][]modelEvent
}

type modelObject struct {
	Holder
	// room is what a request's tenant has yet to ask for in pods. Pods that outgrow their request
	// can pass a limit when it is deleted, which is no admission's doing.
	room int64
}

type modelEvent struct {
	Holder
	deleted bool
}

// newModelStore has a budget for each namespace, and one that they share.
func newModelStore() *modelStore {
	s := &modelStore{version: 10, events: map[string][]modelEvent{}}
	s.budgets = []*v1alpha1.Budget{budgetOf("a", 5), budgetOf("all", 7), budgetOf("b", 4)}
	for _, b := range s.budgets {
		if b.ResourceVersion = s.next(); b.Name != "all" {
			b.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": b.Name}}
		}
	}
	return s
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

func (s *modelStore) get(key Key) *modelObject {
	if i := slices.IndexFunc(s.objects, func(o *modelObject) bool { return o.Key == key }); i >= 0 {
		return s.objects[i]
	}
	return nil
}

func (s *modelStore) publish(o *modelObject, deleted bool) {
	o.Version = v1alpha1.ResourceVersion(s.next())
	s.events[o.Resource] = append(s.events[o.Resource], modelEvent{o.Holder, deleted})
}

// covered reports whether the very request that a pod is tied to is stored, and counts.
func (s *modelStore) covered(pod *Holder) bool {
	request := s.get(Key{Requests, pod.Namespace, pod.Request})
	return request != nil && request.UID == pod.RequestUID && request.Resources != nil
}

func (s *modelStore) usage(b *v1alpha1.Budget) (used int64) {
	for _, o := range s.objects {
		if (b.Name == "all" || b.Name == o.Namespace) && !s.covered(&o.Holder) {
			used += new(o.Resources[gpu]).Value()
		}
	}
	return used
}

// land has the API server store an admitted write, if it still can.
func (m *model) land() {
	w := m.takeAdmitted()
	switch {
	case w == nil || m.store.now.After(w.deadline):
	case m.store.get(w.Key) != nil:
		m.note("name-conflict", "%s", w)
	default:
		m.note("land", "%s", w)
		o := &modelObject{Holder: w.Holder, room: new(w.Resources[gpu]).Value()}
		m.store.objects = append(m.store.objects, o)
		m.store.publish(o, false)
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
	o, deleted := m.store.objects[i], m.IntN(4) > 0
	if deleted {
		m.note("delete", "%s", o.UID)
		m.store.objects = slices.Delete(m.store.objects, i, i+1)
	} else {
		m.note("finish", "%s", o.UID)
		o.Resources = nil
	}
	m.store.publish(o, deleted)
}
