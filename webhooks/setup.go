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
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
)

// The paths that the API server calls.
const (
	mutatePath   = "/mutate"
	validatePath = "/validate"
	probePath    = "/probe"
)

// Options configures the webhooks.
type Options struct {
	// Namespace is Usher's own.
	Namespace string
	// ExemptNamespaces are skipped on built-in kinds, as kube-system and Namespace always are.
	ExemptNamespaces []string
	// MaxPods, MaxValidUntil and MaxBooking limit a request of the reserve class. Zero is the default.
	MaxPods                   int64
	MaxValidUntil, MaxBooking time.Duration
	// NoGPUClasses makes the label that names a GPUClass do nothing.
	NoGPUClasses bool
	// NoReservations says that nothing provisions the reserve class, so no pod is to wait for that.
	NoReservations bool
	// NoProxies and NoMemberClusters have the author of a Proxy, and of a Work, warned that nothing acts on it.
	NoProxies, NoMemberClusters bool
	// Stopping, if set, is closed some time before the server stops.
	Stopping <-chan struct{}
}

func (o Options) settings() review.Settings {
	return review.Settings{
		Namespace:        o.Namespace,
		NoGPUClasses:     o.NoGPUClasses,
		NoReservations:   o.NoReservations,
		NoProxies:        o.NoProxies,
		NoMemberClusters: o.NoMemberClusters,
		Exemptions:       review.Exemptions{Namespaces: append([]string{o.Namespace}, o.ExemptNamespaces...)},
		Caps:             reserve.Caps{MaxPods: o.MaxPods, MaxValidUntil: o.MaxValidUntil, MaxBooking: o.MaxBooking},
	}
}

// Setup adds the handlers to mgr's webhook server, and a readiness check that passes once the
// policies are listed. The watches that it starts end with ctx.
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
	policies := &policyWatch{}
	if err := policies.follow(ctx, mgr, func(string) {}, forgetPolicy); err != nil {
		return err
	}
	if _, err := follow(ctx, mgr, &v1alpha1.MemberCluster{}, func(*v1alpha1.MemberCluster) { review.PrepareForWorks() }, func(string) {}); err != nil {
		return err
	}
	registerMetrics()

	a := &admitter{
		reviewer: &review.Reviewer{Settings: o.settings(), View: cluster, Policies: policies.Snapshot, Ledger: budget.NewLiveLedger(cluster.Client())},
		failures: newFailureReporter(mgr.GetClient()),
	}
	ready := make(chan struct{})
	shared := handler{ready: ready, stopping: o.Stopping, intake: newIntake(), log: mgr.GetLogger().WithName("admission")}
	for path, answer := range map[string]answerFunc{mutatePath: a.mutate, validatePath: a.validate, probePath: a.probe} {
		mgr.GetWebhookServer().Register(path, shared.at(path, answer))
	}
	return errors.Join(
		// The manager starts this once its caches have synced.
		mgr.Add(everyReplica(func(ctx context.Context) error {
			if listed(ctx, policies.registration) {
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
