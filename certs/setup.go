package certs

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
)

const (
	day                 = 24 * time.Hour
	defaultCALifetime   = 5 * 365 * day
	defaultLeafLifetime = 90 * day
	// minLifetime leaves a whole second, the resolution of a certificate's dates, for each stage of a rotation.
	minLifetime = 10 * time.Second
)

// Options configures Setup. Without Issue, only Secret and Clock are used.
type Options struct {
	// Secret holds the certificates.
	Secret types.NamespacedName
	// Hosts are the DNS names and IP addresses that the API server dials.
	Hosts []string
	// WebhookConfiguration names both the Mutating- and the ValidatingWebhookConfiguration.
	// Either may be absent or have no webhooks.
	WebhookConfiguration string
	// Issue makes this process issue, rotate and inject certificates while it is the leader.
	Issue bool
	// CALifetime defaults to five years.
	CALifetime time.Duration
	// LeafLifetime defaults to 90 days, or to CALifetime if that is shorter.
	LeafLifetime time.Duration
	// CertManager has cert-manager sign the certificates. Usher still injects the CA bundle.
	CertManager bool
	// Issuer is the issuer that cert-manager asks. With none, Usher keeps a CA Issuer in the Secret's namespace.
	Issuer cmmeta.IssuerReference
	// Clock defaults to the system's.
	Clock clock.Clock
}

// Setup returns a Source that fills once the manager runs, leader or not.
//
// The manager starts its webhook server before anything else, so hand that
// server Source.GetCertificate and make Source.Ready a readiness check.
func Setup(mgr ctrl.Manager, o Options) (*Source, error) {
	o = o.withDefaults()
	if err := o.validate(); err != nil {
		return nil, fmt.Errorf("certificate options: %w", err)
	}
	// A client of our own keeps Secrets out of the manager's cache, which would list them all.
	api, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("making the client for certificates: %w", err)
	}
	expiry, err := registerExpiryGauge()
	if err != nil {
		return nil, err
	}
	log := mgr.GetLogger().WithName("certs").WithValues("secret", o.Secret.String())
	source := &Source{secret: o.Secret, clock: o.Clock}
	if err := mgr.Add(&loader{api: api, source: source, expiry: expiry, log: log}); err != nil {
		return nil, fmt.Errorf("adding the certificate loader: %w", err)
	}
	if !o.Issue {
		return source, nil
	}
	err = mgr.Add(&issuer{
		api:           api,
		source:        source,
		secret:        o.Secret,
		configuration: o.WebhookConfiguration,
		planner:       planner{hosts: o.Hosts, caLifetime: o.CALifetime, leafLifetime: o.LeafLifetime},
		clock:         o.Clock,
		log:           log,
	})
	if err != nil {
		return nil, fmt.Errorf("adding the certificate issuer: %w", err)
	}
	return source, nil
}

func (o Options) withDefaults() Options {
	o.CALifetime = cmp.Or(o.CALifetime, defaultCALifetime)
	o.LeafLifetime = cmp.Or(o.LeafLifetime, min(defaultLeafLifetime, o.CALifetime))
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
	return o
}

func (o Options) validate() error {
	switch {
	case o.Secret.Namespace == "" || o.Secret.Name == "":
		return fmt.Errorf("the Secret %q needs both a namespace and a name", o.Secret)
	case !o.Issue:
		return nil
	case o.WebhookConfiguration == "":
		return errors.New("name the webhook configurations that should trust the CA")
	case len(o.Hosts) == 0:
		return errors.New("give at least one host that the API server dials")
	case o.LeafLifetime < minLifetime:
		return fmt.Errorf("a lifetime of %s leaves no time to rotate; give %s or more", o.LeafLifetime, minLifetime)
	case o.LeafLifetime > o.CALifetime:
		return fmt.Errorf("a certificate of %s would outlive its CA of %s; shorten the first", o.LeafLifetime, o.CALifetime)
	}
	for _, host := range o.Hosts {
		if net.ParseIP(host) == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(host))) > 0 {
			return fmt.Errorf("host %q is neither a DNS name nor an IP address; give it with no scheme or port", host)
		}
	}
	return nil
}
