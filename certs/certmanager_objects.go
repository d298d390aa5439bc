package certs

import (
	"net"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/managed"
)

// The names of what Usher keeps for cert-manager. The RBAC markers repeat them.
const (
	selfSignedName = "usher-selfsigned"
	// caName is shared by a Certificate, its Secret and the Issuer that signs with it.
	caName      = "usher-webhook-ca"
	servingName = "usher-webhook"
	// issuedSecret is cert-manager's to write. No replica serves from it.
	issuedSecret = "usher-webhook-issued"
)

const longestCommonName = 64

// certManagerObjects returns the Issuers and Certificates to keep, each after those that it needs.
func certManagerObjects(o Options) []client.Object {
	if o.Issuer.Name != "" {
		// The key is left to cert-manager's default, RSA, which every issuer accepts.
		return []client.Object{servingCertificate(o, o.Issuer, "")}
	}
	namespace := o.Secret.Namespace
	return []client.Object{
		newIssuer(namespace, selfSignedName, cmapi.IssuerConfig{SelfSigned: &cmapi.SelfSignedIssuer{}}),
		newCertificate(namespace, caName, cmapi.ECDSAKeyAlgorithm, cmapi.CertificateSpec{
			SecretName: caName,
			IssuerRef:  localIssuer(selfSignedName),
			CommonName: caName,
			IsCA:       true,
			Duration:   &metav1.Duration{Duration: o.CALifetime},
		}),
		newIssuer(namespace, caName, cmapi.IssuerConfig{CA: &cmapi.CAIssuer{SecretName: caName}}),
		servingCertificate(o, localIssuer(caName), cmapi.ECDSAKeyAlgorithm),
	}
}

func servingCertificate(o Options, issuer cmmeta.IssuerReference, key cmapi.PrivateKeyAlgorithm) *cmapi.Certificate {
	spec := cmapi.CertificateSpec{
		SecretName: issuedSecret,
		IssuerRef:  issuer,
		Duration:   &metav1.Duration{Duration: o.LeafLifetime},
		Usages:     []cmapi.KeyUsage{cmapi.UsageDigitalSignature, cmapi.UsageServerAuth},
	}
	hosts := sets.List(hostSet(o.Hosts))
	for _, host := range hosts {
		if net.ParseIP(host) != nil {
			spec.IPAddresses = append(spec.IPAddresses, host)
		} else {
			spec.DNSNames = append(spec.DNSNames, host)
		}
	}
	// The API server ignores the common name, but some issuers insist on one.
	if len(hosts[0]) <= longestCommonName {
		spec.CommonName = hosts[0]
	}
	return newCertificate(o.Secret.Namespace, servingName, key, spec)
}

func newCertificate(namespace, name string, key cmapi.PrivateKeyAlgorithm, spec cmapi.CertificateSpec) *cmapi.Certificate {
	spec.PrivateKey = &cmapi.CertificatePrivateKey{Algorithm: key, RotationPolicy: cmapi.RotationPolicyAlways}
	spec.SecretTemplate = &cmapi.CertificateSecretTemplate{Labels: managed.Labels()}
	spec.RevisionHistoryLimit = new(int32(1))
	return &cmapi.Certificate{
		TypeMeta:   metav1.TypeMeta{APIVersion: cmapi.SchemeGroupVersion.String(), Kind: cmapi.CertificateKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: managed.Labels()},
		Spec:       spec,
	}
}

func newIssuer(namespace, name string, config cmapi.IssuerConfig) *cmapi.Issuer {
	return &cmapi.Issuer{
		TypeMeta:   metav1.TypeMeta{APIVersion: cmapi.SchemeGroupVersion.String(), Kind: cmapi.IssuerKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: managed.Labels()},
		Spec:       cmapi.IssuerSpec{IssuerConfig: config},
	}
}

func localIssuer(name string) cmmeta.IssuerReference {
	return cmmeta.IssuerReference{Group: cmapi.SchemeGroupVersion.Group, Kind: cmapi.IssuerKind, Name: name}
}
