package multicluster

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// changesPerSecond is kept whether or not the hub keeps up, so a backlog shows in the figures.
const changesPerSecond = 25

// benchmarkWriters is how many of the benchmark's own requests are in flight at most.
const benchmarkWriters = 4

// BenchmarkStatusLatency spreads 1,000 Works of two manifests over two members, and changes the
// health of each once. It times each change from before its write to the member, to its event
// on a watch of the hub.
func BenchmarkStatusLatency(b *testing.B) {
	count := harness.Scaled(b, 1000)
	hub := harness.NewCluster(b, controlplane.Options{})
	var tenants []*tenant
	for range 2 {
		member := &harness.Cluster{}
		must(b, startMember(b.Context(), member))
		b.Cleanup(func() { must(b, member.ControlPlane.Stop()) })
		tn := bareTenant(b, hub, member)
		tn.grant("usher:"+tn.name, everything)
		tn.join(read(b, member.Kubeconfig))
		tenants = append(tenants, tn)
	}
	events, err := hub.Client.Watch(b.Context(), &v1alpha1.WorkList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	must(b, err)
	defer events.Stop()

	began := time.Now()
	timeEach(b, events, count, 0, "Widget.example.com has no health rule", func(i int, name string) error {
		tn := tenants[i%len(tenants)]
		return hub.Client.Create(b.Context(), tn.work(name, widget(name, "size: 1"), configMap(name, "rate: fast")))
	})
	applyTime := time.Since(began)

	var took []time.Duration
	for round := 0; b.Loop(); round++ {
		message := fmt.Sprintf("round %d.", round)
		status := "{status: " + readyStatus([]string{"True", "False"}[round%2], message) + "}"
		took = append(took, timeEach(b, events, count, time.Second/changesPerSecond, message, func(i int, name string) error {
			tn := tenants[i%len(tenants)]
			return tn.member.Client.Status().Patch(b.Context(), tn.object(widget(name, "")), tn.mergePatch(status))
		})...)
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(count), "works")
	b.ReportMetric(applyTime.Seconds(), "apply-all-s")
	for unit, quantile := range map[string]float64{"p50-ms": 0.5, "p99-ms": 0.99, "max-ms": 1} {
		b.ReportMetric(took[int(math.Ceil(quantile*float64(len(took))))-1].Seconds()*1000, unit)
	}
}

// timeEach starts a change for each Work, one every interval, and returns how long after it was
// due each took to put message on the Work's first manifest.
func timeEach(b *testing.B, events watch.Interface, count int, interval time.Duration, message string, change func(int, string) error) (took []time.Duration) {
	began, due := time.Now(), map[string]time.Time{}
	name := func(i int) string { return fmt.Sprint("w", i) }
	for i := range count {
		due[name(i)] = began.Add(time.Duration(i) * interval)
	}
	writers, ctx := errgroup.WithContext(b.Context())
	writers.SetLimit(1 + benchmarkWriters)
	writers.Go(func() error {
		for i := 0; i < count && ctx.Err() == nil; i++ {
			time.Sleep(time.Until(began.Add(time.Duration(i) * interval)))
			writers.Go(func() error { return change(i, name(i)) })
		}
		return nil
	})
	for len(due) > 0 {
		var event watch.Event
		select {
		case event = <-events.ResultChan():
		case <-ctx.Done():
			b.Fatal(writers.Wait())
		case <-time.After(time.Minute):
			b.Fatalf("%q has not reached %s", message, slices.Sorted(maps.Keys(due)))
		}
		w, ok := event.Object.(*v1alpha1.Work)
		if !ok {
			b.Fatalf("the watch ended with %+v", event)
		}
		if at, waiting := due[w.Name]; waiting && len(w.Status.ManifestStatuses) > 0 && strings.Contains(w.Status.ManifestStatuses[0].Message, message) {
			took = append(took, time.Since(at))
			delete(due, w.Name)
		}
	}
	must(b, writers.Wait())
	return took
}
