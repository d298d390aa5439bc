package proxypool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/gateway"
	"github.com/usher-k8s/usher/internal/egress/gateway/runner"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/environment"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// serve tells the gateway of the members, deletes those that have drained, and publishes the URL.
func (p *pass) serve(ctx context.Context) error {
	// A vendor's member that lacks its login must not keep the gateway from hearing of the others.
	loginsErr := p.storeVendorLogins(ctx)
	draining, drained := p.drain()
	status, err := p.ensureGateway(ctx, draining)
	if err != nil {
		p.unusable = notTrue(v1alpha1.ReasonGatewayUnavailable, "%v", err)
		return err
	}
	if !status.Ready {
		p.unusable = notTrue(v1alpha1.ReasonGatewayUnavailable, "%s", cmp.Or(status.Message, "the gateway is starting"))
		p.wakeAt(p.now.Add(soon))
	} else if status.RecheckAfter > 0 {
		p.wakeAt(p.now.Add(status.RecheckAfter))
	}
	p.pool.Status.Draining = nil
	for _, m := range p.members {
		if until, ok := draining[m.Name]; ok {
			p.pool.Status.Draining = append(p.pool.Status.Draining, v1alpha1.DrainingMember{Name: m.Name, Until: metav1.NewMicroTime(until)})
		}
	}
	errs := []error{p.noteFault(v1alpha1.ReasonSecretError, loginsErr), p.publish(ctx, status.Address)}
	for _, m := range drained {
		errs = append(errs, p.noteFault(v1alpha1.ReasonMemberRefused, p.deleteMember(ctx, m)))
	}
	return errors.Join(errs...)
}

// noteFault has the status tell of an error, which it returns. One that lasts, such as a policy against
// deleting Proxies, would otherwise show only in Usher's log.
func (p *pass) noteFault(reason string, err error) error {
	if err != nil {
		p.fault = cmp.Or(p.fault, notTrue(reason, "%v", err))
	}
	return err
}

// drainingUntil is the status's record of the members that drain.
func (p *pass) drainingUntil() map[string]time.Time {
	until := make(map[string]time.Time, len(p.pool.Status.Draining))
	for _, m := range p.pool.Status.Draining {
		until[m.Name] = m.Until.UTC()
	}
	return until
}

// drain gives each retiring member its time, and returns those whose time is up or that have no connection.
func (p *pass) drain() (draining map[string]time.Time, drained []member) {
	// However short the drain, the gateway needs a moment to hear of it.
	length := max(soon, time.Duration(ptr.Deref(p.pool.Spec.Rotation.DrainSeconds, v1alpha1.DefaultDrainSeconds))*time.Second)
	stored, latest := p.drainingUntil(), p.now.Add(length).UTC().Truncate(time.Microsecond)
	draining = map[string]time.Time{}
	for _, m := range p.members {
		if !p.retiring[m.Name] {
			continue
		}
		until := earliest(stored[m.Name], latest)
		draining[m.Name] = until
		if m.Status.IP == "" || !until.After(p.now) {
			drained = append(drained, m)
		} else {
			p.wakeAt(until)
		}
	}
	return draining, drained
}

func (p *pass) ensureGateway(ctx context.Context, draining map[string]time.Time) (runner.Status, error) {
	sources, err := p.allowedSources(ctx)
	if err != nil {
		return runner.Status{}, err
	}
	config := gateway.Config{
		Username: environment.Username, Password: p.login.password, HealthCheck: p.pool.Spec.HealthCheck,
		AllowedDestinations: p.pool.Spec.Template.AllowedDestinations, AllowedSources: sources,
	}
	for _, m := range p.members {
		// A vendor's proxy must pass before it is used. One that is older and in doubt is left to the gateway's own checks.
		if health := m.health(); health == down || health == unknown && m.isExternal() && p.now.Sub(m.CreationTimestamp.Time) < firstProbeTime {
			continue
		}
		address, err := p.urlOf(ctx, m)
		if err != nil {
			return runner.Status{}, err
		} else if address != "" {
			config.Members = append(config.Members, m.forGateway(address, draining[m.Name]))
		}
	}
	status, err := p.Gateways.Ensure(ctx, runner.Spec{Pool: p.key(), Previous: cmp.Or(p.pool.Status.Address, p.login.address), Config: config})
	if err != nil {
		return status, fmt.Errorf("running the gateway: %w", err)
	}
	return status, nil
}

func (m member) forGateway(address string, drainUntil time.Time) gateway.Member {
	described := gateway.Member{Name: m.Name, URL: address, DrainUntil: drainUntil}
	if m.isExternal() {
		described.Vendor, described.Exit = true, m.Annotations[pool.AnnotationEntry]
		described.PassedProbe = m.Spec.HealthCheck == nil && m.health() == up
	}
	return described
}

// urlOf is empty while a member's login is missing. The address comes from the status, which only Usher
// writes, because the gateway dials a Managed member without a guard.
func (p *pass) urlOf(ctx context.Context, m member) (string, error) {
	u := url.URL{Scheme: string(v1alpha1.SchemeHTTP), Host: net.JoinHostPort(m.Status.IP, strconv.Itoa(int(m.Status.Port)))}
	name := proxy.CredentialsSecretName(m.UID)
	if m.isExternal() {
		u.Scheme = cmp.Or(string(ptr.Deref(m.Spec.Endpoint, v1alpha1.ProxyEndpoint{}).Scheme), u.Scheme)
		if m.Spec.CredentialsSecretRef == nil {
			return u.String(), nil
		}
		name = m.Spec.CredentialsSecretRef.Name
	}
	secret, err := p.secrets.Read(ctx, client.ObjectKey{Namespace: m.Namespace, Name: name})
	if secret == nil {
		return "", err
	}
	u.User = url.UserPassword(string(secret.Data[corev1.BasicAuthUsernameKey]), string(secret.Data[corev1.BasicAuthPasswordKey]))
	return u.String(), nil
}

// allowedSources are the clients that the gateway serves: those that a member in the cluster would. A cloud
// member's sources are the addresses that the cluster has outside, which no pod has.
func (p *pass) allowedSources(ctx context.Context) ([]netip.Prefix, error) {
	listed, name := p.pool.Spec.Template.AllowedSources, p.pool.Spec.Template.Provider
	// A policy or a default may have given the members what the template leaves out.
	if i := slices.IndexFunc(p.members, func(m member) bool { return !m.isExternal() && !p.retiring[m.Name] }); i >= 0 {
		if name = cmp.Or(name, p.members[i].Spec.Provider); len(listed) == 0 {
			listed = p.members[i].Spec.AllowedSources
		}
	}
	var provider v1alpha1.ProxyProvider
	if name != "" {
		if err := p.client.Get(ctx, client.ObjectKey{Name: name}, &provider); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading ProxyProvider %q: %w", name, err)
		}
	}
	if proxy.IsCloud(provider.Spec.Type) {
		return nil, nil
	} else if len(listed) == 0 {
		listed = provider.Spec.DefaultAllowedSources
	}
	sources, err := guard.ParseRanges(listed)
	if err != nil {
		return nil, fmt.Errorf("the members' allowedSources: %w", err)
	}
	return sources, nil
}

// publish makes `<name>-pool` hold the URL.
func (p *pass) publish(ctx context.Context, address string) error {
	if address == "" {
		return nil
	}
	err := p.keepLogin(ctx, login{p.login.password, address})
	p.pool.Status.Address = address
	var defaults []string
	if err == nil {
		defaults, err = p.noProxy(ctx)
	}
	if err == nil {
		u := &url.URL{Scheme: string(v1alpha1.SchemeHTTP), User: url.UserPassword(environment.Username, p.login.password), Host: address}
		secret := p.newSecret(p.pool.Namespace, pool.SecretName(p.pool), environment.Data(u, defaults, p.pool.Spec.NoProxy))
		setController(secret, pool.Owner(p.pool))
		err = p.ensureSecret(ctx, secret)
	}
	switch {
	case errors.Is(err, errNotOurs):
		p.pool.Status.SecretName, p.unusable = "", notTrue(v1alpha1.ReasonSecretConflict, "%v", err)
		return nil
	case err != nil:
		p.unusable = notTrue(v1alpha1.ReasonSecretError, "%v", err)
		return err
	}
	p.pool.Status.SecretName = pool.SecretName(p.pool)
	return nil
}
