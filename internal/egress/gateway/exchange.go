package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

const (
	// retryTime is how long after a request's arrival another member may still be tried.
	retryTime = 30 * time.Second
	// maxUnclearFailures bounds the tries for a request whose destination may be at fault.
	maxUnclearFailures = 3
	// maxKeptBody is the largest body that is kept, so that it can be sent again.
	maxKeptBody = 64 << 10
)

var (
	errNoMember = errors.New("no member can take the request")
	errLogin    = errors.New("the member or the site wants another login")
)

// exchange is one request of a client, over all the members that it tries.
type exchange struct {
	*gateway
	session string
	began   time.Time

	tried       []*member
	lastResorts int
	// unclear are the failures that may be the destination's.
	unclear []error
}

// connect opens a tunnel. Until it is open none of the client's bytes have left, so any failure may be retried.
func (e *exchange) connect(ctx context.Context, target string) (net.Conn, error) {
	for m := e.next(ctx); m != nil; m = e.next(ctx) {
		conn, err := m.connect(ctx, target)
		if err == nil {
			return conn, nil
		}
		if !e.record(ctx, m, err) {
			break
		}
	}
	return nil, e.failure()
}

// record notes a failure, and reports whether another member is worth a try.
func (e *exchange) record(ctx context.Context, m *member, err error) bool {
	if ctx.Err() != nil {
		e.unclear = append(e.unclear, ctx.Err())
		return false
	}
	reason, ownFault := classify(err)
	m.countError(reason)
	if ownFault {
		m.markFailing(reason)
	} else {
		e.unclear = append(e.unclear, err)
		m.suspect()
	}
	return len(e.unclear) < maxUnclearFailures
}

func (e *exchange) failure() error {
	if len(e.unclear) == 0 {
		return errNoMember
	}
	return e.unclear[len(e.unclear)-1]
}

// RoundTrip sends a plain request again only if it cannot have reached the site, or if its method changes nothing there.
func (e *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	if err := keepBody(r); err != nil {
		return nil, err
	}
	for m := e.next(ctx); m != nil; {
		sent := time.Now()
		response, err := e.send(m, r)
		if err != nil {
			_, notSent := errors.AsType[upstream.NotSent](err)
			if retry := e.record(ctx, m, err); !retry || !notSent && !isRepeatable(r) {
				break
			}
			m = e.next(ctx)
			continue
		}
		refused := m.refusedItself(response.StatusCode, sent)
		// The client would take this for a refusal of its own login.
		if response.StatusCode == http.StatusProxyAuthRequired {
			_ = response.Body.Close()
			if !refused || !canRewind(r) {
				return nil, errLogin
			}
			m = e.next(ctx)
			continue
		}
		if !refused || !isRepeatable(r) {
			return response, nil
		}
		if m = e.next(ctx); m == nil {
			return response, nil
		}
		_ = response.Body.Close()
	}
	return nil, e.failure()
}

// send gives up on a member that has frozen. A site may take long too, so a probe decides.
func (e *exchange) send(m *member, r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	var settled atomic.Bool
	repeatable := isRepeatable(r)
	timer := time.AfterFunc(e.patience, func() {
		err := m.failsSince(time.Now().Add(-e.patience))
		if err != nil && !errors.Is(err, probe.ErrHealthCheck) && repeatable && settled.CompareAndSwap(false, true) {
			cancel(err)
		}
	})
	defer timer.Stop()
	attempt := r.WithContext(ctx)
	if r.GetBody != nil {
		attempt.Body, _ = r.GetBody()
	}
	response, err := m.transport.RoundTrip(attempt)
	if settled.Swap(true) && err == nil {
		_ = response.Body.Close()
		return nil, upstream.ErrNotAProxy
	}
	return response, err
}

func isRepeatable(r *http.Request) bool {
	return (r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions) && canRewind(r)
}

func canRewind(r *http.Request) bool { return r.Body == nil || r.GetBody != nil }

// keepBody reads a small body whole. It keeps any other open, for a failed dial would close it.
func keepBody(r *http.Request) error {
	if r.Body == nil {
		return nil
	}
	r.Body = io.NopCloser(r.Body)
	if r.ContentLength < 0 || r.ContentLength > maxKeptBody {
		return nil
	}
	body, err := io.ReadAll(r.Body)
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	return err
}

// reportFailure leaves out the error's own text, which can name a member's address.
func (g *gateway) reportFailure(w http.ResponseWriter, r *http.Request, err error) {
	switch refusal, refused := errors.AsType[*upstream.Refusal](err); {
	case errors.Is(err, errNoMember):
		g.metrics.refused.WithLabelValues("no_member").Inc()
		w.Header().Set("Retry-After", "1")
		http.Error(w, "no member of this pool works; see the pool's status", http.StatusServiceUnavailable)
	case refused && refusal.Status == http.StatusForbidden:
		http.Error(w, fmt.Sprintf("the pool's members refuse to connect to %q", r.URL.Host), http.StatusForbidden)
	default:
		http.Error(w, fmt.Sprintf("%q did not answer through the pool's members", r.URL.Host), http.StatusBadGateway)
	}
}
