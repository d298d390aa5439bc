package webhooks

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/budget/usagecache"
)

// The paths that the API server calls, before their secret.
const (
	mutatePath   = "/mutate"
	validatePath = "/validate"
	probePath    = "/probe"
)

// maxUsageWait keeps a missing right from stopping the policies too. Until the listing, the ledger
// refuses what it cannot tell is safe.
const maxUsageWait = 30 * time.Second

// Options configures a replica of the webhooks.
type Options struct {
	review.Settings
	// Configuration names the two webhook configurations, and Lease is that of RegistrarOptions.
	Configuration string
	Lease         client.ObjectKey
	// Pod is the name under which the Service lists this replica.
	Pod string
	// ClientCertificates means that the server verifies them, and that a caller must show one.
	ClientCertificates bool
	Usage              *usagecache.Cache
	// Stopping is closed some time before the server stops.
	Stopping <-chan struct{}
}

// Setup adds the handlers to mgr's webhook server, and a readiness check that passes once the
// policies, the workload kinds, what budgets count and what policies look up are listed. The watches that it starts end with ctx.
func Setup(ctx context.Context, mgr manager.Manager, o Options) error {
	cluster, err := view.NewLive(mgr.GetConfig(), client.Options{
		Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient(),
	})
	if err != nil {
		return err
	}
	if err := cluster.Watch(ctx, mgr.GetCache()); err != nil {
		return err
	}
	policies := &policyWatch{lookups: cluster.WatchLookups(ctx)}
	if err := errors.Join(policies.follow(ctx, mgr, func(string) {}, forgetPolicy), countUnpublished(ctx, mgr)); err != nil {
		return err
	}
	workloads, err := watchWorkloads(mgr, func() {})
	if err != nil {
		return err
	}
	if _, err := follow(ctx, mgr, &v1alpha1.MemberCluster{}, func(*v1alpha1.MemberCluster) { rules.PrepareForWorks() }, func(string) {}); err != nil {
		return err
	}
	ledger := budget.NewLiveLedger(cluster.Client(), o.Usage, cluster.Namespace)
	budgets, err := follow(ctx, mgr, &v1alpha1.Budget{}, ledger.Observe, ledger.Forget)
	if err != nil {
		return err
	}
	registerMetrics()

	a := &admitter{
		reviewer: &review.Reviewer{
			Settings: o.Settings, View: cluster, Policies: policies.Snapshot, Workloads: workloads.current.Load, Ledger: ledger,
		},
		failures: newFailureReporter(mgr.GetClient()), process: rand.Text(),
	}
	ready := make(chan struct{})
	requestRotation, err := serve(ctx, mgr, o, a, ready)
	if err != nil {
		return err
	}
	return errors.Join(
		// The manager starts this once its caches have synced.
		mgr.Add(everyReplica(func(ctx context.Context) error {
			if listed(ctx, policies.registration, budgets) && workloads.listed(ctx) {
				limited, cancel := context.WithTimeout(ctx, maxUsageWait)
				o.Usage.WaitUntilListed(limited)
				policies.lookups.Wait(limited)
				cancel()
				close(ready)
				// The calls that failed while this replica was away have told their requesters the secret.
				requestRotation()
				a.failures.run(ctx)
			}
			return nil
		})),
		mgr.AddReadyzCheck("policies", func(*http.Request) error {
			select {
			case <-ready:
				return nil
			default:
				return errNotReady
			}
		}),
	)
}

// serve registers the handlers behind their gate.
func serve(ctx context.Context, mgr manager.Manager, o Options, a *admitter, ready <-chan struct{}) (requestRotation func(), _ error) {
	accepted, err := watchAcceptedPaths(ctx, mgr, o.Configuration)
	if err != nil {
		return nil, err
	}
	replica := &announcer{client: mgr.GetClient(), lease: o.Lease, replica: o.Pod, next: accepted.next}
	entrance := gate{accepted: accepted, needsCertificate: o.ClientCertificates, exposed: replica.requestRotation}
	shared := handler{ready: ready, stopping: o.Stopping, intake: newIntake(), log: mgr.GetLogger().WithName("admission")}
	for path, answer := range map[string]answerFunc{mutatePath: a.mutate, validatePath: a.validate, probePath: a.probe} {
		// The server's own logs and metrics name the pattern, never the secret.
		for _, pattern := range []string{path, path + "/{secret}"} {
			mgr.GetWebhookServer().Register(pattern, entrance.before(shared.at(path, answer)))
		}
	}
	return replica.requestRotation, mgr.Add(everyReplica(replica.run))
}

// everyReplica is a runnable that needs no leadership.
type everyReplica func(context.Context) error

func (f everyReplica) Start(ctx context.Context) error { return f(ctx) }
func (everyReplica) NeedLeaderElection() bool          { return false }
