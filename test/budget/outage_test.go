package budget

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// cutOff fails each review from the team's namespace, as if Usher were down, and counts them.
func (tm *team) cutOff() *atomic.Int32 {
	var reviews atomic.Int32
	tm.fleet.Balancer.Intercept(tm, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); !bytes.Contains(body, fmt.Appendf(nil, `"namespace":%q`, tm.namespace)) {
			next.ServeHTTP(w, r)
			return
		}
		reviews.Add(1)
		http.Error(w, "Usher is down", http.StatusBadGateway)
	})
	return &reviews
}

// breakLedger has fail answer the webhooks' writes to a budget.
func (s *storedBudget) breakLedger(fail http.HandlerFunc) (mend func()) {
	return s.fleet.API.Intercept(s, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if s.writtenBy("webhooks", r) {
			next = fail
		}
		next.ServeHTTP(w, r)
	})
}

func TestPodThatAsksForNothingLimitedNeverReachesUsher(t *testing.T) {
	t.Parallel()
	tm, _ := alone(t, sharedFleet(t), 8)
	running, queued := gpuPod("running", 1), gated(gpuPod("queued", 1))
	tm.create(running)
	reviews := tm.cutOff()

	tm.create(podOf("web", specWith(amount(corev1.ResourceCPU, 1))), podOf("other", specWith(amount("amd.com/gpu", 1))), queued)
	tm.must(tm.patch(running, `{"metadata": {"labels": {"a": "b"}}}`))
	tm.finish(running)
	if n := reviews.Load(); n > 0 {
		t.Errorf("Usher was sent %d reviews", n)
	}

	// A workload need not wait for Usher, since its pods do.
	tm.must(tm.try(deployment("web", 1, podSpec(1)), client.DryRunAll))
	for _, err := range []error{tm.try(gpuPod("train", 1)), tm.patch(queued, `{"spec": {"schedulingGates": null}}`)} {
		harness.Contains(t, fmt.Sprint(err), "failed calling webhook")
	}
}

func TestWarnBudgetNeverRefuses(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, sharedFleet(t))
	b := tm.limitAlone(gpus(4))
	failing := func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "etcd is full", http.StatusInternalServerError)
	}
	hanging := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	mend := b.breakLedger(failing)
	harness.Contains(t, fmt.Sprint(tm.try(gpuPod("fits", 1))), "reserving a share of budget "+b.name)
	mend()

	b.edit(`{"validationActions": ["Warn"]}`)
	tm.create(gpuPod("large-", 8))
	harness.Contains(t, tm.warnings.take(), "8 of 4")
	tm.must(tm.try(deployment("large", 2, podSpec(8)), client.DryRunAll))
	warning := tm.warnings.take()
	harness.Contains(t, warning, "each pod needs 8 nvidia.com/gpu, more than the whole of budget")
	harness.Lacks(t, warning, "none can start")
	for _, fault := range []http.HandlerFunc{failing, hanging} {
		mend := b.breakLedger(fault)
		tm.create(gpuPod("large-", 8), template("shape-", 1), request("job-", 8))
		mend()
	}
	b.settlesAt(40)

	// The API server may go by the configuration of the Deny budget for a moment longer.
	tm.cutOff()
	controlplane.Eventually(t, func() error { return tm.try(gpuPod("large-", 8)) })
	b.settlesAt(48)
}

// This is not parallel, so that each replica gets one write of each team.
func TestBudgetsDoNotWaitForEachOther(t *testing.T) {
	f := sharedFleet(t)
	stuck, b := alone(t, f, 8)
	free, _ := alone(t, f, 8)
	var held, givenUp atomic.Int32
	released := make(chan struct{})
	f.API.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if b.writtenBy("webhooks", r) {
			held.Add(1)
			select {
			case <-released:
			case <-r.Context().Done():
				givenUp.Add(1)
			}
		}
		next.ServeHTTP(w, r)
	})
	replicas, anyGPU := len(f.Replicas), func(int) client.Object { return gpuPod("train-", 1) }
	answers := make(chan []error, 1)
	go func() { answers <- stuck.burst(replicas, anyGPU) }()
	controlplane.Eventually(t, func() error {
		if n := int(held.Load()); n < replicas {
			return fmt.Errorf("%d replicas are writing", n)
		}
		return nil
	})

	free.wantAdmitted(free.burst(replicas, anyGPU), replicas)
	if givenUp.Load() > 0 {
		t.Error("the other budget's pods were admitted only once a replica had given up on this one")
	}
	close(released)
	stuck.wantAdmitted(<-answers, replicas)
}

// This takes away every request in the cluster.
func testRequestCRDComesAndGoes(t *testing.T, f *harness.Fleet) {
	tm, b := alone(t, f, 8)
	tm.create(request("job", 6), consumer("worker", "job", 2))
	b.settlesAt(6)

	crds := filepath.Join(controlplane.Root(), "config", "crd", "upstream")
	f.Run(t, "", "delete", "-f", crds)
	b.settlesAt(2)
	for range f.Replicas {
		tm.create(template("shape-", 1), consumer("worker-", "job", 1))
	}
	tm.refused(tm.try(gpuPod("large", 4)), "9 of 8")
	tm.limit(tm.namespace+"-new", gpus(100)).settlesAt(5)

	f.Run(t, "", "create", "-f", crds)
	controlplane.Eventually(t, func() error {
		err := tm.try(request("again", 2))
		if err != nil && strings.Contains(err.Error(), "usher.dev") {
			t.Fatal(err)
		}
		return err
	})
	b.settlesAt(7)
	for range f.Replicas {
		tm.refused(tm.try(request("large", 2)), "9 of 8")
	}
	tm.refused(tm.setTemplate(oneGPU, 8), "ProvisioningRequest again")
}
