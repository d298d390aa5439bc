package reservation_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

func TestNoPodStaysGated(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	f.addRequest("foreign", "worker", 1, func(pr *request) { pr.Spec.ProvisioningClassName = provreqv1.ProvisioningClassCheckCapacity })
	f.await(f.addRequest("expires", "worker", 1), "Provisioned=True")
	f.addRequest("fails", "worker", 2, parameter("ValidUntilSeconds", "300"))
	deleted := f.addRequest("deleted", "worker", 2)

	const queued = "schedulingGates: [{name: example.com/queue}]\n" + wholeNode
	pods := map[string]*corev1.Pod{}
	for _, name := range []string{"expires", "fails", "deleted"} {
		pods[name] = f.addPod(name, queued, consuming(name))
	}
	for name, request := range map[string]string{"absent": "absent", "foreign": "foreign", "unnamed": "", "malformed": "a/b"} {
		f.awaitUngatedWithWarning(f.addPod(name, queued, consuming(request)), "NoReservation", "does not exist, or is not of class")
	}

	f.Must(plane.Client.Delete(t.Context(), deleted))
	f.awaitUngatedWithWarning(pods["deleted"], "NoReservation", "does not exist")
	f.clock.Step(10 * time.Minute)
	f.awaitUngatedWithWarning(pods["fails"], "NoReservation", "has failed")
	f.awaitUngatedWithWarning(pods["expires"], "NoReservation", "has expired")
	if diff := cmp.Diff([]corev1.PodSchedulingGate{{Name: "example.com/queue"}}, f.current(pods["expires"]).Spec.SchedulingGates); diff != "" {
		t.Errorf("gates (-want +got):\n%s", diff)
	}
}

func TestAPodThatCannotBeWrittenHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	f.setIntercept(func(write string) error {
		if strings.HasSuffix(write, "/pods/a-refused/status") {
			return errors.New("refused")
		}
		return nil
	})
	f.start()
	f.addNodes("a", "1", "2")
	f.addTemplate("worker", wholeNode)
	pr := f.addRequest("train", "worker", 2)
	refused := f.addPod("a-refused", wholeNode, consuming("train"))
	f.awaitPod(f.addPod("b-served", wholeNode, consuming("train")), bound)
	f.awaitPods(pr, 1)
	f.clock.Step(10 * time.Minute)
	f.awaitUngatedWithWarning(refused, "NoReservation", "has expired")
	f.awaitPods(pr, 0)
}
