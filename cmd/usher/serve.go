package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/certs"
	workcontroller "github.com/usher-k8s/usher/controllers/work"
	"github.com/usher-k8s/usher/internal/capacity/budget/usagecache"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/rewind"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
	"github.com/usher-k8s/usher/internal/telemetry"
	"github.com/usher-k8s/usher/webhooks"
)

// The names of what Usher keeps in the cluster for itself.
const (
	configurationName = "usher"
	certificateSecret = "usher-webhook-tls"
	replicasLease     = "usher-webhooks"
	leaderLease       = "usher-controllers"
)

// budgetClock is set only in a build for tests.
var budgetClock clock.PassiveClock

func newServeCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the webhooks, the controllers, or both",
		Long: `Run the webhooks, the controllers, or both.

The controllers issue the webhooks' certificate and register them with the API server,
so some process must run them. Give both parts the same namespace, exemption, reservation
and webhook URL flags.`,
		Example: "  usher serve --webhook-address 127.0.0.1:9443 --webhook-url https://127.0.0.1:9443",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), &flags) },
	}
	flags.bind(cmd.Flags())
	return cmd
}

func serve(stopping context.Context, f *serveFlags) error {
	logger, err := newLogger(f.logLevel)
	if err := errors.Join(err, f.validate()); err != nil {
		return err
	}
	log.SetLogger(logger)
	klog.SetLogger(logger)
	stopTracing, err := telemetry.Start(stopping, version(), logger.WithName("tracing"))
	if err != nil {
		return err
	}
	defer stopTracing()
	// The heap is mostly caches and policies. Collecting it more often costs a request little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}

	// The API server keeps sending for a moment after a pod is told to stop.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	defer cancel()
	context.AfterFunc(stopping, func() { time.AfterFunc(f.shutdownDelay, cancel) })

	mgr, err := newManager(ctx, stopping.Done(), f)
	if err != nil {
		return err
	}
	if err := errors.Join(
		mgr.Add(rewind.Detector{Cache: mgr.GetCache(), Live: mgr.GetAPIReader()}),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("not-stopping", func(*http.Request) error { return stopping.Err() }),
	); err != nil {
		return err
	}
	logger.Info("Starting Usher", "version", version(), "run", f.run)
	return mgr.Start(ctx)
}

// newLogger stops at debug: at higher verbosity client-go logs whole responses, Secrets too.
func newLogger(level string) (logr.Logger, error) {
	levels := map[string]zapcore.Level{"error": zap.ErrorLevel, "info": zap.InfoLevel, "debug": zap.DebugLevel}
	if _, ok := levels[level]; !ok {
		return logr.Logger{}, fmt.Errorf("--log-level is %q; use error, info or debug", level)
	}
	config := zap.NewProductionConfig()
	config.Level.SetLevel(levels[level])
	config.DisableStacktrace, config.DisableCaller = true, true
	config.EncoderConfig.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	logger, err := config.Build()
	if err != nil {
		return logr.Logger{}, err
	}
	zap.RedirectStdLog(logger) // net/http writes there.
	return zapr.NewLogger(logger), nil
}

func newManager(ctx context.Context, stopping <-chan struct{}, f *serveFlags) (manager.Manager, error) {
	config, err := f.restConfig()
	if err != nil {
		return nil, err
	}
	address, hosts, err := f.clientConfig()
	if err != nil {
		return nil, err
	}

	verifyCallers, err := f.certificates.callers()
	if err != nil {
		return nil, err
	}

	var certificates *certs.Source
	tlsConfig := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return certificates.GetCertificate(hello) }}
	verifyCallers(tlsConfig)
	mgr, err := manager.New(config, manager.Options{
		Scheme:                        kinds.Scheme(),
		Cache:                         workcontroller.CacheOptions(),
		HealthProbeBindAddress:        f.healthAddress,
		Metrics:                       f.metricsOptions(),
		LeaderElection:                f.leaderElect && f.runs("controllers"),
		LeaderElectionID:              leaderLease,
		LeaderElectionNamespace:       f.namespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &f.lease,
		RenewDeadline:                 new(f.lease * 5 / 6),
		RetryPeriod:                   new(f.lease / 30),
		WebhookServer:                 webhooks.NewServer(f.webhookAddress, tlsConfig),
	})
	if err != nil {
		return nil, err
	}
	if err := checkInstalled(mgr); err != nil {
		return nil, err
	}
	if certificates, err = setupCertificates(mgr, f, hosts); err != nil {
		return nil, err
	}
	return mgr, setupParts(ctx, stopping, mgr, f, certificates, address)
}

// setupParts adds what --run names.
func setupParts(
	ctx context.Context, stopping <-chan struct{}, mgr manager.Manager, f *serveFlags, certificates *certs.Source, address admissionregistrationv1.WebhookClientConfig,
) error {
	caches, err := setupCaches(ctx, mgr, f)
	if err != nil {
		return err
	}
	if f.runs("webhooks") {
		err = setupWebhooks(ctx, mgr, f, certificates, webhooks.Options{Usage: caches.usage, Stopping: stopping})
	}
	if err == nil && f.runs("controllers") {
		err = setupControllers(ctx, mgr, f, caches, webhooks.RegistrarOptions{
			Settings: f.settings(), Name: configurationName, Lease: f.replicasLease(), Address: address, CABundle: certificates.CABundle, Screens: f.screens,
		})
	}
	return err
}

func setupWebhooks(ctx context.Context, mgr manager.Manager, f *serveFlags, certificates *certs.Source, o webhooks.Options) error {
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("finding the name of this replica: %w", err)
	}
	// On the node's network, the host's name is not the pod's.
	o.Pod = cmp.Or(os.Getenv("POD_NAME"), host)
	o.Settings, o.Configuration, o.Lease = f.settings(), configurationName, f.replicasLease()
	o.ClientCertificates = f.certificates.clientCAFile != ""
	listening := mgr.GetWebhookServer().StartedChecker()
	return errors.Join(webhooks.Setup(ctx, mgr, o), mgr.AddReadyzCheck("serving", func(r *http.Request) error {
		if err := certificates.Ready(r); err != nil {
			return err
		}
		return listening(r)
	}))
}

func checkInstalled(mgr manager.Manager) error {
	_, err := mgr.GetRESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind("Policy").GroupKind())
	if meta.IsNoMatchError(err) {
		return errors.New("the cluster lacks Usher's CRDs; run kubectl apply --server-side -R -f config/crd")
	} else if err != nil {
		return fmt.Errorf("reaching the API server: %w", err)
	}
	return nil
}

// caches are what the parts of one process share.
type caches struct {
	pods  *trimcache.Cache[corev1.Pod]
	usage *usagecache.Cache
	// newPodFactory is nil unless the controllers run.
	newPodFactory pod.NewFactory
}

func setupCaches(ctx context.Context, mgr manager.Manager, f *serveFlags) (c caches, err error) {
	if c.pods, err = trimcache.SetupPods(mgr); err != nil {
		return c, err
	}
	if f.runs("controllers") {
		if c.newPodFactory, err = webhooks.SetupPodFactory(ctx, mgr, f.settings()); err != nil {
			return c, err
		}
	}
	direct, err := client.NewWithWatch(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return c, fmt.Errorf("creating a client: %w", err)
	}
	c.usage = usagecache.New(usagecache.Options{
		Client: direct, Pods: c.pods, ExemptNamespaces: f.settings().Exemptions.AllNamespaces(), NewPodFactory: c.newPodFactory, Clock: budgetClock,
	})
	return c, mgr.Add(c.usage)
}
