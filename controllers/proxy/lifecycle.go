package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

// lifecycle is one pass over the instance of a valid Managed Proxy that has its finalizer.
type lifecycle struct {
	*proxyReconciler
	proxy *v1alpha1.Proxy
	host
	credentials credentials
}

func (l *lifecycle) advance(ctx context.Context) (outcome, error) {
	p := l.proxy
	switch inherited, err := l.inherit(ctx); {
	case err != nil:
		return outcome{}, err
	case inherited:
		return inPhase(v1alpha1.ProxyProvisioning, v1alpha1.ReasonProvisioning, "looking for %s, the instance from before the restore", instanceName(p)), nil
	case p.Status.Attempt == 0:
		l.beginAttempt()
		return l.starting(""), nil
	}
	if err := l.recordOrigin(ctx); err != nil {
		return outcome{}, err
	}
	switch {
	case p.Status.Replacing != "":
		return l.replace(ctx, p.Status.Replacing, "")
	case p.Status.SpecHash != specHash(&p.Spec):
		p.Status.Backoff, p.Status.UnseenInstances = nil, 0
		return l.replace(ctx, v1alpha1.CauseSpecChanged, "")
	case p.Status.CredentialsUID != l.credentials.uid:
		return l.replace(ctx, v1alpha1.CauseCredentialsChanged, "")
	case rotationRequested(p):
		return l.replace(ctx, v1alpha1.CauseRotated, "")
	case p.Status.ProviderID == "" && p.Status.Inherited == nil:
		return l.create(ctx)
	}
	maxAge := l.options.PollInterval
	if p.Status.IP == "" {
		maxAge = l.options.transitionInterval
	}
	instance, err := l.backend.find(ctx, instanceName(p), createTime(p), maxAge)
	switch {
	case errors.Is(err, errNotVisibleYet):
		return l.starting("").after(l.backend.step), nil
	case errors.Is(err, provider.ErrNotFound):
		return l.replace(ctx, v1alpha1.CauseInstanceLost, "")
	case err != nil:
		return l.providerFailure(p, err)
	}
	if !l.backend.neverShowed(instance.Name) {
		p.Status.UnseenInstances = 0
	}
	return l.observe(ctx, instance)
}

// rotationRequested is false for a member of a pool, which drains it and puts another in its place.
func rotationRequested(p *v1alpha1.Proxy) bool {
	requested := rules.Rotation(p)
	return requested != "" && requested != p.Status.Rotation && pool.ControllerName(p) == ""
}

// beginAttempt names the next instance and fixes what it is built from. The pass must end here,
// so that this is stored before the instance is created.
func (l *lifecycle) beginAttempt() {
	status := &l.proxy.Status
	if status.Inherited != nil && strings.HasPrefix(status.Inherited.Name, instancePrefix(l.proxy)) {
		status.Attempt += cloneAttempts
	}
	status.Attempt++
	status.Inherited = nil
	status.SpecHash, status.CredentialsUID, status.Rotation = specHash(&l.proxy.Spec), l.credentials.uid, rules.Rotation(l.proxy)
	status.ProviderID, status.IP, status.Port, status.CreateTime, status.Replacing = "", "", 0, nil, ""
}

var causes = map[v1alpha1.ReplacementCause]struct{ reason, why string }{
	v1alpha1.CauseSpecChanged:        {v1alpha1.ReasonReplacing, "the spec changed"},
	v1alpha1.CauseCredentialsChanged: {v1alpha1.ReasonReplacing, "the credentials changed"},
	v1alpha1.CauseRotated:            {v1alpha1.ReasonReplacing, "a rotation was requested"},
	v1alpha1.CauseUnhealthy:          {v1alpha1.ReasonReplacing, "the instance stayed unhealthy"},
	v1alpha1.CauseInstanceLost:       {v1alpha1.ReasonInstanceLost, "the instance stopped or vanished"},
}

// replace deletes the current instance, and begins the next attempt once it is gone. If why is
// empty, the message is the cause's default.
func (l *lifecycle) replace(ctx context.Context, cause v1alpha1.ReplacementCause, why string) (outcome, error) {
	p := l.proxy
	wait, err := l.removeInstance(ctx, p, l.host)
	if err != nil {
		return l.providerFailure(p, err)
	}
	o := inPhase(v1alpha1.ProxyProvisioning, causes[cause].reason, "%s; replacing %s", cmp.Or(why, causes[cause].why), instanceName(p))
	p.Status.PreviousIP = cmp.Or(p.Status.IP, p.Status.PreviousIP)
	p.Status.IP, p.Status.Port, p.Status.Replacing = "", 0, cause
	if wait > 0 {
		return o.after(wait), nil
	}
	if cause == v1alpha1.CauseInstanceLost && l.backend.neverShowed(instanceName(p)) {
		p.Status.UnseenInstances++
	}
	l.beginAttempt()
	o.replaced = cause
	if cause == v1alpha1.CauseInstanceLost {
		// An instance that dies as it starts must not be rebuilt in a tight loop.
		return o.after(l.backOff(l.backend.step)), nil
	}
	return o, nil
}

func (l *lifecycle) create(ctx context.Context) (outcome, error) {
	p := l.proxy
	switch wait := l.backoffLeft(); {
	case p.Status.UnseenInstances >= maxUnseenInstances:
		return inPhase(v1alpha1.ProxyFailed, v1alpha1.ReasonInstanceNeverSeen,
			"ProxyProvider %q accepted %d instances in a row and showed none, so Usher creates no more; an administrator should look for %s* "+
				"in the account, where they may still run, and check that its credentials can list them; to try again, change the spec "+
				"of the ProxyProvider or the Proxy, or create the Proxy again", l.provider.Name, p.Status.UnseenInstances, instancePrefix(p)), nil
	case wait > 0 && p.Status.ObservedGeneration == p.Generation:
		return outcome{retryAfter: wait}, nil
	}
	// An outage or a bad token then costs one list, and not a create and a longer wait for each Proxy.
	instance, found, err := l.backend.listed(ctx, instanceName(p), l.options.PollInterval)
	if err != nil {
		return l.providerFailure(p, err)
	}
	if found && p.Status.CreateTime == nil {
		// It was created after the snapshot that etcd was restored from, to an unknown spec. The sweep takes it.
		l.beginAttempt()
		return l.starting(""), nil
	} else if found {
		return l.observe(ctx, instance)
	}
	spec, err := l.instanceSpec()
	if err != nil {
		return l.createFailure(err), nil
	}
	// The write also proves that the Proxy is current.
	p.Status.CreateTime = new(metav1.NewMicroTime(l.options.clock.Now()))
	if err := commit.Status(ctx, l.client, p); err != nil {
		return outcome{}, err
	}
	instance, err = l.backend.create(ctx, spec)
	if err != nil {
		return l.createFailure(err), nil
	}
	return l.observe(ctx, instance)
}

func (l *lifecycle) createFailure(err error) outcome {
	o := inPhase(v1alpha1.ProxyPending, failureReason(err), "ProxyProvider %q: %v", l.provider.Name, err)
	wait := l.backend.step
	switch {
	case errors.Is(err, provider.ErrQuota):
		o.reason, wait = v1alpha1.ReasonQuotaExceeded, l.options.quotaBackoff
	case errors.Is(err, provider.ErrBadSpec):
		// The fault may lie in the account, so this too is tried again, slowly.
		o.phase, o.reason, wait = v1alpha1.ProxyFailed, v1alpha1.ReasonInvalidSpec, l.options.quotaBackoff
	}
	return o.after(l.backOff(wait))
}

func (l *lifecycle) observe(ctx context.Context, instance provider.Instance) (outcome, error) {
	l.proxy.Status.ProviderID = instance.ID
	switch instance.State {
	case provider.Starting:
		return l.starting(instance.Detail).after(l.backend.step), nil
	case provider.Running:
		return l.running(ctx, instance.Address)
	case provider.Deleting:
		return l.replace(ctx, v1alpha1.CauseInstanceLost, "the instance is being deleted")
	}
	return l.replace(ctx, v1alpha1.CauseInstanceLost, "the instance stopped: "+cmp.Or(instance.Detail, "its provider gave no reason"))
}

func (l *lifecycle) starting(detail string) outcome {
	o := inPhase(v1alpha1.ProxyProvisioning, v1alpha1.ReasonProvisioning, "starting the instance %s", instanceName(l.proxy))
	if detail != "" {
		o.message += "; " + detail
	}
	return o
}

func (l *lifecycle) running(ctx context.Context, address netip.AddrPort) (outcome, error) {
	p := l.proxy
	p.Status.IP, p.Status.Port, p.Status.PreviousIP = address.Addr().String(), int32(address.Port()), ""
	o := inPhase(v1alpha1.ProxyRunning, v1alpha1.ReasonRunning, "the instance %s listens on %s", instanceName(p), address)
	o.health, o.retryAfter = l.probeManaged(ctx), l.options.PollInterval
	if o.health.status == metav1.ConditionTrue {
		p.Status.HealingGeneration = 0
		if l.healthyStatusAge(metav1.ConditionTrue) >= l.options.PollInterval {
			p.Status.Backoff = nil
		}
		// A failed healthCheck replaces nothing, since the fault may well be the site's.
		if p.Spec.HealthCheck != nil {
			o.health = l.runHealthCheck()
		}
	} else {
		notReplaced, err := l.heal(ctx)
		if err != nil || p.Status.Replacing != "" {
			return outcome{}, err // The write of that starts the next pass.
		}
		o.health.message += notReplaced
		// A server that is still installing Squid is noticed soon, and one that stays down is probed less often.
		o.retryAfter = min(o.retryAfter, max(l.options.transitionInterval, l.healthyStatusAge(metav1.ConditionFalse)/4))
	}
	var err error
	o.secret, err = secretFailure(l.publish(ctx, p, &l.credentials.Credentials))
	return o, err
}

// healthyStatusAge is how long the stored Healthy condition has had a status, or zero if it has another.
func (l *lifecycle) healthyStatusAge(status metav1.ConditionStatus) time.Duration {
	healthy := condition.Get(l.proxy.Status.Conditions, v1alpha1.ConditionHealthy)
	if healthy.Status != status {
		return 0
	}
	return l.options.clock.Since(healthy.LastTransitionTime.Time)
}
