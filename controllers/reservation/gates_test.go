package reservation_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// nowhere keeps a pod that is let go off every node.
const nowhere = "\nnodeSelector: {absent: label}"

func TestNoServerStaysGated(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	f.addRequest("foreign", "worker", 1, func(pr *request) { pr.Spec.ProvisioningClassName = provreqv1.ProvisioningClassCheckCapacity })
	expires := f.addRequest("expires", "worker", 1)
	f.await(expires, "Provisioned=True")
	f.addRequest("fails", "worker", 2, parameter("ValidUntilSeconds", "300"))
	deleted := f.addRequest("deleted", "worker", 2)

	queued := f.addPod("queued", "schedulingGates: [{name: example.com/queue}]\n"+wholeNode, consuming(""))
	pods := map[string]*corev1.Pod{}
	for _, name := range []string{"fails", "deleted"} {
		pods[name] = f.addPod(name, wholeNode+nowhere, consuming(name))
	}
	for name, c := range map[string]struct{ request, cause string }{
		"absent": {"absent", "does not exist"}, "malformed": {"a/b", "does not exist"},
		"foreign": {"foreign", "is not of class"}, "unnamed": {"", "no ProvisioningRequest is named"},
	} {
		f.awaitUngatedWithWarning(f.addPod(name, wholeNode+nowhere, consuming(c.request)), "NoReservation", c.cause)
	}

	f.Must(plane.Client.Delete(t.Context(), deleted))
	f.awaitUngatedWithWarning(pods["deleted"], "NoReservation", "does not exist")
	f.clock.Step(10 * time.Minute)
	f.awaitUngatedWithWarning(pods["fails"], "NoReservation", "has failed")
	f.await(expires, "BookingExpired=True")
	f.awaitUngatedWithWarning(f.addPod("expires", once+nowhere, consuming("expires")), "NoReservation", "has expired")

	// The pod that is behind another gate has waited for all this time, and learns of its request only now.
	if !gated(f.current(queued)) {
		t.Fatal("a pod lost Usher's gate before its other one")
	}
	f.await(f.addRequest("late", "worker", 1), "Provisioned=True")
	f.Must(plane.Client.Patch(t.Context(), queued, client.RawPatch(types.StrategicMergePatchType, []byte(`{
  "metadata": {"annotations": {"autoscaling.x-k8s.io/consume-provisioning-request": "late"}},
  "spec": {"schedulingGates": [{"$patch": "delete", "name": "example.com/queue"}]}}`))))
	f.awaitEvent(queued, "Normal", "HandedOver", `"late"`)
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
