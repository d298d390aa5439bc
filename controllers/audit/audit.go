package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/audit"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// pollInterval is how soon a new or changed policy is audited.
const pollInterval = 2 * time.Second

// Options configures the audit.
type Options struct {
	// Interval is the time between two audits of a policy that has not changed. Zero turns it off.
	Interval time.Duration
	// Settings are those of the webhooks.
	Settings review.Settings
	// Workloads gives the current workload kinds. A change makes every policy due.
	Workloads func() *pod.Workloads
	// WaitForWorkloads returns once Workloads has those that are stored, or ctx ends.
	WaitForWorkloads func(ctx context.Context) bool
	// Reports says whether to write Reports where the cluster has their CRD.
	Reports bool
}

// Setup adds the audit to mgr. It runs in the leader.
func Setup(mgr manager.Manager, o Options) error {
	if o.Interval <= 0 {
		return nil
	}
	live, err := view.NewLive(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	registerMetrics()
	a := &auditor{Options: o, client: mgr.GetClient(), live: live, clock: clock.RealClock{}}
	if o.Reports {
		reports, err := newReportClient(mgr)
		if err != nil {
			return err
		}
		a.reporter = &reporter{client: reports, discovery: live.Discovery()}
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		// An audit without some kinds would take their findings for mended.
		o.WaitForWorkloads(ctx)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := a.auditWhatIsDue(ctx); err != nil && ctx.Err() == nil {
				mgr.GetLogger().WithName("audit").Error(err, "Could not finish an audit")
			}
		}, min(pollInterval, o.Interval))
		return nil
	}))
}

// liveView reads the cluster with no cache.
type liveView interface {
	view.View
	Client() client.Client
	Discovery() discovery.DiscoveryInterface
}

type auditor struct {
	Options
	client client.Client
	live   liveView
	clock  clock.PassiveClock
	// reporter is nil if reports are off.
	reporter *reporter

	// lastRound is when all policies were last audited, and audited has the generations since.
	lastRound time.Time
	audited   map[version]bool
	// workloads are the kinds of that round.
	workloads *pod.Workloads
}

type version struct {
	uid        types.UID
	generation int64
}

func (a *auditor) auditWhatIsDue(ctx context.Context) error {
	var list v1alpha1.PolicyList
	if err := a.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing Policies: %w", err)
	}
	keepMetricsOf(list.Items)
	var discoveryErr error
	if a.reporter != nil {
		discoveryErr = a.reporter.discover(a.clock.Now(), min(discoveryInterval, a.Interval))
	}
	// A report has the findings of all policies, so a change to one starts a round.
	if workloads := a.Workloads(); a.clock.Since(a.lastRound) >= a.Interval || workloads != a.workloads || a.reporter.isDue(list.Items) {
		a.lastRound, a.audited, a.workloads = a.clock.Now(), map[version]bool{}, workloads
		if a.reporter != nil {
			a.reporter.reported = nil
		}
	}
	if !slices.ContainsFunc(list.Items, a.isDue) && !a.reporter.isDue(list.Items) {
		return discoveryErr
	}
	return errors.Join(discoveryErr, traced(ctx, "", func(ctx context.Context) error { return a.audit(ctx, list.Items) }))
}

func (a *auditor) isDue(source v1alpha1.Policy) bool {
	return !a.audited[version{source.UID, source.Generation}]
}

// traced runs step in the span of a reconcile. policyName is empty for a round over many policies.
func traced(ctx context.Context, policyName string, step func(context.Context) error) error {
	_, err := telemetry.Reconciler("audit", &v1alpha1.Policy{}, reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{}, step(ctx)
	})).Reconcile(ctx, reconcile.Request{NamespacedName: types.NamespacedName{Name: policyName}})
	return err
}

func (a *auditor) audit(ctx context.Context, sources []v1alpha1.Policy) error {
	telemetry.RecordAction(ctx, "audit")
	// Policies are compiled for the audit and then dropped, since audits are far apart. One that is
	// not due is still needed if it mutates the pods of templates.
	var all, due []*policy.Policy
	summaries := map[*policy.Policy]*summary{}
	for i, source := range sources {
		if a.isDue(source) || len(source.Spec.Defaults)+len(source.Spec.Mutations) > 0 {
			all = append(all, policy.Compile(&sources[i]))
		}
		if a.isDue(source) {
			p := all[len(all)-1]
			due, summaries[p] = append(due, p), &summary{source: &sources[i], byRule: map[string]int64{}}
		}
	}
	var found *collection
	if a.reporter.isDue(sources) {
		found = newCollection(sources)
	}
	if err := a.walk(ctx, policy.NewSet(all...), due, summaries, found); err != nil {
		return err
	}
	var errs []error
	if found != nil {
		// A report that cannot be written waits for the next round, which costs too much to repeat at once.
		a.reporter.reported = versionsOf(sources)
		errs = append(errs, a.reporter.publish(ctx, found, a.clock.Now()))
	}
	for _, p := range due {
		err := traced(ctx, p.Name, func(ctx context.Context) error { return summaries[p].publish(ctx, a.client, a.clock.Now()) })
		a.audited[version{p.UID, p.Generation}] = err == nil
		errs = append(errs, err)
	}
	lastAudit.SetToCurrentTime()
	return errors.Join(errs...)
}

// walk adds to the summaries, and to found unless that is nil.
func (a *auditor) walk(ctx context.Context, set *policy.Set, due []*policy.Policy, summaries map[*policy.Policy]*summary, found *collection) error {
	return (&audit.Auditor{
		Reviewer: &review.Reviewer{
			Settings:  a.Settings,
			View:      view.Remember(a.live),
			Policies:  func() *policy.Set { return set },
			Workloads: a.Workloads,
		},
		Client: a.live.Client(), Discovery: a.live.Discovery(), Policies: due,
		Judged: func(request policy.Request, verdict review.Verdict) {
			for _, p := range verdict.Matched {
				summaries[p].add(&verdict)
			}
			if found != nil && len(verdict.Violations) > 0 {
				object := &unstructured.Unstructured{Object: request.Object}
				found.add(object.GetNamespace(), findingsOf(object, &verdict))
			}
		},
		Missed: func(policies []*policy.Policy, err error) {
			for _, p := range policies {
				summaries[p].markIncomplete(err)
			}
			if found != nil {
				found.miss(policies, err)
			}
		},
	}).Run(ctx)
}
