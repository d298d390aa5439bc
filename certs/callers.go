package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
)

// VerifyClients returns an option that makes a server refuse a client certificate unless a CA in
// caFile has signed it, and it has one of names, if there are any. The file is read for each connection,
// so a new CA needs no restart.
//
// A client with no certificate gets as far as the handler, which must refuse it. It can say why, which
// a failed handshake cannot, and the readiness check needs no certificate.
func VerifyClients(caFile string, names []string) (func(*tls.Config), error) {
	if _, err := readClientCAs(caFile); err != nil {
		return nil, err
	}
	return func(c *tls.Config) {
		c.ClientAuth = tls.RequestClientCert
		c.VerifyConnection = func(connection tls.ConnectionState) error {
			if len(connection.PeerCertificates) == 0 {
				return nil
			}
			return verifyClient(connection.PeerCertificates, caFile, names)
		}
	}, nil
}

func verifyClient(chain []*x509.Certificate, caFile string, names []string) error {
	roots, err := readClientCAs(caFile)
	if err != nil {
		return err
	}
	leaf := chain[0]
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: pool(chain[1:]), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		return fmt.Errorf("the client's certificate does not verify against %s: %w", caFile, err)
	}
	hasName := func(name string) bool { return name == leaf.Subject.CommonName || slices.Contains(leaf.DNSNames, name) }
	if len(names) > 0 && !slices.ContainsFunc(names, hasName) {
		return fmt.Errorf("the client's certificate is for %.100q, and not for one of %q", leaf.Subject.CommonName, names)
	}
	return nil
}

func readClientCAs(file string) (*x509.CertPool, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("reading the client CAs: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(content) {
		return nil, fmt.Errorf("%s holds no certificate; give it the CA of the API server's client certificate, as PEM", file)
	}
	return roots, nil
}
