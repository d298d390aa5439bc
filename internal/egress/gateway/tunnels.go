package gateway

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

const (
	// shortestPause is the least silence that counts as a pause between two requests.
	shortestPause = 2 * time.Millisecond
	// settledTurns is how often a client has spoken by the time it is surely past a TLS handshake. Before that,
	// a pause is not one between requests.
	settledTurns = 3
	// drainMargin allows for the clock of whoever deletes the member.
	drainMargin = 250 * time.Millisecond
	// drainOverrun is how long after the end of a drain a tunnel that never pauses is cut.
	drainOverrun = 5 * time.Second
)

// started gives tunnels a monotonic time that fits an atomic number.
var started = time.Now()

// tunnels are those that are open through one member.
//
// A client that keeps a tunnel alive goes on sending requests through it, and the gateway cannot see
// them. If the member just vanished, one would be cut. So a drain closes each tunnel in a pause after
// an answer, as a server closes an idle connection. A pause may also be a slow answer, so it must be long
// at first, and ever shorter as the end comes near.
type tunnels struct {
	mu       sync.Mutex
	open     map[*tunnel]struct{}
	end      time.Time
	draining bool
}

func (s *tunnels) add(conn net.Conn) net.Conn {
	t := &tunnel{Conn: conn, set: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[*tunnel]struct{}{}
	}
	s.open[t] = struct{}{}
	s.startDrain()
	return t
}

func (s *tunnels) deadline() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end
}

// closeBy starts a drain, moves its end or, with the zero time, calls it off.
func (s *tunnels) closeBy(end time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end = end
	s.startDrain()
}

func (s *tunnels) startDrain() {
	if s.draining || s.end.IsZero() {
		return
	}
	s.draining = true
	go func() {
		for {
			due, wait := s.due()
			if wait == 0 {
				return
			}
			for _, t := range due {
				_ = t.Close()
			}
			time.Sleep(wait)
		}
	}()
}

// due returns the tunnels to close now, and the time until the next look, which is zero once the drain is over.
func (s *tunnels) due() (due []*tunnel, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.end.IsZero() || len(s.open) == 0 {
		s.draining = false
		return nil, 0
	}
	left := time.Until(s.end)
	pause := max((left-drainMargin)/2, shortestPause)
	for t := range s.open {
		if left < -drainOverrun || t.pausedFor() >= pause && (left < 0 || t.turns.Load() >= settledTurns) {
			due = append(due, t)
		}
	}
	return due, min(pause/4, time.Second)
}

// tunnel is the member's side of one.
type tunnel struct {
	net.Conn
	set *tunnels
	// asked says that the last bytes were the client's, and turns how often that became so.
	asked atomic.Bool
	turns atomic.Int64
	// waitingSince is when the read that is under way began, or zero.
	waitingSince atomic.Int64
}

func (t *tunnel) pausedFor() time.Duration {
	since := t.waitingSince.Load()
	if since == 0 || t.asked.Load() {
		return 0
	}
	return time.Since(started) - time.Duration(since)
}

func (t *tunnel) Read(into []byte) (int, error) {
	t.waitingSince.Store(int64(time.Since(started)))
	n, err := t.Conn.Read(into)
	t.waitingSince.Store(0)
	t.asked.Store(false)
	return n, err
}

func (t *tunnel) Write(data []byte) (int, error) {
	if !t.asked.Swap(true) {
		t.turns.Add(1)
	}
	return t.Conn.Write(data)
}

func (t *tunnel) CloseWrite() error { return upstream.CloseWrite(t.Conn) }

func (t *tunnel) Close() error {
	t.set.mu.Lock()
	delete(t.set.open, t)
	t.set.mu.Unlock()
	return t.Conn.Close()
}
