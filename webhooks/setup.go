package webhooks

import (
	"context"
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

// The paths that the API server calls.
const (
	mutatePath   = "/mutate"
	validatePath = "/validate"
	probePath    = "/probe"
)

// maxUsageWait keeps a missing right from stopping the policies too. Until the listing, the ledger
// refuses what it cannot tell is safe.
const maxUsageWait = 30 * time.Second

// Setup adds the handlers to mgr's webhook server, and a readiness check that passes once the
// policies, the workload kinds and what budgets count are listed. The watches that it starts end with ctx.
// Close stopping some time before the server stops.
func Setup(ctx context.Context, mgr manager.Manager, settings review.Settings, usage *usagecache.Cache, stopping <-chan struct{}) error {
	cluster, err := view.NewLive(mgr.GetConfig(), client.Options{
		Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient(),
	})
	if err != nil {
		return err
	}
	if err := cluster.Watch(ctx, mgr.GetCache()); err != nil {
		return err
	}
	policies := &policyWatch{}
	if err := policies.follow(ctx, mgr, func(string) {}, forgetPolicy); err != nil {
		return err
	}
	workloads, err := watchWorkloads(mgr, func() {})
	if err != nil {
		return err
	}
	if _, err := follow(ctx, mgr, &v1alpha1.MemberCluster{}, func(*v1alpha1.MemberCluster) { rules.PrepareForWorks() }, func(string) {}); err != nil {
		return err
	}
	ledger := budget.NewLiveLedger(cluster.Client(), usage, cluster.Namespace)
	budgets, err := follow(ctx, mgr, &v1alpha1.Budget{}, ledger.Observe, ledger.Forget)
	if err != nil {
		return err
	}
	registerMetrics()

	a := &admitter{
		reviewer: &review.Reviewer{
			Settings: settings, View: cluster, Policies: policies.Snapshot, Workloads: workloads.current.Load, Ledger: ledger,
		},
		failures: newFailureReporter(mgr.GetClient()),
	}
	ready := make(chan struct{})
	shared := handler{ready: ready, stopping: stopping, intake: newIntake(), log: mgr.GetLogger().WithName("admission")}
	for path, answer := range map[string]answerFunc{mutatePath: a.mutate, validatePath: a.validate, probePath: a.probe} {
		mgr.GetWebhookServer().Register(path, shared.at(path, answer))
	}
	return errors.Join(
		// The manager starts this once its caches have synced.
		mgr.Add(everyReplica(func(ctx context.Context) error {
			if listed(ctx, policies.registration, budgets) && workloads.listed(ctx) {
				limited, cancel := context.WithTimeout(ctx, maxUsageWait)
				usage.WaitUntilListed(limited)
				cancel()
				close(ready)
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

// everyReplica is a runnable that needs no leadership.
type everyReplica func(context.Context) error

func (f everyReplica) Start(ctx context.Context) error { return f(ctx) }
func (everyReplica) NeedLeaderElection() bool          { return false }
