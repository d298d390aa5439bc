package certs

import (
	"crypto/x509"
	"slices"
	"time"
)

// step is one change to the Secret. Its value is the line that is logged for it.
type step string

const (
	stepNone      step = ""
	stepNewCA     step = "Issued a new CA"
	stepNewLeaf   step = "Issued a new serving certificate"
	stepRetireCAs step = "Stopped trusting the old CAs"
)

// plan is the state to store, the step that led to it, and when to look again.
type plan struct {
	state
	step step
	wake time.Time
}

// planner decides how the Secret changes. It does no I/O and reads no clock.
//
// A CA rotates in three steps with a wait between them, so that the API server
// trusts whichever leaf a replica serves: add the CA, switch the leaf, drop the old CA.
type planner struct {
	hosts                    []string
	caLifetime, leafLifetime time.Duration
}

// propagation is how long API servers get to see a new caBundle. They do not report it.
func (p planner) propagation() time.Duration { return min(30*time.Second, p.leafLifetime/10) }

// overlap is how long replicas get to load a new leaf before the old one is distrusted.
func (p planner) overlap() time.Duration { return min(time.Hour, p.leafLifetime/3) }

// usableState returns what is usable of the stored state. Replicas go on serving
// from memory when the Secret has lost its bundle, so then, and only then, the
// CAs that are trusted elsewhere are taken in.
func usableState(stored state, elsewhere []*x509.Certificate, now time.Time) state {
	s := stored.withoutExpired(now)
	awaitsLeaf := s.signer() != nil && s.leaf == nil
	if s.leafCA() != nil || awaitsLeaf {
		return s
	}
	for _, ca := range elsewhere {
		if !expired(ca, now) && !slices.ContainsFunc(s.trusted, ca.Equal) {
			s.trusted = append(s.trusted, ca)
		}
	}
	if s.leafCA() == nil {
		s.leaf = nil
	}
	return s
}

// decide returns the step that is due for a usable state, or else when to ask
// again. trustedSince is since when every webhook has trusted the signer, and
// is zero while one does not.
func (p planner) decide(s state, trustedSince, now time.Time) (step, time.Time) {
	signer := s.signer()
	if signer == nil {
		return stepNewCA, now
	}
	next, at := p.nextWithSameCA(signer, s, trustedSince, now)
	if rotation := renewalTime(signer); next == stepNone || !rotation.After(at) || !rotation.After(now) {
		next, at = stepNewCA, rotation
	}
	if at.After(now) {
		return stepNone, at
	}
	return next, now
}

// nextWithSameCA returns the next step that needs no new CA, and its time.
func (p planner) nextWithSameCA(signer *x509.Certificate, s state, trustedSince, now time.Time) (step, time.Time) {
	hasOldCAs := len(s.trusted) > 1
	if !signer.Equal(s.leafCA()) {
		switch {
		case trustedSince.IsZero():
			return stepNone, time.Time{}
		case hasOldCAs:
			return stepNewLeaf, trustedSince.Add(p.propagation())
		default:
			// No replica has a working leaf of another CA, so waiting would protect nothing.
			return stepNewLeaf, now
		}
	}
	if !namesExactly(s.leaf.Leaf, p.hosts) {
		return stepNewLeaf, now
	}
	renewal, retirement := renewalTime(s.leaf.Leaf), issuedAt(s.leaf.Leaf).Add(p.overlap())
	if hasOldCAs && retirement.Before(renewal) {
		return stepRetireCAs, retirement
	}
	return stepNewLeaf, renewal
}

// apply returns the state after a step.
func (p planner) apply(next step, s state, now time.Time) (_ state, err error) {
	switch next {
	case stepNewCA:
		var ca *x509.Certificate
		ca, s.caKey, err = newCA(now, p.caLifetime)
		s.trusted = append([]*x509.Certificate{ca}, s.trusted...)
	case stepNewLeaf:
		s.leaf, err = newLeaf(s.signer(), s.caKey, p.hosts, now, p.leafLifetime)
	case stepRetireCAs:
		s.trusted = []*x509.Certificate{s.signer()}
	case stepNone:
	}
	return s, err
}

// renewalTime leaves a third of a certificate's life for noticing that renewal fails.
func renewalTime(cert *x509.Certificate) time.Time {
	return cert.NotAfter.Add(-max(0, cert.NotAfter.Sub(issuedAt(cert))/3))
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
