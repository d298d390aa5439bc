package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	stepTrustCA step = "Began to trust the CA of cert-manager's certificate"
	stepPromote step = "Published cert-manager's certificate"
)

// issuedCert is a serving certificate that cert-manager signed, and the one certificate to trust for it.
type issuedCert struct {
	leaf *tls.Certificate
	ca   *x509.Certificate
	// outdated says that it may not be what Usher now asks for.
	outdated bool
}

// newIssuedCert verifies the content of cert-manager's Secret as the API server would.
func newIssuedCert(data map[string][]byte, hosts []string, now time.Time) (*issuedCert, error) {
	s := decode(data)
	if s.leaf == nil {
		return nil, errors.New("tls.crt and tls.key are not a pair")
	}
	chain := s.chain()
	if len(s.trusted) == 0 {
		// Some issuers give no ca.crt. The top of the chain serves as well, even if it is the leaf.
		s.trusted = chain[len(chain)-1:]
	}
	// A certificate from a clock that is ahead of ours is early, not wrong.
	paths, err := chain[0].Verify(x509.VerifyOptions{
		Roots: pool(s.trusted), Intermediates: pool(chain[1:]), CurrentTime: latest(now, chain[0].NotBefore),
	})
	if err == nil {
		err = verifyHosts(chain[0], hosts)
	}
	if err != nil {
		return nil, fmt.Errorf("the API server would refuse tls.crt: %w", err)
	}
	// Serving only the verified path keeps a stray or expired certificate in tls.crt from counting.
	path := paths[0]
	s.leaf.Certificate = nil
	for _, cert := range path[:max(1, len(path)-1)] {
		s.leaf.Certificate = append(s.leaf.Certificate, cert.Raw)
	}
	return &issuedCert{leaf: s.leaf, ca: path[len(path)-1]}, nil
}

// checkValidUntil fails if a CA above the leaf expires before the leaf's renewal. cert-manager
// neither shortens a certificate to fit its CA nor reissues it when the CA is renewed.
func (o issuedCert) checkValidUntil(renewal time.Time) error {
	for _, ca := range append(state{leaf: o.leaf}.chain()[1:], o.ca) {
		if expired(ca, renewal) {
			return fmt.Errorf("the issuer's CA %q expires at %s, before cert-manager renews Certificate %s; renew the CA, then delete Secret %s",
				ca.Subject.CommonName, ca.NotAfter.Format(time.RFC3339), servingName, issuedSecret)
		}
	}
	return nil
}

// planPromotion moves a usable state at most one step toward an issued certificate, through the
// stages of a self-issued rotation. trustedSince is since when every webhook has
// trusted its CA, and servedSince since when the stored leaf has been signed by
// that CA. Each is zero while that is not so.
func (p planner) planPromotion(s state, o issuedCert, trustedSince, servedSince, now time.Time) plan {
	next, step, at := s, stepNone, now
	switch {
	case !slices.ContainsFunc(s.trusted, o.ca.Equal):
		next.trusted, step = append([]*x509.Certificate{o.ca}, s.trusted...), stepTrustCA
	case trustedSince.IsZero():
		at = now.Add(longestSleep)
	case s.leaf == nil || !slices.EqualFunc(s.leaf.Certificate, o.leaf.Certificate, bytes.Equal):
		next.leaf, next.caKey, step = o.leaf, nil, stepPromote
		if p.mayBeServing(s) {
			// cert-manager does not backdate, so the wait also covers an API server whose clock is behind.
			at = latest(trustedSince, o.leaf.Leaf.NotBefore).Add(p.propagation())
		}
	case len(s.trusted) > 1:
		next.trusted, step, at = []*x509.Certificate{o.ca}, stepRetireCAs, servedSince.Add(p.overlap())
	default:
		at = now.Add(longestSleep)
	}
	if at.After(now) {
		return plan{state: s, wake: at}
	}
	return plan{state: next, step: step, wake: now}
}

// mayBeServing reports whether a replica may have a working leaf, which a wait would protect.
func (p planner) mayBeServing(s state) bool {
	if s.leaf == nil {
		return len(s.trusted) > 1
	}
	return verifyHosts(s.leaf.Leaf, p.hosts) == nil
}

func verifyHosts(leaf *x509.Certificate, hosts []string) error {
	for _, host := range hosts {
		if err := leaf.VerifyHostname(host); err != nil {
			return err
		}
	}
	return nil
}

func pool(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}
