// Package hours measures what a budget's namespaces use over time, and keeps that in ClusterUsageRecords.
//
// A Meter knows from when to when each pod, request, proxy and Work held something, by the API's timestamps. It
// adds nothing up. A record has the time through which it is complete, and is only ever extended from
// there, by compare-and-swap. So no restart and no second leader can count a second twice.
package hours

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// maxEnded bounds the spans that have ended and wait to be recorded, as while no record can be written.
const maxEnded = 200_000

// span is a time for which one object held the same resources. Times are in Unix seconds.
type span struct {
	from int64
	// to is 0 while it lasts.
	to       int64
	workload unique.Handle[budget.Reference]
	holding  *holding
	source   source
	// request is a booking's own name, or the one that a pod consumes.
	request unique.Handle[string]
}

// source says what kind of object a span is of.
type source uint8

const (
	ofPod source = iota
	// ofPlaceholder is capacity that Usher reserves and no pod has. ofBooking is all that another provisioner
	// holds for a request, whether or not its pods have it.
	ofPlaceholder
	ofBooking
	ofProxy
	ofWork
)

// Meter has the spans that are open, and those that have ended but are not in every record yet. It is safe
// for concurrent use.
type Meter struct {
	usage budget.View
	clock clock.PassiveClock
	// placeholders is the namespace of those.
	placeholders string

	// mu is taken after the usage's lock.
	mu sync.Mutex
	// spans are by namespace. A span that a resize has ended is under a UID of its own.
	spans map[string]map[types.UID]*span
	// holdings are by the JSON of their charges.
	holdings map[string]*holding
	// since is when each watch first listed. The meter has seen everything from the latest of those.
	since     map[string]int64
	forgotten int64
}

// NewMeter takes the view that knows the cluster's classes and claims, and the placeholders' namespace.
func NewMeter(usage budget.View, c clock.PassiveClock, placeholders string) *Meter {
	return &Meter{usage: usage, clock: c, placeholders: placeholders, spans: map[string]map[types.UID]*span{}, holdings: map[string]*holding{}, since: map[string]int64{}}
}

// sighting is what an object says of itself. One that holds nothing, and never has, has no start.
type sighting struct {
	namespace string
	uid       types.UID
	source    source
	workload  budget.Reference
	request   string
	holding   *holding
	from      int64
	// over means that it holds nothing any more. to is since when, if it says so, and lastWrite stands in for that.
	over          bool
	to, lastWrite int64
}

// see takes an object's latest state. The caller holds both locks.
func (m *Meter) see(u *budget.Usage, s *sighting, now int64) {
	known := m.spans[s.namespace][s.uid]
	switch {
	case known != nil && known.to != 0:
		return
	case known != nil && s.over:
		known.to = max(min(cmp.Or(s.to, now), now), known.from)
		return
	case s.from == 0 || s.source == ofPod && u.IsExempt(s.namespace):
		return
	}
	if s.source == ofPlaceholder {
		if request := u.Get(budget.Key{Resource: budget.Requests, Namespace: s.namespace, Name: s.workload.Name}); request != nil {
			s.workload = cmp.Or(request.Workload, s.workload)
		} else if known != nil {
			s.workload = known.workload.Value()
		}
	}
	next := &span{from: s.from, holding: s.holding, workload: unique.Make(s.workload), source: s.source, request: unique.Make(s.request)}
	if s.over {
		next.to = max(min(cmp.Or(s.to, s.lastWrite, now), now), s.from)
	}
	if m.spans[s.namespace] == nil {
		m.spans[s.namespace] = map[types.UID]*span{}
	}
	if next.holding.own == nil {
		next.holding.resolve(u)
	}
	switch {
	case known == nil:
	case equality.Semantic.DeepEqual(known.holding.charge.Resources, s.holding.charge.Resources) && equality.Semantic.DeepEqual(known.holding.charge.Placed, s.holding.charge.Placed):
		if next.from = known.from; equality.Semantic.DeepEqual(known.holding.charge.Claims, s.holding.charge.Claims) {
			next.holding = known.holding
		}
	default:
		next.from = max(now, known.from)
		if known.to = next.from; known.to > known.from {
			m.spans[s.namespace][s.uid+types.UID("@"+strconv.FormatInt(known.from, 10))] = known
		}
	}
	m.spans[s.namespace][s.uid] = next
}

// apply runs a change under both locks.
func (m *Meter) apply(change func(u *budget.Usage, now int64)) {
	m.usage.With(func(u *budget.Usage) {
		m.mu.Lock()
		defer m.mu.Unlock()
		change(u, m.clock.Now().Unix())
	})
}

// replace takes a listing of some sources. What it lacks was deleted at a time that is not known, and ends now.
func (m *Meter) replace(watch string, listing []any, sources ...source) {
	listed := make(map[types.UID]bool, len(listing))
	// The webhooks may share the usage's lock, so it is let go now and then.
	for part := range slices.Chunk(listing, 1000) {
		m.apply(func(u *budget.Usage, now int64) {
			for _, item := range part {
				s := item.(*sighting)
				listed[s.uid] = true
				m.see(u, s, now)
			}
		})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock.Now().Unix()
	for _, spans := range m.spans {
		for uid, s := range spans {
			if s.to == 0 && !listed[uid] && slices.Contains(sources, s.source) {
				s.to = max(now, s.from)
			}
		}
	}
	m.since[watch] = cmp.Or(m.since[watch], now)
}

// knownSince is the time from which the meter has seen everything. It is 0 until each watch has listed.
func (m *Meter) knownSince() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.since) < watches {
		return 0
	}
	return max(slices.Max(slices.Collect(maps.Values(m.since))), m.forgotten)
}

// tidy drops the spans that ended by a time through which every record is complete, and gives the rest
// the classes that their devices have now.
func (m *Meter) tidy(recorded int64) {
	m.mu.Lock()
	var ends []int64
	for _, spans := range m.spans {
		for _, s := range spans {
			if s.to > recorded {
				ends = append(ends, s.to)
			}
		}
	}
	if len(ends) > maxEnded {
		slices.Sort(ends)
		recorded = ends[len(ends)-maxEnded]
		m.forgotten = recorded
	}
	inUse := map[*holding]bool{}
	for namespace, spans := range m.spans {
		maps.DeleteFunc(spans, func(_ types.UID, s *span) bool { return s.to != 0 && s.to <= recorded })
		for _, s := range spans {
			inUse[s.holding] = inUse[s.holding] || s.to == 0 || !s.holding.settled
		}
		if len(spans) == 0 {
			delete(m.spans, namespace)
		}
	}
	maps.DeleteFunc(m.holdings, func(_ string, h *holding) bool { return !inUse[h] })
	m.mu.Unlock()

	maps.DeleteFunc(inUse, func(h *holding, current bool) bool { return !current || !h.charge.HasDevices() })
	for part := range slices.Chunk(slices.Collect(maps.Keys(inUse)), 1000) {
		m.apply(func(u *budget.Usage, _ int64) {
			for _, h := range part {
				h.resolve(u)
			}
		})
	}
}
