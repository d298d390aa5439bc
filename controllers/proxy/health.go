package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
	"github.com/usher-k8s/usher/internal/kube/commit"
)

const probeTimeout = 5 * time.Second

// anyAddress is the guard for an address that comes from a provider, not from a tenant.
func anyAddress(netip.Addr) bool { return true }

func (l *lifecycle) probeManaged(ctx context.Context) finding {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := probe.Managed(ctx, l.dialer(l.proxy, anyAddress), l.credentials.Credentials)
	found := health(l.proxy, err)
	if errors.Is(err, upstream.ErrUnreachable) && rules.IsCloud(l.provider.Spec.Type) {
		found.message += "; a new server takes a minute or two, and admits Usher only from allowedSources and the ProxyProvider's probeSources"
	}
	return found
}

// runHealthCheck sends spec.healthCheck through a Managed proxy, which connects only to public addresses.
func (l *lifecycle) runHealthCheck() finding {
	p, address := l.proxy.DeepCopy(), proxyURL(l.proxy, &l.credentials.Credentials)
	sources, _, _ := l.sources()
	dial := l.dialer(p, anyAddress)
	return l.checks.result(p, inputsOf(p, address), func(ctx context.Context) finding {
		var own atomic.Value
		err := probe.Check(ctx, upstream.Proxy{URL: address, Dial: func(ctx context.Context) (net.Conn, error) {
			conn, err := dial(ctx)
			if err == nil {
				own.Store(conn.LocalAddr().String())
			}
			return conn, err
		}}, p.Spec.HealthCheck)
		text, _ := own.Load().(string)
		source, _ := netip.ParseAddrPort(text)
		refusal, refused := errors.AsType[*upstream.Refusal](err)
		if refused && refusal.Status == http.StatusForbidden && len(sources) > 0 && !guard.Within(sources, source.Addr()) {
			return finding{metav1.ConditionUnknown, v1alpha1.ReasonNotProbed,
				"not checked: the proxy refuses Usher's healthCheck; add Usher's address to allowedSources, and use a public URL"}
		}
		return health(p, err)
	})
}

// checkInputs are what the result of a background probe depends on.
type checkInputs struct {
	uid                 types.UID
	generation, attempt int64
	url                 string
}

func inputsOf(p *v1alpha1.Proxy, address *url.URL) checkInputs {
	return checkInputs{p.UID, p.Generation, p.Status.Attempt, address.String()}
}

func (r *proxyReconciler) dialer(p *v1alpha1.Proxy, permit func(netip.Addr) bool) upstream.Dial {
	return func(ctx context.Context) (net.Conn, error) {
		return guard.Dialer{Permit: permit, Network: r.options.network}.Dial(ctx, p.Status.IP, uint16(p.Status.Port))
	}
}

// health leaves out a dial's error, whose text varies and would cause a write on every poll.
func health(p *v1alpha1.Proxy, err error) finding {
	switch {
	case err == nil:
		return finding{metav1.ConditionTrue, v1alpha1.ReasonReachable, hostPort(p) + " passes the probe"}
	case errors.Is(err, upstream.ErrUnreachable):
		return finding{metav1.ConditionFalse, v1alpha1.ReasonUnreachable, hostPort(p) + " " + upstream.ErrUnreachable.Error()}
	}
	return finding{metav1.ConditionFalse, v1alpha1.ReasonProbeFailed, hostPort(p) + " " + err.Error()}
}

func hostPort(p *v1alpha1.Proxy) string {
	return net.JoinHostPort(p.Status.IP, strconv.Itoa(int(p.Status.Port)))
}

// heal stores that an instance which failed its probe is to be replaced, or else returns the end of
// a message that says why it is not.
//
// From then until a probe passes, the Proxy counts against its provider's maxReplacements and is not
// replaced again. So a probe that can reach no instance costs maxReplacements instances, once.
func (l *lifecycle) heal(ctx context.Context) (notReplaced string, err error) {
	status, maxReplacements := &l.proxy.Status, int(ptr.Deref(l.provider.Spec.MaxReplacements, 0))
	switch {
	case status.HealingGeneration == l.provider.Generation:
		return "; it was replaced for this, and will not be again until a probe passes or the ProxyProvider changes", nil
	case maxReplacements == 0 || l.healthyStatusAge(metav1.ConditionFalse) < time.Duration(l.provider.Spec.ReplaceAfterSeconds)*time.Second:
		return "", nil
	}
	l.healing.Lock()
	defer l.healing.Unlock()
	// The cache can prove cheaply that the limit is reached, but only the API server that it is not.
	for _, reader := range []client.Reader{l.client, l.live} {
		taken, err := l.countReplacements(ctx, reader)
		if err != nil {
			return "", err
		}
		if taken >= maxReplacements && status.HealingGeneration == 0 {
			return fmt.Sprintf("; its replacement waits for others to become healthy, as maxReplacements is %d", maxReplacements), nil
		}
	}
	status.HealingGeneration, status.Replacing = l.provider.Generation, v1alpha1.CauseUnhealthy
	return "", commit.Status(ctx, l.client, l.proxy)
}

func (l *lifecycle) countReplacements(ctx context.Context, reader client.Reader) (int, error) {
	var proxies v1alpha1.ProxyList
	if err := reader.List(ctx, &proxies, client.UnsafeDisableDeepCopy); err != nil {
		return 0, fmt.Errorf("counting the Proxies that are being replaced: %w", err)
	}
	taken := 0
	for i := range proxies.Items {
		if p := &proxies.Items[i]; p.Spec.Provider == l.provider.Name && p.Status.HealingGeneration != 0 {
			taken++
		}
	}
	return taken, nil
}
