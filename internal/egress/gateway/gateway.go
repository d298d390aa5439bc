package gateway

import (
	"crypto/x509"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/usher-k8s/usher/internal/egress/proxy/forward"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// removalDrain is how long the tunnels of a member last once it leaves the configuration undrained.
const removalDrain = 30 * time.Second

// gateway is the handler of a pool's clients.
type gateway struct {
	log      logr.Logger
	metrics  *metrics
	sessions *sessions
	// patience is how long a plain request waits for an answer before its member is probed.
	patience time.Duration
	// network and roots are set by tests.
	network guard.Network
	roots   *x509.CertPool

	// pool is nil until the first configuration arrives.
	pool     atomic.Pointer[pool]
	turn     atomic.Uint64
	stopping atomic.Bool
}

// pool is one configuration, made ready for use. It never changes.
type pool struct {
	config Config
	rules  forward.Rules
	// members has all by name, and active those that take new requests.
	members map[string]*member
	active  []*member
	// replaced is closed when the next configuration arrives.
	replaced chan struct{}
}

func newGateway(log logr.Logger) *gateway {
	return &gateway{log: log, metrics: newMetrics(), sessions: newSessions(), patience: 5 * time.Second}
}

// apply puts a configuration in force. A member that is the same as before keeps its connections
// and its health. Only one goroutine may call it.
func (g *gateway) apply(c Config) {
	last := g.pool.Load()
	if last == nil {
		last = &pool{replaced: make(chan struct{})}
	}
	next := &pool{config: c, members: make(map[string]*member, len(c.Members)), replaced: make(chan struct{}), rules: forward.Rules{
		Credentials: forward.Digest(c.Username, c.Password), Sessions: true, Sources: c.AllowedSources, Destinations: c.AllowedDestinations,
	}}
	sameRanges := slices.Equal(last.config.VendorRanges, c.VendorRanges)
	for _, wanted := range c.Members {
		m := last.members[wanted.Name]
		if m == nil || m.url != wanted.URL || m.hash != wanted.exitHash() || m.vendor != wanted.Vendor || m.vendor && !sameRanges {
			var err error
			if m, err = g.newMember(wanted, &c); err != nil {
				g.log.Error(err, "Leaving out a member", "member", wanted.Name)
				continue
			}
		}
		next.members[m.name] = m
		m.passedProbe.Store(wanted.PassedProbe)
		m.drainUntil(wanted.DrainUntil)
		if wanted.DrainUntil.IsZero() {
			next.active = append(next.active, m)
		}
	}
	g.pool.Store(next)
	close(last.replaced)
	for name, m := range last.members {
		if next.members[name] != m {
			m.remove(time.Now().Add(removalDrain))
		}
		if next.members[name] == nil {
			g.metrics.forget(name)
		}
	}
	g.log.Info("Following a new configuration", "members", len(next.active), "draining", len(next.members)-len(next.active))
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p := g.pool.Load()
	if p == nil {
		http.Error(w, "this gateway has not read its configuration yet", http.StatusServiceUnavailable)
		return
	}
	session, admitted := p.rules.Admit(w, r)
	if !admitted {
		g.metrics.refused.WithLabelValues("denied").Inc()
		return
	}
	client := clientOf(r)
	client.trust()
	e := &exchange{gateway: g, session: session, began: time.Now()}
	if r.Method != http.MethodConnect {
		if g.stopping.Load() {
			w.Header().Set("Connection", "close")
		}
		forward.Relay(w, r, e, g.reportFailure)
	} else if server, err := e.connect(r.Context(), r.URL.Host); err != nil {
		g.reportFailure(w, r, err)
	} else {
		client.closeWith(server)
		forward.Tunnel(w, server)
	}
}
