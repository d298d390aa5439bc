package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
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
