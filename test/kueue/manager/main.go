// Manager runs Kueue's own controllers for queues, Jobs, plain pods and ProvisioningRequests, its scheduler, and
// its webhooks for those kinds and for Deployments. Kueue's binary is not used, because it needs certificates at fixed
// paths. This listens only on loopback.
//
// It is a module of its own, since Kueue builds on other versions of Kubernetes than Usher does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	provreqv1 "k8s.io/autoscaler/cluster-autoscaler/apis/provisioningrequest/autoscaling.x-k8s.io/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	configapi "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	queuecache "sigs.k8s.io/kueue/pkg/cache/queue"
	schedulercache "sigs.k8s.io/kueue/pkg/cache/scheduler"
	"sigs.k8s.io/kueue/pkg/controller/admissionchecks/provisioning"
	"sigs.k8s.io/kueue/pkg/controller/core"
	"sigs.k8s.io/kueue/pkg/controller/core/indexer"
	"sigs.k8s.io/kueue/pkg/controller/jobframework"
	"sigs.k8s.io/kueue/pkg/controller/jobs/deployment"
	"sigs.k8s.io/kueue/pkg/controller/jobs/job"
	"sigs.k8s.io/kueue/pkg/controller/jobs/pod"
	"sigs.k8s.io/kueue/pkg/scheduler"
	"sigs.k8s.io/kueue/pkg/scheduler/preemption/expectations"
	"sigs.k8s.io/kueue/pkg/webhooks"
)

var (
	webhookPort = flag.Int("webhook-port", 0, "port of the webhooks on 127.0.0.1")
	certDir     = flag.String("cert-dir", "", "folder with the webhooks' tls.crt and tls.key")
)

func main() {
	flag.Parse() // controller-runtime declares --kubeconfig.
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), kueue.AddToScheme(scheme), provreqv1.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: *webhookPort, CertDir: *certDir}),
	})
	if err != nil {
		return err
	}
	fields, c := mgr.GetFieldIndexer(), mgr.GetClient()
	if err := errors.Join(indexer.Setup(ctx, fields), provisioning.SetupIndexer(ctx, fields), job.SetupIndexes(ctx, fields), pod.SetupIndexes(ctx, fields)); err != nil {
		return err
	}

	config := &configapi.Configuration{}
	configapi.SetDefaults_Configuration(config)
	cache, requeuer, preemptions := schedulercache.New(c), queuecache.NewRequeuer(), expectations.New()
	queues := queuecache.NewManager(c, cache, requeuer, queuecache.WithPreemptionExpectations(preemptions))
	if _, err := core.SetupControllers(mgr, queues, cache, config, nil, preemptions, nil); err != nil {
		return err
	}
	events := mgr.GetEventRecorderFor("kueue") //nolint:staticcheck // Kueue takes the older recorder.
	checks, err := provisioning.NewController(c, events, nil)
	if err != nil {
		return err
	}
	options := []jobframework.Option{jobframework.WithCache(cache), jobframework.WithQueues(queues), jobframework.WithManagedJobsNamespaceSelector(labels.Everything())}
	if err := setupWebhooks(mgr, options); err != nil {
		return err
	}
	for _, newReconciler := range []jobframework.ReconcilerFactory{job.NewReconciler, pod.NewReconciler} {
		reconciler, err := newReconciler(ctx, c, fields, events, options...)
		if err == nil {
			err = reconciler.SetupWithManager(mgr)
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(checks.SetupWithManager(mgr), mgr.Add(requeuer),
		mgr.Add(scheduler.New(queues, cache, c, events, scheduler.WithPreemptionExpectations(preemptions)))); err != nil {
		return err
	}
	go queues.CleanUpOnContext(ctx)
	go cache.CleanUpOnContext(ctx)
	return mgr.Start(ctx)
}

func setupWebhooks(mgr ctrl.Manager, options []jobframework.Option) error {
	// The pod webhook leaves alone the pods of the integrations that are enabled.
	for _, name := range []string{job.FrameworkName, pod.FrameworkName, deployment.FrameworkName} {
		jobframework.EnableIntegration(name)
	}
	_, err := webhooks.Setup(mgr, nil)
	return errors.Join(err, job.SetupWebhook(mgr, options...), pod.SetupWebhook(mgr, options...), deployment.SetupWebhook(mgr, options...))
}
