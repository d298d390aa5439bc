package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// maxLastResorts is how many members that are known to fail one request may try.
	maxLastResorts = 3
	// memberWait covers the moment between a pool's becoming Ready and its gateway's hearing of that.
	memberWait = 500 * time.Millisecond

	maxSessions = 1 << 16
	sessionIdle = time.Hour
)

// next returns a member that the request has not tried, or nil. One that is known to fail comes last,
// since it may have recovered, or only the site of the health check may be down.
func (e *exchange) next(ctx context.Context) *member {
	p := e.pool.Load()
	if len(p.active) == 0 {
		select {
		case <-p.replaced:
			p = e.pool.Load()
		case <-time.After(memberWait):
		case <-ctx.Done():
		}
	}
	if len(p.active) == 0 || ctx.Err() != nil || time.Since(e.began) > retryTime {
		return nil
	}
	m := e.choose(p, func(m *member) bool { return !m.failing.Load() && !slices.Contains(e.tried, m) })
	if m == nil && e.lastResorts < maxLastResorts {
		e.lastResorts++
		m = e.choose(p, func(m *member) bool { return !slices.Contains(e.tried, m) })
	}
	if m != nil {
		e.tried = append(e.tried, m)
		m.requests.Inc()
	}
	return m
}

func (e *exchange) choose(p *pool, usable func(*member) bool) *member {
	if e.session != "" {
		return e.sessions.choose(p, hash(e.session), usable)
	}
	count := uint64(len(p.active))
	start := e.turn.Add(1)
	for skipped := range count {
		if m := p.active[(start+skipped)%count]; usable(m) {
			// Otherwise the member after a failing one would get its turns too.
			e.turn.Add(skipped)
			return m
		}
	}
	return nil
}

// sessions keeps each session on one member. Rendezvous hashing lets replicas agree without talking,
// and moves no session when another's member goes. Alone it would move some to each new member, so the
// choice is also remembered.
type sessions struct{ homes *cache.LRUExpireCache }

func newSessions() *sessions { return &sessions{cache.NewLRUExpireCache(maxSessions)} }

// choose lends a session another member while its own is not usable.
func (s *sessions) choose(p *pool, session uint64, usable func(*member) bool) *member {
	var home *member
	if remembered, known := s.homes.Get(session); known {
		exit := remembered.(uint64)
		if i := slices.IndexFunc(p.active, func(m *member) bool { return m.hash == exit }); i >= 0 {
			home = p.active[i]
		}
	}
	if home == nil {
		home = highest(p.active, session, func(*member) bool { return true })
	}
	s.homes.Add(session, home.hash, sessionIdle)
	if usable(home) {
		return home
	}
	return highest(p.active, session, usable)
}

func highest(members []*member, session uint64, usable func(*member) bool) (best *member) {
	var bestScore uint64
	for _, m := range members {
		if score := mix(m.hash ^ session); score >= bestScore && usable(m) {
			best, bestScore = m, score
		}
	}
	return best
}

// hash is the same in every process and every version.
func hash(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

// mix is the finalizer of SplitMix64, which spreads each bit of x over all the others.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
