package certs

import (
	"bytes"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/internal/kube/managed"
)

// The Secret's keys beside tls.crt and tls.key.
const (
	caBundleKey = "ca.crt"
	caKeyKey    = "ca.key"
)

// state is the content of the Secret. A part that is absent or damaged is nil.
type state struct {
	// trusted is the CA bundle: one CA, or several during a rotation.
	trusted []*x509.Certificate
	// caKey belongs to the newest CA. Older ones never sign again, and with cert-manager there is none.
	caKey crypto.Signer
	leaf  *tls.Certificate
}

// decode keeps the parts that parse. It drops the parsers' errors, which could
// quote key material, since the remedy is the same whatever they say.
func decode(data map[string][]byte) state {
	s := state{trusted: decodeCertificates(data[caBundleKey])}
	if key, err := pki.DecodePrivateKeyBytes(data[caKeyKey]); err == nil {
		s.caKey = key
	}
	if leaf, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]); err == nil && leaf.Leaf != nil {
		s.leaf = &leaf
	}
	if s.chain() == nil {
		s.leaf = nil
	}
	return s
}

// encode always sets the leaf's keys, so that a damaged leaf is cleared.
func (s state) encode() (data map[string][]byte, err error) {
	data = map[string][]byte{caBundleKey: encodeCertificates(s.trusted...), corev1.TLSCertKey: {}, corev1.TLSPrivateKeyKey: {}}
	if s.caKey != nil {
		data[caKeyKey], err = pki.EncodePKCS8PrivateKey(s.caKey)
		if err != nil {
			return nil, fmt.Errorf("encoding the CA's key: %w", err)
		}
	}
	if s.leaf != nil {
		data[corev1.TLSCertKey] = encodeCertificates(s.chain()...)
		data[corev1.TLSPrivateKeyKey], err = pki.EncodePKCS8PrivateKey(s.leaf.PrivateKey)
		if err != nil {
			return nil, fmt.Errorf("encoding the serving key: %w", err)
		}
	}
	return data, nil
}

// signer returns the trusted CA whose key we hold, or nil.
func (s state) signer() *x509.Certificate {
	if s.caKey == nil {
		return nil
	}
	for _, ca := range s.trusted {
		if ours, err := pki.PublicKeyMatchesCertificate(s.caKey.Public(), ca); err == nil && ours && ca.IsCA {
			return ca
		}
	}
	return nil
}

// chain returns the leaf and the intermediates that are served with it.
func (s state) chain() []*x509.Certificate {
	if s.leaf == nil {
		return nil
	}
	chain, _ := x509.ParseCertificates(slices.Concat(s.leaf.Certificate...)) // A damaged chain gives none.
	return chain
}

// leafCA returns the trusted certificate that the leaf chains to, or nil.
func (s state) leafCA() *x509.Certificate {
	chain := s.chain()
	for i, cert := range chain {
		if i > 0 && chain[i-1].CheckSignatureFrom(cert) != nil {
			break
		}
		for _, ca := range s.trusted {
			if cert.Equal(ca) || cert.CheckSignatureFrom(ca) == nil {
				return ca
			}
		}
	}
	return nil
}

func (s state) withoutExpired(now time.Time) state {
	isExpired := func(cert *x509.Certificate) bool { return expired(cert, now) }
	s.trusted = slices.DeleteFunc(slices.Clone(s.trusted), isExpired)
	if slices.ContainsFunc(s.chain(), isExpired) {
		s.leaf = nil
	}
	return s
}

func expired(cert *x509.Certificate, now time.Time) bool {
	return !now.Before(cert.NotAfter)
}

func decodeCertificates(bundle []byte) []*x509.Certificate {
	certs, _ := pki.DecodeX509CertificateSetBytes(bundle) // A damaged bundle gives none.
	return certs
}

func encodeCertificates(certs ...*x509.Certificate) []byte {
	bundle, _ := certutil.EncodeCertificates(certs...) // It writes to memory, which cannot fail.
	return bundle
}

const fieldManager = "usher-certs"

// readSecret returns the live Secret, or a new one with no resource version.
func readSecret(ctx context.Context, api clients, key types.NamespacedName) (*corev1.Secret, error) {
	secret, err := api.core.Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: key.Namespace,
				Name:      key.Name,
				Labels:    managed.Labels(),
			},
			// The API server warns about a Secret of type TLS with no leaf, as ours is at first.
			Type: corev1.SecretTypeOpaque,
		}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Secret: %w", err)
	}
	return secret, nil
}

// writeSecret stores a state by compare-and-swap, unless the Secret already
// holds it, and reports whether it wrote. Keys that are not ours stay.
func writeSecret(ctx context.Context, api clients, read *corev1.Secret, s state) (bool, error) {
	ours, err := s.encode()
	if err != nil {
		return false, err
	}
	secret := read.DeepCopy()
	secret.Data = map[string][]byte{}
	maps.Copy(secret.Data, read.Data)
	delete(secret.Data, caKeyKey)
	maps.Copy(secret.Data, ours)
	if maps.EqualFunc(secret.Data, read.Data, bytes.Equal) {
		return false, nil
	}
	secrets, create := api.core.Secrets(secret.Namespace), read.ResourceVersion == ""
	if create {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: fieldManager})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	switch {
	case err == nil:
		return true, nil
	case create && apierrors.IsNotFound(err):
		return false, fmt.Errorf("the Secret's namespace does not exist; run `kubectl create namespace %s`", secret.Namespace)
	case ptr.Deref(read.Immutable, false):
		return false, fmt.Errorf("the Secret is immutable; delete it and Usher will make a new one: %w", err)
	default:
		return false, fmt.Errorf("writing the Secret: %w", err)
	}
}
