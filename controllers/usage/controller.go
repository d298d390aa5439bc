// Package usage meters every Budget, and keeps its records and the hours in its status.
package usage

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget/usagecache"
	"github.com/usher-k8s/usher/internal/capacity/hours"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

const (
	// stepInterval is how soon an edit to a budget or a namespace takes effect. A write waits only two seconds for
	// the hours of a new budget.
	stepInterval = 500 * time.Millisecond
	// flushTimeout is well within the time for which a leader that stops keeps its lease.
	flushTimeout = 5 * time.Second
	stepTimeout  = 2 * time.Minute
)

// Options configures the controller. Each field is required.
type Options struct {
	Usage *usagecache.Cache
	// Pods and Requests are subscribed to once there is a Budget.
	Pods     *trimcache.Cache[corev1.Pod]
	Requests *trimcache.Cache[provreqv1.ProvisioningRequest]
	// PlaceholderNamespace has the pods that hold reserved capacity.
	PlaceholderNamespace string
	// Interval is the least time between two writes for one budget.
	Interval time.Duration
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, o Options) error {
	meter := hours.NewMeter(o.Usage, clock.RealClock{}, o.PlaceholderNamespace)
	recorder := &hours.Recorder{Client: o.Usage.Client, Meter: meter, Interval: o.Interval}
	proxies := trimcache.ForKind[v1alpha1.Proxy, v1alpha1.ProxyList](o.Usage.Client)
	works := trimcache.ForKind[v1alpha1.Work, v1alpha1.WorkList](o.Usage.Client)
	subscribe := sync.OnceFunc(func() {
		o.Pods.Subscribe(meter.Pods())
		o.Requests.Subscribe(meter.Requests())
		proxies.Subscribe(meter.Proxies())
		works.Subscribe(meter.Works())
	})
	step := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		var budgets v1alpha1.BudgetList
		if err := mgr.GetCache().List(ctx, &budgets, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		if len(budgets.Items) > 0 {
			subscribe()
		}
		return recorder.Step(ctx, budgets.Items)
	}
	return errors.Join(mgr.Add(proxies), mgr.Add(works), mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := step(ctx); err != nil && ctx.Err() == nil {
				mgr.GetLogger().Error(err, "Cannot record usage; trying again, and nothing is lost meanwhile")
			}
		}, min(stepInterval, o.Interval/2))
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := recorder.Flush(ctx); err != nil {
			mgr.GetLogger().Error(err, "Cannot record the last minutes of usage; the next leader counts what it can of them")
		}
		return nil
	})))
}
