package main

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/usher-k8s/usher/api/v1alpha1"
	proxycontroller "github.com/usher-k8s/usher/controllers/proxy"
	"github.com/usher-k8s/usher/controllers/reservation"
	workcontroller "github.com/usher-k8s/usher/controllers/work"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/ec2"
	"github.com/usher-k8s/usher/internal/egress/provider/hetzner"
)

type serveFlags struct {
	kubeconfigFlags
	admissionFlags
	certificates certificateFlags
	gateways     runnerFlags

	run                                                []string
	webhookAddress, healthAddress, metricsAddress      string
	webhookURL, webhookService                         string
	leaderElect, metricsAuth, screens                  bool
	lease, shutdownDelay, usageInterval, auditInterval time.Duration
	auditReports                                       bool
	logLevel                                           string

	proxy       proxycontroller.Options
	reservation reservation.Options
	work        workcontroller.Options
}

func (f *serveFlags) bind(flags *pflag.FlagSet) {
	f.kubeconfigFlags.bind(flags)
	f.admissionFlags.bind(flags)
	f.certificates.bind(flags)
	f.gateways.bind(flags)
	flags.StringSliceVar(&f.run, "run", []string{"webhooks", "controllers"}, "what this process runs: webhooks, controllers or both")
	flags.StringVar(&f.webhookAddress, "webhook-address", ":9443", "address on which to serve the webhooks")
	flags.StringVar(&f.healthAddress, "health-address", ":8081", "address on which to serve /healthz and /readyz; 0 for none")
	flags.StringVar(&f.metricsAddress, "metrics-address", ":8080", "address on which to serve /metrics; 0 for none")
	flags.BoolVar(&f.metricsAuth, "metrics-auth", false, "serve /metrics over TLS, and only to callers whom RBAC lets get it")
	flags.StringVar(&f.webhookService, "webhook-service", "usher-webhooks", "Service in Usher's namespace whose port 443 leads to the webhooks")
	flags.StringVar(&f.webhookURL, "webhook-url", "", "URL at which the API server reaches the webhooks, in place of the Service")
	flags.BoolVar(&f.screens, "screens", true, "let the API server pass objects that meet the policies without calling the webhooks")
	flags.BoolVar(&f.leaderElect, "leader-elect", true, "run the controllers in only one process at a time")
	flags.DurationVar(&f.lease, "leader-lease", time.Minute,
		"how long after a leader's death another takes over; a leader exits once it has not reached the API server for 5/6 of this")
	flags.DurationVar(&f.shutdownDelay, "shutdown-delay", 0, "how long to keep serving, not ready, after SIGTERM")
	flags.DurationVar(&f.auditInterval, "audit-interval", 10*time.Minute, "time between audits of the stored objects; 0 for none")
	flags.BoolVar(&f.auditReports, "audit-reports", true, "write the audit's findings to openreports.io Reports, where that CRD is installed")
	flags.DurationVar(&f.usageInterval, "usage-interval", time.Minute, "least time between two writes of one budget's hours")
	flags.StringVar(&f.logLevel, "log-level", "info", "error, info, or debug, which adds a line for each review")

	f.proxy.Drivers = map[v1alpha1.ProxyProviderType]provider.Driver{v1alpha1.ProviderHetzner: hetzner.Open, v1alpha1.ProviderEC2: ec2.Open}
	flags.StringVar(&f.proxy.InstallationID, "installation-id", "",
		"tells this installation's proxy instances and Works from those of a clone (default derived from the cluster and --system-namespace)")
	flags.StringSliceVar(&f.proxy.Endpoints, "provider-endpoints", nil, "URLs that a ProxyProvider's spec.endpoint may name")
	flags.StringVar(&f.proxy.LocalDir, "local-provider-dir", "", "allow the Local proxy provider, with its state in this folder")
	flags.StringSliceVar(&f.proxy.LocalAllowDestinations, "local-provider-allow-destinations", nil,
		"CIDRs that Local proxies connect to although they are not public")
	flags.StringSliceVar(&f.proxy.ProbeExternalCIDRs, "probe-external-cidrs", nil, "CIDRs inside which External proxies are probed although they are not public")
	flags.BoolVar(&f.proxy.ProbePublic, "probe-public", true, "probe External proxies that have a public address")
	flags.StringSliceVar(&f.proxy.NoProxy, "no-proxy", nil, "domains, addresses and CIDRs to add to the NO_PROXY of every proxy and pool")
	flags.DurationVar(&f.proxy.PollInterval, "proxy-poll-interval", 30*time.Second, "time between looks at a settled proxy")
	flags.StringVar(&f.reservation.Image, "reservation-image", "", "image of the placeholder pods (default Kubernetes' pause image)")

	flags.DurationVar(&f.work.ProbeInterval, "member-probe-interval", 10*time.Second, "time between probes of a member cluster")
	flags.DurationVar(&f.work.ProbeTimeout, "member-probe-timeout", 5*time.Second,
		"how long a probe may take; two failures in a row make a member unreachable")
}

func (f *serveFlags) runs(part string) bool { return slices.Contains(f.run, part) }

func (f *serveFlags) replicasLease() types.NamespacedName {
	return types.NamespacedName{Namespace: f.namespace, Name: replicasLease}
}

func (f *serveFlags) validate() error {
	if len(f.run) == 0 || slices.ContainsFunc(f.run, func(part string) bool { return part != "webhooks" && part != "controllers" }) {
		return fmt.Errorf("--run is %q; use webhooks, controllers, or both with a comma", f.run)
	}
	_, port, _ := net.SplitHostPort(f.webhookAddress)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return fmt.Errorf("--webhook-address is %q; write it as 127.0.0.1:9443 or :9443", f.webhookAddress)
	}
	if f.caps.MaxPods <= 0 || f.caps.MaxValidUntil < time.Second || f.caps.MaxBooking < time.Second {
		return errors.New("--reservation-max-pods must be 1 or more, and --reservation-max-wait and --reservation-max-booking 1s or more")
	}
	if f.work.ProbeInterval <= 0 || f.work.ProbeTimeout <= 0 {
		return errors.New("--member-probe-interval and --member-probe-timeout must be above zero, such as 10s")
	}
	if f.usageInterval < time.Second {
		return fmt.Errorf("--usage-interval is %s; give 1s or more", f.usageInterval)
	}
	if f.lease < 6*time.Second {
		return fmt.Errorf("--leader-lease is %s, too short to renew; give 6s or more", f.lease)
	}
	return nil
}

func (f *serveFlags) metricsOptions() metricsserver.Options {
	options := metricsserver.Options{BindAddress: f.metricsAddress}
	if f.metricsAuth {
		options.SecureServing, options.FilterProvider = true, filters.WithAuthenticationAndAuthorization
	}
	return options
}

// clientConfig says how the API server reaches the webhooks, and which names it then verifies.
func (f *serveFlags) clientConfig() (config admissionregistrationv1.WebhookClientConfig, hosts []string, err error) {
	if f.webhookURL == "" {
		config.Service = &admissionregistrationv1.ServiceReference{Namespace: f.namespace, Name: f.webhookService, Port: new(int32(443))}
		return config, []string{f.webhookService + "." + f.namespace + ".svc"}, nil
	}
	parsed, err := url.Parse(f.webhookURL)
	if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil || parsed.RawQuery+parsed.Fragment != "" {
		return config, nil, errors.New("--webhook-url must look like https://127.0.0.1:9443, with no user or query")
	}
	config.URL = &f.webhookURL
	return config, []string{parsed.Hostname()}, nil
}
