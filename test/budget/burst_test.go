package budget

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// This runs alone, and without the race detector. With it in Usher, or even in the balancer and
// the clients, two busy cores cannot answer 500 reviews within a webhook's 5 seconds. Smaller
// bursts in other tests have the detector.
func TestFiveHundredAtOnce(t *testing.T) {
	controlplane.SkipIfShort(t)
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		if err := controlplane.DisableTestCache(); err != nil {
			t.Fatal(err)
		}
		output, err := exec.CommandContext(t.Context(), "go", "test", "-race=false", "-count=1", "-v", "-run=^"+t.Name()+"$", ".").CombinedOutput()
		if t.Logf("%s", output); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
			t.Fatalf("in a build without the race detector: %v", err)
		}
		return
	}
	const creates, limit = 500, 64
	f := harness.NewFleet(t, harness.FleetOptions{Replicas: 3, Plain: true, ProxyAPI: true})
	numbered := func(i int) client.Object { return request(fmt.Sprint("job-", i), 1) }

	t.Run("exactly the limit is stored", func(t *testing.T) {
		tm, b := alone(t, f, limit)
		b.settlesAt(0)
		before := f.Balancer.Validations()
		tm.wantAdmitted(allInFlight(tm, creates).burst(creates, numbered), limit)
		if stored := len(tm.requests()); stored != limit {
			t.Errorf("%d are stored, want %d", stored, limit)
		}
		for i, replica := range f.Replicas {
			if n := f.Balancer.Validations()[replica.WebhookAddress] - before[replica.WebhookAddress]; n < creates/3 {
				t.Errorf("replica %d judged %d of %d", i, n, creates)
			}
		}
		b.settlesAt(limit)
	})

	t.Run("pods never pass the limit, with kills", func(t *testing.T) { testRacingPods(t, f, creates, limit) })

	// With its pending charges turned into dry runs, Usher judges by counted usage alone, as an engine
	// that sums a cache does.
	t.Run("without pending charges it overshoots", func(t *testing.T) {
		tm, b := alone(t, f, limit)
		b.settlesAt(0)
		f.API.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if b.writtenBy("webhooks", r) {
				r.URL.RawQuery = "dryRun=All"
			}
			next.ServeHTTP(w, r)
		})
		allInFlight(tm, creates).burst(creates, numbered)
		stored := len(tm.requests())
		if t.Logf("%d are stored", stored); stored <= limit {
			t.Errorf("the limit held, so the burst proves nothing")
		}
	})
}

func testRacingPods(t *testing.T, f *harness.Fleet, creates, limit int) {
	tm, b := alone(t, f, limit)
	pods, anyGPU := tm.neverAbove(limit), func(int) client.Object { return gpuPod("train-", 1) }
	stored := func() []corev1.Pod {
		var list corev1.PodList
		tm.must(tm.client.List(t.Context(), &list))
		return list.Items
	}
	burstWithAKill := func() {
		replica := killAtNextWrite(b, "webhooks", f.Replicas)
		allInFlight(tm, creates).burst(creates, anyGPU)
		tm.must(replica().Restart(t.Context()))
	}
	fill := func() {
		b.expirePendingCharges(f.Usher)
		room := limit - len(stored())
		b.settlesAt(limit - room)
		tm.wantAdmitted(tm.burst(limit+1, anyGPU), room)
		pods.await(limit, anyPod)
		b.settlesAt(limit)
	}
	burstWithAKill()
	fill()

	// With the controller dead, the replicas alone give out the room of the pods that go meanwhile.
	old, controller := stored(), killAtNextWrite(b, "controllers", f.Controllers)
	tm.delete(&old[0])
	dead := controller()
	deleted := inBackground(func() (err error) {
		for i := range old[1:] {
			err = errors.Join(err, tm.client.Delete(t.Context(), &old[1+i]))
		}
		return err
	})
	burstWithAKill()
	tm.must(<-deleted)
	tm.must(dead.Restart(t.Context()))
	fill()
}

// allInFlight is the team with a client that sends no body until count requests have been opened
// at the API server. So none is answered before all are in flight.
func allInFlight(tm *team, count int) *team {
	var opened sync.WaitGroup
	opened.Add(count)
	config := rest.CopyConfig(tm.fleet.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return controlplane.RoundTripper(func(r *http.Request) (*http.Response, error) {
			arrive := sync.OnceFunc(opened.Done)
			defer arrive()
			r = r.Clone(r.Context())
			r.Body = &waitingBody{r.Body, func() { arrive(); opened.Wait() }}
			return next.RoundTrip(r)
		})
	})
	return teamIn(tm.TB, tm.fleet, tm.namespace, config)
}

type waitingBody struct {
	io.ReadCloser
	wait func()
}

func (b *waitingBody) Read(into []byte) (int, error) {
	b.wait()
	return b.ReadCloser.Read(into)
}
