package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// clientCertificate is a CA if it has no parent.
func clientCertificate(t *testing.T, name string, usage x509.ExtKeyUsage, parent *tls.Certificate) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{usage},
		IsCA: parent == nil, BasicConstraintsValid: true,
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, &key.PublicKey, parent.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func TestVerifyClients(t *testing.T) {
	const client = x509.ExtKeyUsageClientAuth
	ca, other := clientCertificate(t, "ca", x509.ExtKeyUsageAny, nil), clientCertificate(t, "ca", x509.ExtKeyUsageAny, nil)
	file := filepath.Join(t.TempDir(), "ca.crt")
	write := func(content []byte) {
		if err := os.WriteFile(file, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write([]byte("no PEM"))
	if _, err := VerifyClients(file, nil); err == nil || !strings.Contains(err.Error(), "holds no certificate") {
		t.Errorf("a file with no CA: %v", err)
	}
	write(encodeCertificates(ca.Leaf))
	option, err := VerifyClients(file, []string{"apiserver"})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(r.TLS.PeerCertificates)) }))
	server.TLS, server.Config.ErrorLog = &tls.Config{}, stdlog.New(io.Discard, "", 0)
	option(server.TLS)
	server.StartTLS()
	defer server.Close()
	// shown returns how many certificates the handler saw.
	shown := func(certificate *tls.Certificate) string {
		transport := server.Client().Transport.(*http.Transport).Clone()
		defer transport.CloseIdleConnections()
		transport.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
		response, err := (&http.Client{Transport: transport}).Get(server.URL)
		if err != nil {
			return "refused"
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	ofOther := clientCertificate(t, "apiserver", client, other)
	for name, tc := range map[string]struct {
		certificate *tls.Certificate
		want        string
	}{
		"the API server's": {clientCertificate(t, "apiserver", client, ca), "1"},
		"none":             {&tls.Certificate{}, "0"},
		"another name":     {clientCertificate(t, "tenant", client, ca), "refused"},
		"a server's":       {clientCertificate(t, "apiserver", x509.ExtKeyUsageServerAuth, ca), "refused"},
		"of another CA":    {ofOther, "refused"},
	} {
		if got := shown(tc.certificate); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
	write(encodeCertificates(ca.Leaf, other.Leaf))
	if got := shown(ofOther); got != "1" {
		t.Errorf("once its CA is in the file, got %s", got)
	}
}
