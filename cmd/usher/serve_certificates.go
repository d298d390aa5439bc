package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/certs"
)

// certificateFlags say who issues the webhooks' certificate and for how long, and whose certificates they trust.
type certificateFlags struct {
	caLifetime, leafLifetime time.Duration
	certManager              bool
	issuer, clientCAFile     string
	clientNames              []string
}

func (f *certificateFlags) bind(flags *pflag.FlagSet) {
	flags.DurationVar(&f.caLifetime, "ca-lifetime", 0, "how long the CA of the webhooks' certificate lasts (default five years)")
	flags.DurationVar(&f.leafLifetime, "certificate-lifetime", 0, "how long the webhooks' certificate lasts (default 90 days)")
	flags.BoolVar(&f.certManager, "cert-manager", false, "have cert-manager issue the webhooks' certificate")
	flags.StringVar(&f.issuer, "cert-manager-issuer", "",
		"issuer to ask, as Issuer/name, ClusterIssuer/name or Kind.group/name; implies --cert-manager")
	flags.StringVar(&f.clientCAFile, "client-ca-file", "", "PEM file of the CAs of the API server's client certificate, which the webhooks then require")
	flags.StringSliceVar(&f.clientNames, "client-names", nil, "common names or DNS names, of which that certificate must have one (default any)")
}

// callers returns what makes a server verify its clients, if the flags ask for that.
func (f *certificateFlags) callers() (func(*tls.Config), error) {
	if f.clientCAFile != "" {
		return certs.VerifyClients(f.clientCAFile, f.clientNames)
	}
	if len(f.clientNames) > 0 {
		return nil, errors.New("--client-names would be ignored; also give --client-ca-file")
	}
	return func(*tls.Config) {}, nil
}

func (f *certificateFlags) apply(o *certs.Options) (err error) {
	o.CALifetime, o.LeafLifetime, o.CertManager = f.caLifetime, f.leafLifetime, f.certManager || f.issuer != ""
	if f.issuer == "" {
		return nil
	}
	if f.caLifetime != 0 {
		return errors.New("--ca-lifetime does not apply to the CA behind --cert-manager-issuer; drop one of them")
	}
	o.Issuer, err = parseIssuer(f.issuer)
	return err
}

func parseIssuer(text string) (cmmeta.IssuerReference, error) {
	const builtIn = "cert-manager.io"
	kind, name, _ := strings.Cut(text, "/")
	gk := schema.ParseGroupKind(kind)
	if gk.Group == "" {
		gk.Group = builtIn
	}
	if len(validation.IsDNS1123Subdomain(name))+len(validation.IsDNS1123Subdomain(gk.Group))+len(validation.IsDNS1035Label(strings.ToLower(gk.Kind))) > 0 ||
		gk.Group == builtIn && gk.Kind != "Issuer" && gk.Kind != "ClusterIssuer" {
		return cmmeta.IssuerReference{}, fmt.Errorf(
			"--cert-manager-issuer is %q; write Issuer/name, ClusterIssuer/name or, for an external issuer, Kind.group/name", text)
	}
	return cmmeta.IssuerReference{Group: gk.Group, Kind: gk.Kind, Name: name}, nil
}

func setupCertificates(mgr manager.Manager, f *serveFlags, hosts []string) (*certs.Source, error) {
	o := certs.Options{
		Secret:               types.NamespacedName{Namespace: f.namespace, Name: certificateSecret},
		Hosts:                hosts,
		WebhookConfiguration: configurationName,
		Issue:                f.runs("controllers"),
	}
	if err := f.certificates.apply(&o); err != nil {
		return nil, err
	}
	return certs.Setup(mgr, o)
}
