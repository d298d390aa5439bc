package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
	"github.com/usher-k8s/usher/internal/kube/commit"
)

const probeTimeout = 5 * time.Second

var notProbed = finding{metav1.ConditionUnknown, v1alpha1.ReasonNotProbed,
	"the endpoint has no address in the ranges that the operator lists with --probe-external-cidrs"}

func (l *lifecycle) probeManaged(ctx context.Context) finding {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// The address comes from the provider, not from a tenant, so it needs no guard.
	err := probe.Managed(ctx, l.dialer(l.proxy, func(netip.Addr) bool { return true }), l.credentials.Credentials)
	found := health(l.proxy, err)
	if errors.Is(err, probe.ErrUnreachable) && rules.IsCloud(l.provider.Spec.Type) {
		found.message += "; a new server takes a minute or two, and admits Usher only from allowedSources and the ProxyProvider's probeSources"
	}
	return found
}

func (r *proxyReconciler) probeExternal(ctx context.Context, p *v1alpha1.Proxy, c *provider.Credentials) finding {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := probe.External(ctx, r.dialer(p, func(addr netip.Addr) bool { return guard.Within(r.probeRanges, addr) }), c)
	// A name that does not resolve reads as one outside the ranges, or a tenant could use the
	// status to list the names that Usher's network knows.
	if _, unresolved := errors.AsType[*net.DNSError](err); unresolved || errors.Is(err, guard.ErrRefused) {
		return notProbed
	}
	return health(p, err)
}

func (r *proxyReconciler) dialer(p *v1alpha1.Proxy, permit func(netip.Addr) bool) probe.Dial {
	return func(ctx context.Context) (net.Conn, error) {
		return guard.Dialer{Permit: permit, Network: r.options.network}.Dial(ctx, p.Status.IP, uint16(p.Status.Port))
	}
}

// health leaves out a dial's error, whose text varies and would cause a write on every poll.
func health(p *v1alpha1.Proxy, err error) finding {
	switch {
	case err == nil:
		return finding{metav1.ConditionTrue, v1alpha1.ReasonReachable, hostPort(p) + " passes the probe"}
	case errors.Is(err, probe.ErrUnreachable):
		return finding{metav1.ConditionFalse, v1alpha1.ReasonUnreachable, hostPort(p) + " " + probe.ErrUnreachable.Error()}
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
