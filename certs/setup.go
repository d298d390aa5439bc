package certs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	cmclient "github.com/cert-manager/cert-manager/pkg/client/clientset/versioned/typed/certmanager/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/text/phrase"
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
	// LeafLifetime defaults to 90 days, or to the longest that CALifetime allows.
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
	api, err := newClients(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("making the client for certificates: %w", err)
	}
	log := mgr.GetLogger().WithName("certs").WithValues("secret", o.Secret.String())
	source := &Source{secret: o.Secret, clock: o.Clock}
	if err := mgr.Add(&loader{api: api, source: source, expiry: expiryGauge(), log: log}); err != nil {
		return nil, fmt.Errorf("adding the certificate loader: %w", err)
	}
	if !o.Issue {
		return source, nil
	}
	i := &issuer{
		api:           api,
		source:        source,
		configuration: o.WebhookConfiguration,
		planner:       planner{hosts: o.Hosts, caLifetime: o.CALifetime, leafLifetime: o.LeafLifetime},
		clock:         o.Clock,
		log:           log,
	}
	if o.CertManager {
		cm, err := cmclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
		if err != nil {
			return nil, fmt.Errorf("making the client for cert-manager: %w", err)
		}
		i.certManager = &certManager{
			api: api, cm: cm, namespace: o.Secret.Namespace, hosts: o.Hosts,
			objects: certManagerObjects(o), applied: map[client.Object]revision{},
		}
	}
	if err := mgr.Add(i); err != nil {
		return nil, fmt.Errorf("adding the certificate issuer: %w", err)
	}
	return source, nil
}

func (o Options) withDefaults() Options {
	o.CALifetime = cmp.Or(o.CALifetime, defaultCALifetime)
	o.LeafLifetime = cmp.Or(o.LeafLifetime, min(defaultLeafLifetime, o.longestLeaf()))
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
	return o
}

// longestLeaf is the longest lifetime that keeps a leaf within its CA's.
func (o Options) longestLeaf() time.Duration {
	switch {
	case !o.CertManager:
		return o.CALifetime
	case o.Issuer.Name != "":
		return math.MaxInt64
	default:
		// cert-manager signs for the full lifetime until it renews the CA, which has a third of its own left by then.
		return o.CALifetime / 3
	}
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
		return fmt.Errorf("a lifetime of %s leaves no time to rotate; give %s or more", phrase.Duration(o.LeafLifetime), phrase.Duration(minLifetime))
	case o.CertManager && o.LeafLifetime < cmapi.MinimumCertificateDuration:
		return fmt.Errorf("cert-manager refuses a certificate of %s; give it %s or more, and its CA three times that",
			phrase.Duration(o.LeafLifetime), phrase.Duration(cmapi.MinimumCertificateDuration))
	case o.LeafLifetime > o.longestLeaf():
		return fmt.Errorf("a certificate of %s would outlive its CA of %s; give it %s or less",
			phrase.Duration(o.LeafLifetime), phrase.Duration(o.CALifetime), phrase.Duration(o.longestLeaf()))
	}
	for _, host := range o.Hosts {
		if net.ParseIP(host) == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(host))) > 0 {
			return fmt.Errorf("host %q is neither a DNS name nor an IP address; give it with no scheme or port", host)
		}
	}
	return nil
}
