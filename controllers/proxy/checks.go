package proxy

import (
	"context"
	"hash/crc32"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

const (
	checkTimeout = 10 * time.Second
	// A namespace's checks share one of checkLanes, each of which runs checksPerLane at a time.
	checkLanes    = 64
	checksPerLane = 32
)

// checks runs the probes whose duration a tenant decides. They run outside the controller's
// workers, so that one namespace's silent hosts do not hold up every Proxy.
type checks struct {
	maxAge time.Duration
	lanes  [checkLanes]chan struct{}

	mu     sync.Mutex
	queue  workqueue.TypedInterface[reconcile.Request]
	latest map[types.NamespacedName]*check
}

type check struct {
	// inputs are whatever the result depends on.
	inputs  any
	started time.Time
	running bool
	found   finding
}

func newChecks(interval time.Duration) *checks {
	// Half the interval, so that a poll which comes a little early still starts a check.
	c := &checks{maxAge: interval / 2, latest: map[types.NamespacedName]*check{}}
	for i := range c.lanes {
		c.lanes[i] = make(chan struct{}, checksPerLane)
	}
	return c
}

// Start makes checks a source of the controller, which starts a pass when a result changes.
func (c *checks) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = queue
	return nil
}

func (*checks) String() string { return "the results of probes" }

// result returns the last finding for a Proxy, and calls run in the background if a new one is
// due. Until there is one, the stored condition stands, so a restart of Usher changes no status.
func (c *checks) result(p *v1alpha1.Proxy, inputs any, run func(context.Context) finding) finding {
	key := client.ObjectKeyFromObject(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.latest[key]
	if last == nil || last.inputs != inputs {
		last = &check{inputs: inputs, found: finding{metav1.ConditionUnknown, v1alpha1.ReasonNotProbed, "the first probe has not finished"}}
		if stored := condition.Get(p.Status.Conditions, v1alpha1.ConditionHealthy); stored.ObservedGeneration == p.Generation && stored.Message != noInstance.message {
			last.found = finding{stored.Status, stored.Reason, stored.Message}
		}
		c.latest[key] = last
	}
	if !last.running && time.Since(last.started) >= c.maxAge {
		last.running, last.started = true, time.Now()
		go c.run(key, last, run)
	}
	return last.found
}

func (c *checks) run(key types.NamespacedName, this *check, run func(context.Context) finding) {
	lane := c.lanes[crc32.ChecksumIEEE([]byte(key.Namespace))%checkLanes]
	lane <- struct{}{}
	defer func() { <-lane }()
	c.mu.Lock()
	outdated := c.latest[key] != this || c.queue.ShuttingDown()
	c.mu.Unlock()
	if outdated {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	found := run(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	if found != this.found {
		c.queue.Add(reconcile.Request{NamespacedName: key})
	}
	this.running, this.found = false, found
}

func (c *checks) forget(key types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.latest, key)
}
