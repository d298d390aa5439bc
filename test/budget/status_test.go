package budget

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestColumnsAndMetrics(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, b := alone(t, f, 8)
	tm.create(request("job", 3))
	b.settlesAt(3)

	header, row, _ := strings.Cut(f.Run(t, "", "get", "budgets", b.name), "\n")
	want := []string{"NAME", "USED/LIMIT", "ACTION", "OVER", "READY", "AGE", b.name, "nvidia.com/gpu", "3/8", "Deny", "False", "True"}
	if got := strings.Fields(header + " " + row); !cmp.Equal(want, got[:len(got)-1]) {
		t.Errorf("kubectl get budgets (-want +got):\n%s", cmp.Diff(want, got))
	}

	wantSeries := func(want ...string) {
		t.Helper()
		controlplane.Eventually(t, func() error {
			text, err := harness.Fetch(t.Context(), "http://"+f.Usher.MetricsAddress+"/metrics")
			var got []string
			for line := range strings.Lines(text) {
				if label := fmt.Sprintf("budget=%q,", b.name); strings.Contains(line, label) {
					got = append(got, strings.TrimSpace(strings.Replace(line, label, "", 1)))
				}
			}
			if diff := cmp.Diff(want, got); err == nil && diff != "" {
				return fmt.Errorf("metrics (-want +got):\n%s", diff)
			}
			return err
		})
	}
	series := func(resource string, limit, idle, used, waiting int) (lines []string) {
		for name, value := range map[string]int{"limit": limit, "reserved_idle": idle, "used": used, "waiting": waiting} {
			lines = append(lines, fmt.Sprintf("usher_budget_%s{resource=%q} %d", name, resource, value))
		}
		return slices.Sorted(slices.Values(lines))
	}
	tm.create(consumer("worker", "job", 2), gated(gpuPod("queued", 6)))
	wantSeries(series("nvidia.com/gpu", 8, 1, 3, 6)...)
	b.edit(`{"limits": {"nvidia.com/gpu": null, "pods": 5}}`)
	wantSeries(series("pods", 5, 2, 3, 1)...)
	tm.delete(b.get())
	wantSeries()
	tm.create(request("unlimited", 100))
}

func TestSettledBudgetIsNotWritten(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, b := alone(t, f, 8)
	tm.create(request("job", 3), consumer("worker", "job", 1))
	b.settlesAt(3)

	var reads, writes atomic.Int32
	f.API.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if b.writtenBy("", r) {
			writes.Add(1)
		} else if strings.HasSuffix(r.URL.Path, "/budgets/"+b.name) {
			reads.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	// Each reconciliation starts with a read, which also shows that the one before it is over.
	for i := range 4 {
		before := reads.Load()
		tm.must(tm.patch(b.get(), `{"metadata": {"labels": {"touched": "%d"}}}`, i))
		controlplane.Eventually(t, func() error {
			if reads.Load() == before {
				return fmt.Errorf("budget %s was not reconciled", b.name)
			}
			return nil
		})
	}
	if n := writes.Load(); n > 0 {
		t.Errorf("it was written %d times", n)
	}
}
