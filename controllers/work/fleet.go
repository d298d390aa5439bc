package work

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/member"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// fleet is what the two controllers share: how each member is reached, and which Works are on it.
type fleet struct {
	queue atomic.Pointer[queue]

	mu    sync.Mutex
	links map[string]link
	works map[types.NamespacedName]*tracked
}

// link is the outcome of a member's latest probe: a connection, or the reason that there is none.
type link struct {
	connection *member.Connection
	// kubeconfig is a digest of the one that the connection was made from.
	kubeconfig [32]byte
	reason     string
}

// tracked is what lasts from one pass of a Work to the next.
type tracked struct {
	cluster   string
	health    v1alpha1.Health
	workState workState
}

// workState belongs to the Work's pass, and needs no lock. It is dropped when its epoch changes.
type workState struct {
	epoch         epoch
	pacer         pacer
	healthResults map[types.UID]healthResult
	// goneSince is when a read first missed each object that may have finished.
	goneSince map[types.UID]time.Time
}

type epoch struct {
	// owner is the UID in the labels of the Work's objects.
	uid, owner types.UID
	generation int64
	connection *member.Connection
}

func newFleet() *fleet {
	return &fleet{links: map[string]link{}, works: map[types.NamespacedName]*tracked{}}
}

func (f *fleet) useQueue(_ context.Context, q queue) error {
	f.queue.Store(&q)
	return nil
}

// wake starts a pass of a Work. Before the controller has started there is no need.
func (f *fleet) wake(work types.NamespacedName) {
	if q := f.queue.Load(); q != nil {
		(*q).Add(reconcile.Request{NamespacedName: work})
	}
}

// Start closes every connection when ctx ends.
func (f *fleet) Start(ctx context.Context) error {
	<-ctx.Done()
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range f.links {
		f.unlink(name)
	}
	return nil
}

// link returns a cluster's link, which is the zero link until its first probe has ended.
func (f *fleet) link(cluster string) link {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.links[cluster]
}

// setLink closes the connection that next replaces, which frees the passes that hang on it, and
// wakes the cluster's Works, which start their watches again. The zero link forgets the cluster.
func (f *fleet) setLink(cluster string, next link) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.links[cluster] == next {
		return
	}
	f.unlink(cluster)
	if next != (link{}) {
		f.links[cluster] = next
	}
	for key, w := range f.works {
		if w.cluster == cluster {
			f.wake(key)
		}
	}
}

func (f *fleet) unlink(cluster string) {
	if c := f.links[cluster].connection; c != nil {
		c.Close()
	}
	delete(f.links, cluster)
}

// track notes a Work's cluster and stored health, and returns its state. A pass calls it before
// it reads the link, so that it hears of any later one.
func (f *fleet) track(key types.NamespacedName, cluster string, health v1alpha1.Health) *workState {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t := f.works[key]; t == nil || t.cluster != cluster {
		f.untrack(key)
		f.works[key] = &tracked{cluster: cluster}
	}
	f.works[key].health = health
	return &f.works[key].workState
}

// forget lets go of a Work that is gone.
func (f *fleet) forget(key types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.untrack(key)
}

func (f *fleet) untrack(key types.NamespacedName) {
	if t := f.works[key]; t != nil && f.links[t.cluster].connection != nil {
		f.links[t.cluster].connection.Retain(key, nil)
	}
	delete(f.works, key)
}

var (
	worksDesc     = prometheus.NewDesc("usher_works", "Works, by member cluster and health.", []string{"cluster", "health"}, nil)
	readyDesc     = prometheus.NewDesc("usher_member_cluster_ready", "1 if a member cluster answers, or else 0.", []string{"cluster"}, nil)
	informersDesc = prometheus.NewDesc("usher_member_informers", "Kinds being watched on a member cluster.", []string{"cluster"}, nil)
)

var allHealths = []v1alpha1.Health{
	v1alpha1.HealthHealthy, v1alpha1.HealthUnhealthy, v1alpha1.HealthProgressing,
	v1alpha1.HealthSucceeded, v1alpha1.HealthFailed, v1alpha1.HealthExpired, v1alpha1.HealthUnknown,
}

// Describe and Collect read at scrape time, so a cluster that is gone leaves no series behind.
func (*fleet) Describe(out chan<- *prometheus.Desc) {
	out <- worksDesc
	out <- readyDesc
	out <- informersDesc
}

func (f *fleet) Collect(out chan<- prometheus.Metric) {
	for _, metric := range f.snapshot() {
		out <- metric
	}
}

func (f *fleet) snapshot() (all []prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		all = append(all, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	counts := map[string]map[v1alpha1.Health]int{}
	for cluster, l := range f.links {
		ready, informers := 0, 0
		if l.connection != nil {
			ready, informers = 1, l.connection.Informers()
		}
		gauge(readyDesc, ready, cluster)
		gauge(informersDesc, informers, cluster)
		counts[cluster] = map[v1alpha1.Health]int{}
	}
	for _, w := range f.works {
		if counts[w.cluster] == nil {
			counts[w.cluster] = map[v1alpha1.Health]int{}
		}
		counts[w.cluster][cmp.Or(w.health, v1alpha1.HealthUnknown)]++
	}
	for cluster, count := range counts {
		for _, health := range allHealths {
			gauge(worksDesc, count[health], cluster, string(health))
		}
	}
	return all
}
