package reservation_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
)

func TestReservesUntilTheBookingExpires(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1", "2")
	f.addTemplate("worker", wholeNode)
	pr := f.addRequest(strings.Repeat("n", 253), "worker", 3, parameter("BookingSeconds", "900"))
	f.await(pr, "Accepted=True")
	f.await(pr, "Provisioned=False Unschedulable: 2 of 3 pods placed", "Insufficient nvidia.com/gpu")

	f.setReady("1", corev1.ConditionFalse)
	f.addNodes("a", "3")
	f.await(pr, "Provisioned=False NodeNotReady: 2 of 3 pods placed", f.node("1").Name)
	f.clock.Step(10 * time.Minute)
	f.setReady("1", corev1.ConditionTrue)
	f.await(pr, "Provisioned=True CapacityReserved: 3 of 3 pods placed")
	if details := pr.Status.ProvisioningClassDetails; details["PlacedPods"] != "3" || details["RequestedPods"] != "3" {
		t.Errorf("got details %v, want 3 of 3", details)
	}

	f.clock.Step(899 * time.Second)
	f.drain()
	f.refresh(pr)
	if meta.FindStatusCondition(pr.Status.Conditions, provreqv1.BookingExpired) != nil {
		t.Fatal("the booking expired early")
	}
	f.clock.Step(time.Second)
	f.await(pr, "BookingExpired=True")
	f.await(pr, "Provisioned=True")
	f.awaitPods(pr, 0)
	for _, reason := range []string{"Accepted", "CapacityReserved", "BookingExpired"} {
		f.awaitEvent(pr, "Normal", reason)
	}
	f.awaitEvent(pr, "Warning", "Unschedulable")
}

func TestTimesOutAndReleases(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	pr := f.addRequest("train", "worker", 2, parameter("ValidUntilSeconds", "60"))
	f.await(pr, "Provisioned=False Unschedulable: 1 of 2")
	f.clock.SetTime(pr.CreationTimestamp.Add(time.Minute))
	f.await(pr, "Failed=True TimedOut", "60 seconds", "Insufficient nvidia.com/gpu")
	f.awaitPods(pr, 0)
	f.awaitEvent(pr, "Warning", "TimedOut")
}

func TestFailsWhatAdmissionWouldRefuse(t *testing.T) {
	f := newFixture(t)
	f.options.MaxPods = 4
	f.start()
	f.addTemplate("worker", wholeNode)
	f.addTemplate("pinned", "nodeName: n1\n"+wholeNode)
	f.addTemplate("elsewhere", "nodeSelector: {pool: other}\n"+wholeNode)
	for want, pr := range map[string]*request{
		`PodTemplateNotFound: spec.podSets[0].podTemplateRef.name: PodTemplate "absent"`: f.addRequest("a", "absent", 1),
		`InvalidRequest: spec.parameters.BookingSeconds: "long"`:                         f.addRequest("b", "worker", 1, parameter("BookingSeconds", "long")),
		`InvalidRequest: spec.podSets: asks for 2147483647 pods`:                         f.addRequest("c", "worker", 2147483647),
		`InvalidRequest: spec.podSets[0].podTemplateRef.name: in PodTemplate "pinned"`:   f.addRequest("d", "pinned", 1),
		`InvalidRequest: in PodTemplate "elsewhere", nodeSelector pool=other conflicts`:  f.addRequest("e", "elsewhere", 1),
	} {
		f.await(pr, "Failed=True "+want)
	}
	if n := f.countWrites("/pods"); n != 0 {
		t.Errorf("wrote pods %d times", n)
	}
}

func TestHoldsTemplatesToTheRecordOfAdmission(t *testing.T) {
	f := newFixture(t)
	template := f.addTemplate("worker", gpus(1))
	swapped := f.addRequest("swapped", "worker", 1, f.recorded)
	f.Must(plane.Client.Delete(t.Context(), template))
	f.addTemplate("worker", gpus(8))
	kept := f.addRequest("kept", "worker", 1, f.recorded)
	f.start()
	f.await(swapped, `Failed=True PodTemplateChanged: PodTemplate "worker"`)
	f.await(kept, "Accepted=True")
}

func TestCapsShortenTheDefaults(t *testing.T) {
	f := newFixture(t)
	f.options.MaxValidUntil, f.options.MaxBooking = 5*time.Minute, 2*time.Minute
	f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	f.await(f.addRequest("long", "worker", 1, parameter("BookingSeconds", "121")), "Failed=True InvalidRequest")
	booked := f.addRequest("booked", "worker", 1)
	f.await(booked, "Provisioned=True")
	stuck := f.addRequest("stuck", "worker", 2)
	f.await(stuck, "Accepted=True")
	f.clock.SetTime(stuck.CreationTimestamp.Add(5 * time.Minute))
	f.await(booked, "BookingExpired=True", "120 seconds")
	f.await(stuck, "Failed=True TimedOut", "300 seconds")
}

func TestWritesNothingOnceSettled(t *testing.T) {
	f := newFixture(t)
	stop := f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	f.addTemplate("small", `containers: [{name: main, image: app}]`)
	f.addRequest("foreign", "worker", 1, func(pr *request) { pr.Spec.ProvisioningClassName = provreqv1.ProvisioningClassCheckCapacity })
	booked := f.addRequest("kept-booked", "small", 40)
	f.await(booked, "Provisioned=True")
	stuck := f.addRequest("kept-stuck", "worker", 2)
	f.await(stuck, "Provisioned=False Unschedulable: 1 of 2")
	f.drain()
	count := func() map[string]int {
		return map[string]int{"foreign": f.countWrites("foreign"), "pods": f.countWrites("/pods"), "status": f.countWrites("/kept-")}
	}
	want := count()
	want["foreign"] = 0

	// A restart looks at every request again.
	stop()
	f.clock.Step(time.Minute)
	f.start()
	f.drain()
	if diff := cmp.Diff(want, count()); diff != "" {
		t.Errorf("writes (-want +got):\n%s", diff)
	}
}

func TestReplacesLostPlaceholders(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	template := f.addTemplate("worker", wholeNode)
	pr := f.addRequest("train", "worker", 1)
	f.await(pr, "Provisioned=True")
	replaced := func(lose func(*corev1.Pod)) {
		t.Helper()
		old := f.pods(pr)[0]
		lose(&old)
		controlplane.Eventually(t, func() error {
			if pods := f.pods(pr); len(pods) != 1 || pods[0].UID == old.UID || pods[0].Spec.NodeName == "" {
				return fmt.Errorf("%s has no bound replacement", old.Name)
			}
			return nil
		})
		f.await(pr, "Provisioned=True CapacityReserved")
	}
	replaced(func(pod *corev1.Pod) { f.Must(plane.Client.Delete(t.Context(), pod)) })
	replaced(func(pod *corev1.Pod) {
		f.patchStatus(pod, `{"phase": "Failed"}`)
		f.await(pr, "Provisioned=True PlaceholderLost: 0 of 1")
		f.clock.SetTime(pod.CreationTimestamp.Add(time.Minute))
	})
	replaced(func(*corev1.Pod) {
		f.Must(plane.Client.Delete(t.Context(), f.node("1")))
		f.await(pr, "Provisioned=True PlaceholderLost: 0 of 1")
		f.addNodes("a", "2")
	})

	// What was admitted must not be exchanged for something else.
	template.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	f.Must(plane.Client.Update(t.Context(), template))
	f.Must(plane.Client.Delete(t.Context(), &f.pods(pr)[0]))
	f.await(pr, "Provisioned=True PlaceholderLost: 0 of 1", "a PodTemplate changed")
	f.awaitPods(pr, 0)
}

func TestDeletionReleases(t *testing.T) {
	f := newFixture(t)
	stop := f.start()
	f.addNodes("a", "1")
	f.addTemplate("small", `containers: [{name: main, image: app}]`)
	held := f.addRequest("held", "small", 2, func(pr *request) { pr.Finalizers = []string{"example.com/hold"} })
	plain, whileDown, reused := f.addRequest("plain", "small", 2), f.addRequest("while-down", "small", 2), f.addRequest("reused", "small", 2)
	for _, pr := range []*request{held, plain, whileDown, reused} {
		f.await(pr, "Provisioned=True")
	}
	for _, pr := range []*request{held, plain} {
		f.Must(plane.Client.Delete(t.Context(), pr))
		f.awaitPods(pr, 0)
	}
	f.Must(plane.Client.Patch(t.Context(), held, client.RawPatch(client.Merge.Type(), []byte(`{"metadata": {"finalizers": null}}`))))

	stop()
	f.Must(plane.Client.Delete(t.Context(), whileDown))
	f.Must(plane.Client.Delete(t.Context(), reused))
	successor := f.addRequest("reused", "small", 1)
	stranger := &corev1.Pod{}
	f.parse(`{metadata: {name: stranger, namespace: `+f.options.Namespace+`}, spec: {containers: [{name: main, image: app}]}}`, stranger)
	f.Create(stranger)
	f.start()
	f.awaitPods(whileDown, 0)
	f.awaitPods(reused, 0)
	f.await(successor, "Provisioned=True")
	f.Must(plane.Client.Get(t.Context(), client.ObjectKeyFromObject(stranger), stranger))
}
