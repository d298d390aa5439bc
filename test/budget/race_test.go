package budget

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

func TestGeneratedNames(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 7)
	tm.wantAdmitted(tm.burst(24, anyName), 7)
	b.settlesAt(7)
}

func TestDryRunsChargeNothing(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 4)
	tm.create(request("real", 1))
	before := b.settlesAt(1)

	for range 3 {
		tm.must(tm.try(request("job-", 3), client.DryRunAll))
	}
	tm.must(tm.try(template("new", 1), client.DryRunAll))
	tm.must(tm.try(consumer("covered", "real", 1), client.DryRunAll))
	tm.must(tm.try(consumer("alone", "missing", 1), client.DryRunAll))
	tm.refused(tm.try(request("job-", 4), client.DryRunAll), "3 are free")
	if after := b.get(); after.ResourceVersion != before.ResourceVersion {
		t.Errorf("the ledger was written: %+v", after.Status)
	}
}

func TestTemplateCannotChangeUnderARequestInFlight(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 4)
	release := tm.otherWebhook()
	answered := tm.answerTo("job")
	created := inBackground(func() error { return tm.try(forOther("hold", request("job", 4))) })
	answered()

	tm.refused(tm.setTemplate(oneGPU, 8), "provisioningrequests/job", "may still be stored")
	release()
	tm.must(<-created)
	b.settlesAt(4)
}

func TestRequestWaitsForATemplateEditInFlight(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 4)
	release := tm.otherWebhook()
	stored := template(oneGPU, 0)
	tm.must(tm.client.Get(t.Context(), client.ObjectKeyFromObject(stored), stored))
	stored.Template.Spec = podSpec(8)
	answered := tm.answerTo(oneGPU)
	edited := inBackground(func() error { return tm.client.Update(t.Context(), forOther("hold", stored)) })
	answered()

	tm.refused(tm.try(request("job", 4)), "podtemplates/"+oneGPU, "may still be stored")
	release()
	tm.must(<-edited)
	b.settlesAt(0)
	tm.refused(tm.try(request("job", 4)), "32 asked for")
}

func TestTemplateEditJustBeforeTheCharge(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 4)
	tm.freezeReads(b, budget.Templates, oneGPU)
	tm.must(tm.setTemplate(oneGPU, 8))
	b.settlesAt(0)

	tm.refused(tm.try(request("job", 4)), "a template changed while the request was being admitted")
	if left := b.get().Status.PendingCharges; len(left) > 0 {
		t.Errorf("the refusal left %+v", left)
	}
}

// Whichever wins, a stored request is charged for the template that is stored.
func TestTemplateEditsRaceRequests(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 100)
	used := 0
	for i := range 8 {
		job := requestFor(fmt.Sprint("job-", i), fmt.Sprint("shape-", i), 1)
		shape := template(job.Spec.PodSets[0].PodTemplateRef.Name, 1)
		tm.create(shape)
		edited := inBackground(func() error { return tm.setTemplate(shape.Name, 8) })
		createErr, editErr := tm.try(job), <-edited
		if editErr != nil {
			tm.refused(editErr, job.Name)
		}
		if createErr != nil {
			tm.refused(createErr, "try again")
			continue
		}
		stored := &corev1.PodTemplate{}
		tm.must(tm.client.Get(t.Context(), client.ObjectKeyFromObject(shape), stored))
		size := stored.Template.Spec.Containers[0].Resources.Limits[gpu]
		if record := job.Annotations[v1alpha1.AnnotationDemand]; !strings.Contains(record, fmt.Sprintf("%q:%q", gpu, &size)) {
			t.Fatalf("the template has %s GPUs, but the record is %s", &size, record)
		}
		used += int(size.Value())
	}
	b.settlesAt(used)
}

func TestPodInFlightKeepsTheShareOfItsDeletedRequest(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 4)
	release := tm.otherWebhook()
	tm.create(request("job", 4))
	answered := tm.answerTo("worker")
	created := inBackground(func() error { return tm.try(forOther("hold", consumer("worker", "job", 3))) })
	answered()

	tm.delete(request("job", 4))
	b.await("drop the request", func(b *v1alpha1.Budget) bool {
		return new(b.Status.Used[gpu]).IsZero() && pendingCharges(b, budget.Requests) == 0
	})
	tm.refused(tm.try(request("next", 2)), "1 is free")
	release()
	tm.must(<-created)
	b.settlesAt(3)
}
