package budget

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	clients  = 16
	noLimit  = 1 << 30
	batchLen = 320
)

// benchPod asks for one GPU.
func benchPod() *corev1.Pod { return &corev1.Pod{ObjectMeta: named("job-"), Spec: podSpec(1)} }

// createMany has the clients create count pods between them, and returns how long that took.
func (tm *team) createMany(count int) time.Duration {
	tm.Helper()
	var started atomic.Int64
	var group sync.WaitGroup
	errs, start := make([]error, clients), time.Now()
	for i := range clients {
		group.Go(func() {
			for errs[i] == nil && started.Add(1) <= int64(count) {
				errs[i] = tm.try(benchPod())
			}
		})
	}
	group.Wait()
	took := time.Since(start)
	for _, err := range errs {
		tm.must(err)
	}
	return took
}

// BenchmarkHotBudget shows what it costs when replicas compete for one ledger. A namespace with a Budget
// and one without get batches in turn, and take turns to go first.
func BenchmarkHotBudget(b *testing.B) {
	for _, replicas := range []int{1, 3} {
		b.Run(fmt.Sprint("replicas=", replicas), func(b *testing.B) {
			f := harness.NewFleet(b, harness.FleetOptions{Replicas: replicas, Plain: true})
			free := newTeam(b, f)
			hot, stored := budgeted(b, f, noLimit)
			free.createMany(batchLen)
			hot.createMany(batchLen)
			stored.settlesAt(batchLen)

			var without, with time.Duration
			batches := 0
			for b.Loop() {
				for range harness.Scaled(b, 3) {
					without += free.createMany(batchLen)
					for range 2 {
						with += hot.createMany(batchLen)
						batches++
						stored.settlesAt((batches + 1) * batchLen)
					}
					without += free.createMany(batchLen)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(batches*batchLen)/without.Seconds(), "no-budget-creates/s")
			b.ReportMetric(float64(batches*batchLen)/with.Seconds(), "budget-creates/s")
			b.ReportMetric(without.Seconds()/with.Seconds(), "ratio")
		})
	}
}

// BenchmarkLedgerSize watches every version of a Budget while pods are created.
func BenchmarkLedgerSize(b *testing.B) {
	f := harness.NewFleet(b, harness.FleetOptions{Replicas: 3, Plain: true})
	objects := harness.Scaled(b, 10_000)
	var entries, bytes, finalBytes int
	var took time.Duration
	for b.Loop() {
		tm, stored := budgeted(b, f, noLimit)
		events, err := f.Client.Watch(b.Context(), &v1alpha1.BudgetList{}, client.MatchingFields{"metadata.name": stored.name})
		tm.must(err)
		watched := inBackground(func() error {
			defer events.Stop()
			for event := range events.ResultChan() {
				if event.Type == watch.Error {
					break
				}
				status := event.Object.(*v1alpha1.Budget).Status
				encoded, _ := json.Marshal(event.Object)
				entries, bytes, finalBytes = max(entries, len(status.PendingCharges)), max(bytes, len(encoded)), len(encoded)
				if len(status.PendingCharges) == 0 && new(status.Used[gpu]).CmpInt64(int64(objects)) == 0 {
					return nil
				}
			}
			return fmt.Errorf("the watch on %s ended early", stored.name)
		})
		took = tm.createMany(objects)
		stored.settlesAt(objects)
		tm.must(<-watched)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(objects), "pods")
	b.ReportMetric(float64(objects)/took.Seconds(), "creates/s")
	b.ReportMetric(float64(entries), "max-entries")
	b.ReportMetric(float64(bytes), "max-bytes")
	b.ReportMetric(float64(finalBytes), "final-bytes")
}

// BenchmarkDeleteFreesAShare times from sending a deletion until a full budget has admitted the next pod.
func BenchmarkDeleteFreesAShare(b *testing.B) {
	tm, stored := budgeted(b, harness.NewFleet(b, harness.FleetOptions{Replicas: 3, Plain: true}), 1)
	holder := benchPod()
	tm.create(holder)
	var times []time.Duration
	for b.Loop() {
		for range harness.Scaled(b, 100) {
			stored.settlesAt(1)
			start := time.Now()
			tm.delete(holder)
			holder = benchPod()
			for err := tm.try(holder); err != nil; err = tm.try(holder) {
				if tm.refused(err, "0 are free"); time.Since(start) > time.Minute {
					b.Fatal(err)
				}
			}
			times = append(times, time.Since(start))
		}
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
}
