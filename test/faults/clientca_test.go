package faults

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/usher-k8s/usher/test/harness"
)

// selfSigned returns a client certificate that is its own CA.
func selfSigned(t *testing.T, name string) (certPEM, keyPEM []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	encoded, keyErr := x509.MarshalECPrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})
}

func TestClientCA(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t, "kube-apiserver")
	tenantCert, tenantKey := selfSigned(t, "tenant")
	credentials := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(clientcmdapi.Config{AuthInfos: map[string]*clientcmdapi.AuthInfo{
		"usher-webhooks.usher-system.svc": {ClientCertificateData: cert, ClientKeyData: key},
	}}, credentials); err != nil {
		t.Fatal(err)
	}
	const plugin = "{name: %sAdmissionWebhook, configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %q}}"
	in := newCluster(t, harness.Namespace, fmt.Sprintf(plugin, "Validating", credentials), fmt.Sprintf(plugin, "Mutating", credentials))
	in.Run(t, "", "create", "namespace", in.namespace)
	in.Run(t, "", "create", "configmap", "callers", "-n", in.namespace, "--from-literal=ca.crt="+string(cert)+string(tenantCert))
	in.helm("install", "usher", chart, "--set", "webhooks.clientCA.configMap=callers,webhooks.clientCA.names={kube-apiserver}")
	in.startPods()
	in.awaitVerdict(in.addTeam(), true)

	showing := func(cert, key []byte) *http.Transport {
		pair, err := tls.X509KeyPair(cert, key)
		in.must(err)
		transport := unverified.Clone()
		transport.TLSClientConfig.Certificates = []tls.Certificate{pair}
		return transport
	}
	secret, replica := in.AwaitRotation(t), in.webhooks[0]
	for name, tc := range map[string]struct{ got, want int }{
		"the secret alone":         {replica.call(unverified, secret), http.StatusForbidden},
		"the certificate alone":    {replica.call(showing(cert, key), ""), http.StatusForbidden},
		"a certificate of another": {replica.call(showing(tenantCert, tenantKey), secret), 0},
		"both":                     {replica.call(showing(cert, key), secret), http.StatusBadRequest},
	} {
		if tc.got != tc.want {
			t.Errorf("%s got status %d, want %d", name, tc.got, tc.want)
		}
	}
}
