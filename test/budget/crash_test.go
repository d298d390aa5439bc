package budget

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// These would disturb the shared fleet. Its processes are restarted while other tests run, which the
// race detector would make too slow.
func TestDisruptions(t *testing.T) {
	t.Parallel()
	f := harness.NewFleet(t, harness.FleetOptions{Replicas: 3, Controllers: 2, Plain: true, ProxyAPI: true, Args: []string{"--leader-lease=12s"}})
	t.Run("the request CRD comes and goes", func(t *testing.T) { testRequestCRDComesAndGoes(t, f) })
	t.Run("the limit holds through crashes", func(t *testing.T) { testCrashes(t, f) })
}

// Each process dies at the worst moment: its write to the ledger is stored, and it never hears so.
func testCrashes(t *testing.T, f *harness.Fleet) {
	const limit = 40
	tm, b := alone(t, f, limit)
	b.settlesAt(0)

	leader := killAtNextWrite(b, "controllers", f.Controllers)
	tm.wantAdmitted(tm.burst(3, anyName), 3)
	dead := leader()
	for i := range f.Replicas {
		replica := killAtNextWrite(b, fmt.Sprint("webhooks-", i), f.Replicas)
		tm.burst(9, anyName)
		tm.must(replica().Restart(t.Context()))
	}

	tm.burst(limit, anyName)
	stored := len(tm.requests())
	if stored >= limit {
		t.Fatalf("%d are stored, though the killed replicas' pending charges take some of the %d", stored, limit)
	}
	// The other process takes over, and the lost writes' shares come back.
	b.expirePendingCharges(f.Controllers[1-slices.Index(f.Controllers, dead)])
	b.settlesAt(stored)
	tm.wantAdmitted(tm.burst(limit, anyName), limit-stored)
	b.settlesAt(limit)
	tm.must(dead.Restart(t.Context()))
}

// killAtNextWrite returns a function that waits for the kill, and returns the process.
func killAtNextWrite(b *storedBudget, part string, processes []*harness.Usher) func() *harness.Usher {
	armed, killed := make(chan struct{}, 1), make(chan *harness.Usher, 1)
	armed <- struct{}{}
	b.fleet.API.Intercept(b, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !b.writtenBy(part, r) || len(armed) == 0 {
			next.ServeHTTP(w, r)
			return
		}
		response := httptest.NewRecorder()
		if next.ServeHTTP(response, r); response.Code != http.StatusOK {
			maps.Copy(w.Header(), response.Header())
			w.WriteHeader(response.Code)
			_, _ = response.Body.WriteTo(w)
			return
		}
		select {
		case <-armed:
			caller := harness.Caller(r)
			process := processes[caller[len(caller)-1]-'0']
			process.Kill()
			killed <- process
		default:
		}
	})
	return func() *harness.Usher {
		b.Helper()
		controlplane.Eventually(b, func() error {
			if len(killed) == 0 {
				return fmt.Errorf("%s has not written the ledger", part)
			}
			return nil
		})
		return <-killed
	}
}

// This moves the shared fleet's clock, so it is not parallel.
func TestFailedWritesGiveTheirSharesBack(t *testing.T) {
	tm, b := alone(t, sharedFleet(t), 10)
	tm.otherWebhook()
	tm.create(request("taken", 2))

	if err := tm.try(forOther("refuse", request("unwanted", 3))); err == nil {
		t.Fatal("the other webhook let it pass")
	} else {
		harness.Contains(t, err.Error(), "other.example.com")
	}
	if err := tm.try(request("taken", 5)); !apierrors.IsAlreadyExists(err) {
		t.Fatalf("want a name conflict, got: %v", err)
	}
	// Usher cannot know that they failed. The name holds the larger of its demands, not 2 + 5.
	b.await("have only the two failed writes pending", func(b *v1alpha1.Budget) bool { return len(b.Status.PendingCharges) == 2 })
	tm.refused(tm.try(request("next", 8)), "2 are free, with 8 used")

	b.expirePendingCharges(tm.fleet.Usher)
	b.settlesAt(2)
	tm.create(request("next", 8))
}
