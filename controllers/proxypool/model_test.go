package proxypool

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// model is a pool in a world of slow instances, bad templates and a budget, which follows the plan as a pass does.
type model struct {
	*testing.T
	random *rand.Rand
	rollout
	limit, created int
	// template and rotation are the spec's. A member of a template that is a multiple of three never comes up.
	template, rotation int
	instances          []*instance
}

type instance struct {
	replica
	template, rotation int
	// These are when it comes up, has drained and is gone.
	upAt, drainedAt, goneAt time.Time
}

func (m *model) later() time.Time { return m.now.Add(time.Duration(1+m.random.IntN(4)) * time.Minute) }

func (m *model) count(matches func(*instance) bool) (n int) {
	for _, i := range m.instances {
		if matches(i) {
			n++
		}
	}
	return n
}

func serves(i *instance) bool { return i.health == up && !i.draining }

func (m *model) planWith(room room) plan {
	m.room, m.members = room, nil
	for _, i := range m.instances {
		i.oldTemplate, i.rotated = i.template != m.template, i.rotation != m.rotation
		m.members = append(m.members, i.replica)
	}
	return m.plan()
}

func (m *model) tick() {
	m.now = m.now.Add(time.Minute)
	m.instances = slices.DeleteFunc(m.instances, func(i *instance) bool { return !i.deleted.IsZero() && !m.now.Before(i.goneAt) })
	for _, i := range m.instances {
		if i.deleted.IsZero() && i.template%3 != 0 && !m.now.Before(i.upAt) {
			i.health = up
		}
	}
	before, room := m.count(serves), roomFree
	wanted := m.planWith(roomFree)
	for range wanted.create {
		if len(m.instances) == m.limit {
			room = roomOnceFreed
		}
		if len(m.instances) >= m.limit {
			break
		}
		m.created++
		m.instances = append(m.instances, &instance{
			replica: replica{name: fmt.Sprint(m.created), created: m.now}, template: m.template, rotation: m.rotation, upAt: m.later(),
		})
		if wanted.surge > 0 && len(m.instances) > m.replicas+max(1, m.maxUnavailable)+m.count(func(i *instance) bool { return !i.deleted.IsZero() }) {
			m.Fatalf("%d members exist, for %+v", len(m.instances), m.rollout)
		}
	}
	p := m.planWith(room)
	m.peak = p.peak
	m.follow(p)
	m.checkAvailability(before, room, p)
}

func (m *model) follow(p plan) {
	for _, i := range m.instances {
		switch retires := slices.Contains(p.retire, i.name); {
		case retires && !i.draining:
			i.draining, i.drainedAt = true, m.later()
		case retires && !m.now.Before(i.drainedAt):
			i.draining, i.health, i.deleted, i.goneAt = false, down, m.now, m.later()
		default:
			i.draining = retires
		}
	}
}

// checkAvailability holds a plan to what it promises of the members that it takes out of service.
func (m *model) checkAvailability(before int, room room, p plan) {
	least := m.replicas
	if room != roomFree {
		least = p.peak - m.maxUnavailable
		if m.template%3 == 0 {
			least = p.peak - min(1, m.maxUnavailable)
		}
		if p.peak != 1 {
			least = max(least, min(1, m.replicas))
		}
	}
	if after := m.count(serves); after < min(before, least) {
		m.Fatalf("%d members served, and %d do after %+v for %+v", before, after, p, m.rollout)
	}
}

func (m *model) disturb() {
	switch m.random.IntN(25) {
	case 0, 1:
		m.template++
	case 2:
		m.rotation++
	case 3:
		m.replicas = m.random.IntN(8)
	case 4:
		m.limit = m.random.IntN(12)
	case 5:
		m.maxUnavailable = m.random.IntN(4)
	case 6:
		if len(m.instances) > 0 {
			i := m.instances[m.random.IntN(len(m.instances))]
			i.health, i.upAt = down, m.later()
		}
	case 7:
		m.peak = 0 // A restore drops the status.
		for _, i := range m.instances {
			i.draining = false
		}
	}
}

func TestRolloutsAreSafeAndEnd(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{T: t, random: rand.New(rand.NewPCG(seed, 0)), rollout: rollout{replicas: 5, maxUnavailable: 2, now: noon}, limit: 5 + int(seed%3), template: 1}
			m.maxAge = time.Duration(seed%4/3) * 20 * time.Minute
			for range 150 {
				m.disturb()
				m.tick()
			}
			// With a good template and room for its members, and none to spare, it must get there.
			m.template, m.maxAge, m.maxUnavailable = 3*m.template+1, 0, max(1, m.maxUnavailable)
			m.limit = max(m.replicas, min(m.limit, m.replicas+1))
			created := m.created
			for range 150 {
				m.tick()
			}
			current := m.count(func(i *instance) bool { return serves(i) && i.template == m.template })
			if current != m.replicas || len(m.instances) != m.replicas || m.created-created != m.replicas {
				t.Errorf("%d were created, and %d of %d are up to date, for %+v", m.created-created, current, len(m.instances), m.rollout)
			}
		})
	}
}
