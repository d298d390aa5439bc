package certs

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
)

const (
	// longestSleep limits how late a step can be when a timer stands still in a suspended machine.
	longestSleep   = 10 * time.Minute
	requestTimeout = 30 * time.Second
	firstRetry     = 100 * time.Millisecond
	longestRetry   = 10 * time.Second
)

// issuer keeps the Secret and the webhook configurations up to date. Its watches
// only wake it: it acts on live reads, so a stale cache cannot undo a rotation.
type issuer struct {
	api           clients
	source        *Source
	configuration string
	planner       planner
	clock         clock.Clock
	log           logr.Logger
	// certManager is nil when Usher signs for itself.
	certManager *certManager

	// trusted records since when every webhook has trusted the newest CA, and served since
	// when the Secret has had a leaf of it. A new leader knows neither and starts
	// the wait again, which only delays the rotation.
	trusted, served heldSince
}

// NeedLeaderElection is true to spare work. Two issuers at once are still safe.
func (*issuer) NeedLeaderElection() bool { return true }

// Start issues certificates until the context ends.
func (i *issuer) Start(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	watched := append(configurationWatches(i.api, i.configuration), secretWatch(i.api, i.source.secret))
	if i.certManager != nil {
		watched = append(watched, i.certManager.watches()...)
	}
	var watches sync.WaitGroup
	for _, w := range watched {
		watches.Go(func() { w.run(logr.NewContext(ctx, i.log), notify) })
	}
	i.loop(ctx, changed)
	watches.Wait()
	return nil
}

func (i *issuer) loop(ctx context.Context, changed <-chan struct{}) {
	// The limit keeps a fight with another CA injector from flooding the API server.
	limiter := rate.NewLimiter(5, 20)
	var failing failures
	for limiter.Wait(ctx) == nil {
		wake, err := i.reconcile(ctx)
		switch {
		case err == nil:
			failing = failures{}
			sleep(ctx, i.clock, wake, changed)
		case ctx.Err() != nil, apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
			// We are stopping, or someone else wrote first and we read again.
		default:
			// A retry waits for the API server, which lives in real time whatever our clock says.
			sleep(ctx, clock.RealClock{}, failing.add(i.log, err, time.Now()), changed)
		}
	}
}

// failures tracks consecutive failed reconciles.
type failures struct {
	since time.Time
	retry time.Duration
	cause string
}

// add logs a failure and returns when to try again.
func (f *failures) add(log logr.Logger, err error, now time.Time) time.Time {
	if f.since.IsZero() {
		f.since = now
	}
	f.retry = min(max(2*f.retry, firstRetry), longestRetry)
	if _, waiting := errors.AsType[waitingError](err); !waiting || now.Sub(f.since) >= issuanceTimeout {
		log.Error(err, "Cannot keep the certificates up to date", "retryIn", f.retry.String())
	} else if err.Error() != f.cause {
		log.Info("Waiting for cert-manager", "cause", err.Error())
		f.cause, f.retry = err.Error(), firstRetry
	}
	return now.Add(f.retry)
}

// reconcile takes at most one step and returns when the next is due.
func (i *issuer) reconcile(ctx context.Context) (time.Time, error) {
	if i.certManager == nil {
		return i.advance(ctx, i.selfIssue)
	}
	// Whatever is wrong with cert-manager, the Secret and the bundles are still repaired.
	o, certManagerErr := i.certManager.readIssued(ctx, i.clock.Now())
	wake, err := i.advance(ctx, func(s state, configs configurations, now time.Time) (plan, error) {
		return i.promote(o, s, configs, now), nil
	})
	return wake, cmp.Or(err, certManagerErr)
}

func (i *issuer) selfIssue(s state, configs configurations, now time.Time) (p plan, err error) {
	signer := s.signer()
	p.step, p.wake = i.planner.decide(s, i.trusted.observe(signer, signer != nil && configs.allTrust(signer), now), now)
	p.state, err = i.planner.apply(p.step, s, now)
	return p, err
}

func (i *issuer) promote(o *issuedCert, s state, configs configurations, now time.Time) plan {
	if o == nil || o.outdated && s.leaf != nil {
		i.trusted, i.served = heldSince{}, heldSince{}
		return plan{state: s, wake: now.Add(longestSleep)}
	}
	signedLeaf := state{trusted: []*x509.Certificate{o.ca}, leaf: s.leaf}.leafCA() != nil
	return i.planner.planPromotion(s, *o, i.trusted.observe(o.ca, configs.allTrust(o.ca), now), i.served.observe(o.ca, signedLeaf, now), now)
}

// advance reads the live state, asks decide for a plan, and stores and injects the result.
func (i *issuer) advance(ctx context.Context, decide func(state, configurations, time.Time) (plan, error)) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Configurations are read first. If another issuer injects a bundle newer
	// than the Secret that we go on to read, our patch then meets a conflict.
	configs, err := readConfigurations(ctx, i.api.admission, i.configuration)
	if err != nil {
		return time.Time{}, err
	}
	secret, err := readSecret(ctx, i.api, i.source.secret)
	if err != nil {
		return time.Time{}, err
	}

	now := i.clock.Now()
	elsewhere := slices.Concat(append(configs.bundles(), decodeCertificates(i.source.CABundle()))...)
	p, err := decide(usableState(decode(secret.Data), elsewhere, now), configs, now)
	if err != nil || len(p.trusted) == 0 {
		return p.wake, err
	}

	wrote, err := writeSecret(ctx, i.api, secret, p.state)
	switch {
	case err != nil:
		return time.Time{}, err
	case wrote && p.step == stepNone:
		i.log.Info("Repaired the Secret")
	case wrote:
		i.log.Info(string(p.step), "ca", p.trusted[0].Subject.CommonName, "trustedCAs", len(p.trusted))
	}
	injected, err := i.inject(ctx, configs, encodeCertificates(p.trusted...))
	if wrote || injected {
		return now, err
	}
	return earliest(p.wake, now.Add(longestSleep)), err
}

// heldSince records since when a condition has been true of one CA without a break.
type heldSince struct {
	ca   *x509.Certificate
	time time.Time
}

// observe records whether the condition holds, and returns since when. That is zero while it does not.
func (s *heldSince) observe(ca *x509.Certificate, holds bool, now time.Time) time.Time {
	switch {
	case !holds:
		*s = heldSince{}
	case !ca.Equal(s.ca):
		*s = heldSince{ca, now}
	}
	return s.time
}

// inject goes on past a failure, so that one configuration cannot hold up the other's repair.
func (i *issuer) inject(ctx context.Context, configs configurations, bundle []byte) (injected bool, failure error) {
	for _, c := range configs {
		changed, err := c.inject(ctx, i.api.admission, bundle)
		if err != nil {
			failure = err
		}
		if changed {
			injected = true
			i.log.Info("Updated the CA bundle", "configuration", c.resource+"/"+c.Name)
		}
	}
	return injected, failure
}

// sleep returns at the given time, on a change, or when the context ends.
func sleep(ctx context.Context, c clock.Clock, until time.Time, changed <-chan struct{}) {
	timer := c.NewTimer(until.Sub(c.Now()))
	defer timer.Stop()
	// Checking after the timer is set catches a clock that jumped in between.
	if !c.Now().Before(until) {
		return
	}
	select {
	case <-timer.C():
	case <-changed:
	case <-ctx.Done():
	}
}
