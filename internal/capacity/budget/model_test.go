package budget

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// The model runs the real decide, Settle and Expiry against a simulated API server, one atomic
// step at a time in a seeded order. It knows the true usage by arithmetic of its own.

const (
	modelSeeds = 100
	modelSteps = 800
)

// sabotage makes the model's replicas or controllers leave out a safeguard.
type sabotage struct {
	noCompareAndSwap, noBehind, earlyExpiry, noLiveRead, noSecondLook, noExpiry bool
}

type model struct {
	*rand.Rand
	sabotage
	store       *modelStore
	replicas    []*modelReplica
	controllers []*modelController
	// admitted are the writes that Usher has allowed, and that have yet to land or fail.
	admitted []*modelWrite

	writes, checked int
	counts          map[string]int
	history         []string
	failure         error
}

func newModel(seed uint64, s sabotage) *model {
	m := &model{Rand: rand.New(rand.NewPCG(seed, 0)), sabotage: s, store: newModelStore(), counts: map[string]int{}}
	for range 3 {
		m.replicas = append(m.replicas, m.newReplica())
	}
	for range 2 {
		m.controllers = append(m.controllers, m.newController())
	}
	return m
}

func (m *model) note(what, format string, args ...any) {
	m.counts[what]++
	m.history = append(m.history, what+" "+fmt.Sprintf(format, args...))
}

func (m *model) fail(format string, args ...any) {
	if m.failure == nil {
		m.failure = fmt.Errorf("%s, after:\n%s", fmt.Sprintf(format, args...), strings.Join(m.history[max(0, len(m.history)-60):], "\n"))
	}
}

func pick[T any](m *model, from []T) T { return from[m.IntN(len(from))] }

func (m *model) anyView() *modelView {
	if m.IntN(3) == 0 {
		return pick(m, m.controllers).modelView
	}
	return pick(m, m.replicas).modelView
}

func (m *model) run() error {
	steps := []struct {
		weight int
		do     func()
	}{
		{8, m.submit},
		{70, func() { m.stepBusyLane(pick(m, m.replicas)) }},
		{10, m.land},
		{1, m.failWrite},
		{3, m.end},
		{30, func() { m.deliver(m.anyView(), pick(m, modelResources), 1+m.IntN(3)) }},
		{15, func() { m.stepController(pick(m, m.controllers), pick(m, m.store.budgetNames())) }},
		{1, func() { m.store.now = m.store.now.Add(time.Duration(m.IntN(50)) * time.Second) }},
		{2, func() { m.settleAll(pick(m, m.controllers), pick(m, modelResources)) }},
		{1, m.crash},
	}
	// Each seed starves some steps and favours others, since even odds seldom make a long delay.
	var urn []func()
	for _, step := range steps {
		for range step.weight * pick(m, []int{1, 4, 4, 12}) {
			urn = append(urn, step.do)
		}
	}
	for i := 0; i < modelSteps && m.failure == nil; i++ {
		pick(m, urn)()
		m.check()
	}
	if m.failure == nil {
		m.comeToRest()
	}
	return m.failure
}

// check wants more than the limit kept: a ledger that holds too little is a fault even if no
// write happens to take the room.
func (m *model) check() {
	if m.checked == m.store.version {
		return
	}
	m.checked = m.store.version
	view := pick(m, m.replicas).usage
	for _, b := range m.store.budgets {
		j, _ := view.judgeFor(b.DeepCopy())
		if used, held, limit := m.store.usage(b), j.held[gpu], b.Spec.Limits[gpu]; used > min(held.Value(), limit.Value()) {
			m.fail("budget %s is at %d of %s, and a replica takes it to hold %s", b.Name, used, &limit, &held)
		}
	}
}

func (m *model) crash() {
	switch i := m.IntN(len(m.controllers)); m.IntN(3) {
	case 0:
		m.note("crash", "of a replica")
		*pick(m, m.replicas) = *m.newReplica()
	case 1:
		m.note("restart", "of controller %d", i)
		m.controllers[i] = m.newController()
	default:
		resource := pick(m, modelResources)
		m.note("relist", "of %s", resource)
		m.list(m.anyView(), resource)
	}
}

// comeToRest checks that every share comes back once all is quiet.
func (m *model) comeToRest() {
	for range 2 {
		m.settleAll(m.controllers[0], modelResources...)
		m.store.now = m.store.now.Add(LandingTime)
	}
	for _, b := range m.store.budgets {
		if used := b.Status.Used[gpu]; len(b.Status.PendingCharges) > 0 || used.Value() != m.store.usage(b) {
			m.fail("at rest, budget %s has %d pending charges and %s used, where %d is stored", b.Name, len(b.Status.PendingCharges), &used, m.store.usage(b))
		}
	}
}

func TestModelKeepsEveryLimit(t *testing.T) {
	t.Parallel()
	counts := map[string]int{}
	for seed := range uint64(modelSeeds) {
		m := newModel(seed, sabotage{})
		if err := m.run(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for what, n := range m.counts {
			counts[what] += n
		}
	}
	t.Log(counts)
	for _, what := range []string{"admit", "refuse", "conflict", "land", "update", "name-conflict", "fail", "delete", "settle", "behind", "expire", "release", "crash", "restart", "relist"} {
		if counts[what] < 20 {
			t.Errorf("the model made the step %q only %d times", what, counts[what])
		}
	}
}

func TestModelNoticesAMissingSafeguard(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		sabotage
		want string
	}{
		"writes without compare-and-swap":       {sabotage{noCompareAndSwap: true}, " is at "},
		"a stale view settles":                  {sabotage{noBehind: true}, " is at "},
		"expiry while the write can still land": {sabotage{earlyExpiry: true}, " is at "},
		"expiry without a live read":            {sabotage{noLiveRead: true}, " is at "},
		"nothing expires":                       {sabotage{noExpiry: true}, "at rest"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(modelSeeds) {
				if err := newModel(seed, test.sabotage).run(); err != nil && strings.Contains(err.Error(), test.want) {
					t.Logf("seed %d: %s", seed, strings.Split(err.Error(), ", after:")[0])
					return
				}
			}
			t.Error("no seed fails")
		})
	}
}

// Random steps seldom come to this. A replica that starts after a request's deletion never hears of it,
// and so cannot make the others wait for it.
func TestModelOfAReplicaThatMissesTheDeletionOfARequest(t *testing.T) {
	for _, s := range []sabotage{{}, {noSecondLook: true}} {
		m := newModel(0, s)
		admit := func(r *modelReplica, h Holder) {
			for _, resource := range []string{Pods, h.Resource} {
				m.deliver(r.modelView, resource, len(m.store.events[resource]))
			}
			r.ask(&modelWrite{Write: writeOf(h), budgets: []string{"a", "all"}, deadline: m.store.now})
			for range 100 {
				m.stepBusyLane(r)
			}
			m.land()
			m.check()
		}
		stale := m.replicas[0]
		admit(stale, requestOf("job", 5))
		m.deliver(stale.modelView, Requests, 1)
		m.settleAll(m.controllers[0], Requests)
		m.store.publish(m.store.objects[0], true)
		m.store.objects = nil

		admit(m.newReplica(), podOf("next", 5))
		admit(stale, podOf("worker", 5, consumesJob))
		if (m.failure != nil) != s.noSecondLook || m.counts["land"] < 2 {
			t.Errorf("with %+v, after the steps %v: %v", s, m.counts, m.failure)
		}
	}
}

// FuzzModel tries further seeds.
func FuzzModel(f *testing.F) {
	f.Add(uint64(modelSeeds))
	f.Fuzz(func(t *testing.T, seed uint64) {
		if err := newModel(seed, sabotage{}).run(); err != nil {
			t.Fatal(err)
		}
	})
}
