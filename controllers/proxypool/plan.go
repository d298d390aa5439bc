package proxypool

import (
	"cmp"
	"slices"
	"time"
)

const (
	// startupTime is how long a member may take to become ready. Until then its age does not count against
	// it, or a short maxAge would delete every server while it installs Squid.
	startupTime = 15 * time.Minute
	// deletionTime is how long a member that is being deleted holds up the next one. It may never go.
	deletionTime = 5 * time.Minute
)

// health is what a member's Ready condition says, from worst to best.
type health int

const (
	down health = iota
	// unknown is that of a member whose provider cannot be asked, and which probably still serves.
	unknown
	up
)

// replica is a Managed member as the plan sees it.
type replica struct {
	name    string
	created time.Time
	health  health
	// oldTemplate means that it was made from another template, and rotated that `usher rotate` has named it.
	oldTemplate, rotated bool
	draining             bool
	// deleted is when its deletion began, or zero.
	deleted time.Time
}

// room is what is known of the room for one more member.
type room int

const (
	// roomFree is also for a pool whose members are refused for any other reason than room.
	roomFree room = iota
	// roomFull means that a budget or a quota is full, and that removing a member may help.
	roomFull
	// roomOnceFreed means that removing a member is sure to make room for one.
	roomOnceFreed
)

// rollout is all that a plan for the Managed members is made from.
type rollout struct {
	replicas, maxUnavailable int
	// maxAge is zero if there is none.
	maxAge  time.Duration
	members []replica
	room    room
	// peak is that of the last plan.
	peak int
	now  time.Time
}

// plan is the next step towards a pool's spec.
type plan struct {
	// create is how many members to add, and surge how many of those go beyond replicas.
	create, surge int
	// retire names every member that is to leave. One that is draining and no longer among them serves again.
	retire []string
	// stale names the members that are due to be replaced, whether or not their turn has come.
	stale []string
	// peak is the most members that the pool has had since some became stale, up to replicas.
	peak int
	// nextExpiry is when a member next becomes stale by its age, or zero.
	nextExpiry time.Time
}

// plan starts anew from what exists, so it needs no record of steps and is right after any crash.
func (r rollout) plan() (p plan) {
	var fresh, stale []replica
	deleting := 0
	for _, m := range r.members {
		expiry := r.expiryOf(m)
		switch {
		case !m.deleted.IsZero():
			if r.now.Sub(m.deleted) < deletionTime {
				deleting++
			}
		case m.oldTemplate || m.rotated || !expiry.IsZero() && !r.now.Before(expiry):
			stale, p.stale = append(stale, m), append(p.stale, m.name)
		default:
			fresh = append(fresh, m)
			p.nextExpiry = earliest(p.nextExpiry, expiry)
		}
	}
	present := len(fresh) + len(stale)
	if len(stale) > 0 {
		p.peak = min(r.replicas, max(r.peak, present+deleting))
	}
	missing := max(0, r.replicas-present)
	p.create = max(missing, min(r.replicas-len(fresh), r.replicas+max(1, r.maxUnavailable)-present-deleting))
	p.surge = p.create - missing

	slices.SortFunc(fresh, compareWorth)
	slices.SortFunc(stale, compareWorth)
	kept := min(len(fresh), r.replicas)
	needed := r.staleNeeded(fresh[:kept], p.peak)
	for i, m := range stale {
		if i >= needed || m.health == down {
			p.retire = append(p.retire, m.name)
		}
	}
	for _, m := range fresh[kept:] {
		p.retire = append(p.retire, m.name)
	}
	return p
}

func (r rollout) expiryOf(m replica) time.Time {
	switch {
	case r.maxAge == 0:
		return time.Time{}
	case m.health == down:
		return m.created.Add(max(r.maxAge, startupTime))
	}
	return m.created.Add(r.maxAge)
}

// staleNeeded is how many stale members must go on serving beside the fresh ones.
func (r rollout) staleNeeded(fresh []replica, peak int) int {
	ready, broken := 0, 0
	for _, m := range fresh {
		if m.health == up {
			ready++
		} else if r.now.Sub(m.created) >= startupTime {
			broken++
		}
	}
	works := slices.ContainsFunc(r.members, func(m replica) bool { return m.health == up && !m.oldTemplate && m.deleted.IsZero() })
	available := r.replicas
	switch {
	case r.room != roomFree && works:
		available = peak - r.maxUnavailable
	case r.room != roomFree:
		// A template that has yet to give a ready member costs one old member, and no more.
		available = peak - min(1, r.maxUnavailable)
	case works:
		// A member that stays down must not hold up the rest for ever.
		available -= min(broken, r.maxUnavailable)
	}
	if unavoidable := peak == 1 && r.room == roomOnceFreed; !unavoidable {
		available = max(available, min(1, r.replicas))
	}
	return max(0, available-ready)
}

// compareWorth puts first the members that are best kept. Those that drain already are the first to go among their like.
func compareWorth(a, b replica) int {
	last := func(is bool) int {
		if is {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(b.health, a.health), last(a.draining)-last(b.draining), last(a.oldTemplate || a.rotated)-last(b.oldTemplate || b.rotated),
		b.created.Compare(a.created), cmp.Compare(a.name, b.name))
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
