package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/audit"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// tick is how soon a new or changed policy is audited.
const tick = 2 * time.Second

// Options configures the audit.
type Options struct {
	// Interval is the time between two audits of a policy that has not changed. Zero turns it off.
	Interval time.Duration
	// Settings are those of the webhooks.
	Settings review.Settings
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
	a := &auditor{Options: o, client: mgr.GetClient(), live: live}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := a.auditWhatIsDue(ctx); err != nil && ctx.Err() == nil {
				mgr.GetLogger().WithName("audit").Error(err, "Could not finish an audit")
			}
		}, min(tick, o.Interval))
		return nil
	}))
}

type auditor struct {
	Options
	client client.Client
	live   *view.Live

	// lastRound is when all policies were last audited, and audited has the generations since.
	lastRound time.Time
	audited   map[version]bool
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
	if time.Since(a.lastRound) >= a.Interval {
		a.lastRound, a.audited = time.Now(), map[version]bool{}
	}
	if !slices.ContainsFunc(list.Items, a.isDue) {
		return nil
	}
	return traced(ctx, "", func(ctx context.Context) error { return a.audit(ctx, list.Items) })
}

func (a *auditor) isDue(source v1alpha1.Policy) bool {
	return !a.audited[version{source.UID, source.Generation}]
}

// traced gives a step the span of a reconcile. A round, which is of many policies, has no name.
func traced(ctx context.Context, policyName string, step func(context.Context) error) error {
	_, err := telemetry.Reconciler("audit", &v1alpha1.Policy{}, reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{}, step(ctx)
	})).Reconcile(ctx, reconcile.Request{NamespacedName: types.NamespacedName{Name: policyName}})
	return err
}

func (a *auditor) audit(ctx context.Context, sources []v1alpha1.Policy) error {
	telemetry.RecordAction(ctx, "audit")
	// Policies are compiled for the audit and then dropped, since audits are far apart.
	var all, due []*policy.Policy
	tallies := map[*policy.Policy]*tally{}
	for i, source := range sources {
		if a.isDue(source) || len(source.Spec.Defaults)+len(source.Spec.Mutations) > 0 {
			all = append(all, policy.Compile(&sources[i]))
		}
		if a.isDue(source) {
			p := all[len(all)-1]
			due, tallies[p] = append(due, p), &tally{source: &sources[i]}
		}
	}
	if err := a.walk(ctx, policy.NewSet(all...), due, tallies); err != nil {
		return err
	}
	var errs []error
	for _, p := range due {
		err := traced(ctx, p.Name, func(ctx context.Context) error { return tallies[p].publish(ctx, a.client) })
		a.audited[version{p.UID, p.Generation}], errs = err == nil, append(errs, err)
	}
	lastAudit.SetToCurrentTime()
	return errors.Join(errs...)
}

func (a *auditor) walk(ctx context.Context, set *policy.Set, due []*policy.Policy, tallies map[*policy.Policy]*tally) error {
	return (&audit.Auditor{
		Reviewer: &review.Reviewer{
			Settings: a.Settings,
			View:     view.Remember(a.live),
			Policies: func() *policy.Set { return set },
		},
		Client: a.live.Client(), Discovery: a.live.Discovery(), Policies: due,
		Judged: func(request policy.Request, verdict review.Verdict) {
			for _, p := range verdict.Matched {
				tallies[p].add(&request, &verdict)
			}
		},
		Missed: func(policies []*policy.Policy, err error) {
			for _, p := range policies {
				tallies[p].miss(err)
			}
		},
	}).Run(ctx)
}
