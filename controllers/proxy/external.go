package proxy

import (
	"cmp"
	"context"

	"github.com/usher-k8s/usher/api/v1alpha1"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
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
	// A tenant chose the host. With no range listed, Usher does not even resolve it.
	o.health = notProbed
	if len(r.probeRanges) > 0 {
		o.health, o.retryAfter = r.probeExternal(ctx, p, credentials), r.options.PollInterval
	}
	if err == nil {
		err = r.publish(ctx, p, credentials)
	}
	o.secret, err = secretFailure(err)
	return o, err
}
