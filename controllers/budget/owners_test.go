package budget

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/fixture"
)

const (
	doneJob    = "{apiVersion: batch/v1, kind: Job, name: done, uid: done}"
	runningJob = "{apiVersion: batch/v1, kind: Job, name: running, uid: running}"
)

func (h *harness) newOwnerChecker(budgeted bool) *ownerChecker {
	h.create(fixture.Typed[batchv1.Job](h, "{metadata: {namespace: team, name: done}, status: {conditions: [{type: Complete, status: 'True'}]}}"))
	h.create(fixture.Typed[batchv1.Job](h, "metadata: {namespace: team, name: running}"))
	return &ownerChecker{Options: h.reconciler.Options, client: h.stored, isBudgeted: func(labels.Set) bool { return budgeted }}
}

// ending is the condition with which the checker has ended a request, if any.
func (h *harness) ending(request *provreqv1.ProvisioningRequest) string {
	h.must(h.stored.Get(h.Context(), client.ObjectKeyFromObject(request), request))
	for _, c := range request.Status.Conditions {
		if c.Reason == v1alpha1.ReasonOwnerFinished {
			return c.Type
		}
	}
	return ""
}

func TestARequestEndsWithItsOwners(t *testing.T) {
	for name, c := range map[string]struct {
		owners                  string
		provisioned, unbudgeted bool
		want                    string
	}{
		"one that was provisioned":        {owners: doneJob, provisioned: true, want: provreqv1.BookingExpired},
		"one that still waits":            {owners: doneJob, want: provreqv1.Failed},
		"not while one of them runs":      {owners: doneJob + ", " + runningJob},
		"nor for a namesake of its owner": {owners: "{apiVersion: batch/v1, kind: Job, name: done, uid: earlier}"},
		"nor for one that is gone":        {owners: "{apiVersion: batch/v1, kind: Job, name: gone, uid: gone}"},
		"nor for a kind with no end":      {owners: "{apiVersion: v1, kind: ConfigMap, name: done, uid: done}"},
		"nor with no owner":               {},
		"nor outside every budget":        {owners: doneJob, unbudgeted: true},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			checker, request := h.newOwnerChecker(!c.unbudgeted), h.addRequest(c.owners)
			if c.provisioned {
				request.Status.Conditions = []metav1.Condition{{Type: provreqv1.Provisioned, Status: metav1.ConditionTrue}}
				h.must(h.stored.Status().Update(t.Context(), request))
			}
			h.listAll()
			if checker.pass(t.Context()); h.ending(request) != c.want {
				t.Errorf("its conditions are %+v, want %q", request.Status.Conditions, c.want)
			}
		})
	}
}

func TestAnOwnerIsReadLessOftenUntilAPodEnds(t *testing.T) {
	h := newHarness(t)
	checker, request, worker := h.newOwnerChecker(true), h.addRequest(runningJob), h.addPod("worker", 1)
	h.listAll()
	for range 10 {
		h.clock.Step(maxOwnerDelay)
		checker.pass(t.Context())
	}
	job := &batchv1.Job{}
	h.must(h.stored.Get(t.Context(), client.ObjectKey{Namespace: "team", Name: "running"}, job))
	job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue}}
	h.must(h.stored.Status().Update(t.Context(), job))

	h.clock.Step(maxOwnerDelay / 2)
	if checker.pass(t.Context()); h.ending(request) != "" {
		t.Fatal("the owner was read before its time")
	}
	h.must(h.store(budget.Pods).Delete(worker))
	if checker.pass(t.Context()); h.ending(request) != provreqv1.Failed {
		t.Errorf("its conditions are %+v", request.Status.Conditions)
	}
}

func TestKueuesWorkloadSaysWhenItHasFinished(t *testing.T) {
	kind := kueueWorkloads().Custom("workloads.kueue.x-k8s.io")
	for conditions, want := range map[string]bool{"{type: Admitted, status: 'True'}": false, "{type: Finished, status: 'True'}": true} {
		if finished, err := kind.Finished(t.Context(), fixture.Object(t, "status: {conditions: ["+conditions+"]}")); finished != want || err != nil {
			t.Errorf("with %s: %t, %v", conditions, finished, err)
		}
	}
}
