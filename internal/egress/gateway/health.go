package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

const (
	probeTimeout = 10 * time.Second
	// verdictAge is how long the result of a probe answers later doubts about the member.
	verdictAge = 10 * time.Second
	// A failing member is probed after firstRecheck, and then half as often each time, down to lastRecheck.
	firstRecheck = 500 * time.Millisecond
	lastRecheck  = 16 * time.Second
)

// classify names a failure for metrics and logs, and says whether it is certainly the member's.
func classify(err error) (reason string, ownFault bool) {
	refusal, refused := errors.AsType[*upstream.Refusal](err)
	switch {
	case errors.Is(err, guard.ErrRefused):
		return "address_not_permitted", true
	case errors.Is(err, upstream.ErrUnreachable):
		return "unreachable", true
	case errors.Is(err, upstream.ErrTLS):
		return "tls", true
	case errors.Is(err, upstream.ErrCredentials):
		return "credentials", true
	case errors.Is(err, probe.ErrHealthCheck):
		return "health_check", true
	case refused:
		return "refused", refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusPaymentRequired || refusal.Status == http.StatusTooManyRequests
	}
	return "no_answer", false
}

// markFailing has requests skip the member until it passes a probe. No client waits for those.
func (m *member) markFailing(reason string) {
	if m.failing.Swap(true) {
		return
	}
	m.report(0, "Skipping a member that fails", "reason", reason)
	go func() {
		for wait := firstRecheck; !m.removed.Load(); wait = min(2*wait, lastRecheck) {
			time.Sleep(wait)
			if !m.removed.Load() && m.probeSince(time.Now()) == nil {
				m.report(1, "A member works again")
				m.failing.Store(false)
				return
			}
		}
	}()
}

// report is silent about a removed member, whose name may be another's by now.
func (m *member) report(up float64, message string, values ...any) {
	if !m.removed.Load() {
		m.up.Set(up)
		m.gateway.log.WithValues("member", m.name).Info(message, values...)
	}
}

// suspect probes a member in the background, after a failure that may have been the destination's.
func (m *member) suspect() {
	if m.verdict.awaited.CompareAndSwap(false, true) {
		go func() {
			defer m.verdict.awaited.Store(false)
			_ = m.failsSince(time.Now().Add(-verdictAge))
		}()
	}
}

// refusedItself reports whether the answer to a plain request is the member's own refusal. The status
// cannot say, since a site can send any, so a probe decides.
func (m *member) refusedItself(status int, sent time.Time) bool {
	since := sent.Add(-verdictAge)
	switch status {
	case http.StatusProxyAuthRequired:
		// A request of any method is repeated on this, so only a new probe will do.
		since = sent
	case http.StatusPaymentRequired, http.StatusTooManyRequests, http.StatusServiceUnavailable:
	case http.StatusForbidden, http.StatusBadGateway, http.StatusGatewayTimeout:
		if m.gateway.pool.Load().config.HealthCheck == nil && (status != http.StatusForbidden || !m.passedProbe.Load()) {
			return false
		}
	default:
		return false
	}
	err := m.failsSince(since)
	if err == nil {
		return false
	}
	reason, _ := classify(err)
	m.countError(reason)
	return status != http.StatusProxyAuthRequired || errors.Is(err, upstream.ErrCredentials)
}

func (m *member) failsSince(since time.Time) error {
	err := m.probeSince(since)
	if err != nil {
		reason, _ := classify(err)
		m.markFailing(reason)
	}
	return err
}

// verdict is the result of a member's last probe.
type verdict struct {
	awaited atomic.Bool
	// mu is held during a probe, so that all who need a new one share it.
	mu    sync.Mutex
	ended time.Time
	err   error
}

// probeSince returns the result of a probe that ended after the given time.
func (m *member) probeSince(since time.Time) error {
	v := &m.verdict
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ended.Before(since) {
		v.err = m.probe()
		v.ended = time.Now()
	}
	return v.err
}

func (m *member) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	if check := m.gateway.pool.Load().config.HealthCheck; check != nil {
		return probe.Check(ctx, m.proxy, check)
	}
	err := probe.External(ctx, m.proxy)
	// A proxy with an allow list refuses the probe's name, and works all the same.
	if refusal, refused := errors.AsType[*upstream.Refusal](err); refused && refusal.Status == http.StatusForbidden && !m.passedProbe.Load() {
		return nil
	}
	return err
}
