package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

// external publishes a proxy that runs elsewhere. It needs no finalizer and no provider.
func (r *proxyReconciler) external(ctx context.Context, p *v1alpha1.Proxy) (outcome, error) {
	if errs := rules.Validate(p, nil); len(errs) > 0 {
		p.Status.IP, p.Status.Port = "", 0
		return invalidSpec(errs), nil
	}
	p.Status.IP, p.Status.Port = p.Spec.Endpoint.Host, cmp.Or(p.Spec.Endpoint.Port, p.Spec.Port)
	o := inPhase(v1alpha1.ProxyRunning, v1alpha1.ReasonExternalEndpoint, "the proxy runs elsewhere, at %s", hostPort(p))
	credentials, err := r.externalCredentials(ctx, p)
	if err == nil {
		o.health = r.probeExternal(p, credentials)
		err = r.publish(ctx, p, credentials)
	} else {
		r.checks.forget(client.ObjectKeyFromObject(p))
	}
	o.secret, err = secretFailure(err)
	return o.after(r.options.PollInterval), err
}

// mayProbe reports whether Usher may send anything to an address that a tenant chose.
func (r *proxyReconciler) mayProbe(addr netip.Addr) bool {
	return r.options.ProbePublic && guard.Public(addr) || guard.Within(r.probeRanges, addr)
}

// outOfReach is also the finding for a name that does not resolve, or a tenant could use the
// status to list the names that Usher's network knows.
func (r *proxyReconciler) outOfReach() finding {
	message := "not checked: the endpoint has no address in the ranges that the operator lists with --probe-external-cidrs"
	if r.options.ProbePublic {
		message += ", and no public one; correct endpoint.host, or have its range listed"
	}
	return finding{metav1.ConditionUnknown, v1alpha1.ReasonNotProbed, message}
}

func (r *proxyReconciler) probeExternal(p *v1alpha1.Proxy, c *provider.Credentials) finding {
	// With nowhere to probe, Usher does not even resolve the host.
	if !r.options.ProbePublic && len(r.probeRanges) == 0 {
		return r.outOfReach()
	}
	p, address := p.DeepCopy(), proxyURL(p, c)
	return r.checks.result(p, inputsOf(p, address), func(ctx context.Context) finding {
		through := upstream.Proxy{URL: address, Dial: r.dialer(p, r.externalGuard(ctx, p.Spec.HealthCheck))}
		var err error
		if check := p.Spec.HealthCheck; check != nil {
			err = probe.Check(ctx, through, check)
		} else {
			err = probe.External(ctx, through)
		}
		if _, unresolved := errors.AsType[*net.DNSError](err); unresolved || errors.Is(err, guard.ErrRefused) {
			found := r.outOfReach()
			if p.Spec.HealthCheck != nil {
				found.message += "; through a listed endpoint, healthCheck.url must also be public or listed"
			}
			return found
		}
		found := health(p, err)
		if _, refused := errors.AsType[*upstream.Refusal](err); refused && p.Spec.HealthCheck == nil {
			found.message += "; if it does that only for unknown names, set spec.healthCheck to a URL that it should reach"
		}
		return found
	})
}

// externalGuard says at which addresses a proxy may be probed. One inside Usher's network could
// carry a health check on to any internal host, so it is not asked to.
func (r *proxyReconciler) externalGuard(ctx context.Context, check *v1alpha1.ProxyHealthCheck) func(netip.Addr) bool {
	return func(addr netip.Addr) bool {
		if !r.mayProbe(addr) {
			return false
		}
		if check == nil || guard.Public(addr) {
			return true
		}
		target, err := url.Parse(check.URL)
		if err != nil {
			return false
		}
		// Behind such a proxy, public names often do not resolve, so that alone is no reason to refuse.
		addrs, err := r.options.network.Lookup(ctx, target.Hostname())
		if failure, _ := errors.AsType[*net.DNSError](err); err != nil && (failure == nil || !failure.IsNotFound) {
			return false
		}
		return !slices.ContainsFunc(addrs, func(a netip.Addr) bool { return !guard.Public(a) && !guard.Within(r.probeRanges, a) })
	}
}
