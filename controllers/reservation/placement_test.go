package reservation_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestPlacesAsTheRealPodsWouldBe(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "a1", "a2")
	f.addNodes("b", "b1", "b2")
	var volume corev1.PersistentVolume
	f.parse(`
metadata: {name: `+f.name+`}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  csi: {driver: example.com, volumeHandle: data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}`, &volume)
	var claim corev1.PersistentVolumeClaim
	f.parse(`
metadata: {name: data, namespace: `+f.name+`}
spec: {volumeName: `+f.name+`, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}`, &claim)
	f.Create(&volume)
	f.Create(&claim)
	f.patchStatus(&claim, `{"phase": "Bound"}`)
	f.addTemplate("worker", `
containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: later, persistentVolumeClaim: {claimName: later}}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
    - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: worker}}}`)

	pr := f.addRequest("train", "worker", 3)
	f.await(pr, "Provisioned=False Unschedulable: 2 of 3", "anti-affinity")
	var nodes []string
	for _, pod := range f.pods(pr) {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	if diff := cmp.Diff([]string{"", f.node("b1").Name, f.node("b2").Name}, nodes); diff != "" {
		t.Errorf("nodes (-want +got):\n%s", diff)
	}
	f.awaitEvent(pr, "Warning", "UnboundClaim")
}

// deadlock leaves two requests each with one of the two nodes that both need.
func deadlock(f *fixture) (older, younger *request) {
	f.Helper()
	stop := f.start()
	f.addTemplate("worker", wholeNode)
	older, younger = f.addRequest("a", "worker", 2), f.addRequest("b", "worker", 2, parameter("ValidUntilSeconds", "3600"))
	f.awaitPods(older, 2)
	f.awaitPods(younger, 2)
	stop()
	// Bound by hand, before the nodes exist, as the scheduler would favour one request.
	for node, pr := range map[string]*request{"1": older, "2": younger} {
		pod := f.pods(pr)[0]
		binding := &corev1.Binding{Target: corev1.ObjectReference{Name: f.node(node).Name}}
		binding.Name = pod.Name
		f.Must(plane.Client.SubResource("binding").Create(f.Context(), &pod, binding))
	}
	f.addNodes("a", "1", "2")
	return older, younger
}

func TestTheOlderRequestGoesFirst(t *testing.T) {
	f := newFixture(t)
	older, younger := deadlock(f)
	f.start()
	f.await(older, "Provisioned=True")
	f.awaitEvent(younger, "Normal", "WaitingForOlderRequest")
	f.await(younger, "Provisioned=False Unschedulable: 0 of 2")
	f.clock.Step(10 * time.Minute)
	f.await(older, "BookingExpired=True")
	f.await(younger, "Provisioned=True")
}

func TestTwoRequestsForTheWholeClusterBothFinish(t *testing.T) {
	f := newFixture(t)
	older, younger := deadlock(f)
	f.start()
	for _, pr := range []*request{older, younger} {
		f.await(pr, "Provisioned=True")
		pods := []*corev1.Pod{f.addPod(pr.Name+"-0", wholeNode, consuming(pr.Name)), f.addPod(pr.Name+"-1", wholeNode, consuming(pr.Name))}
		for _, pod := range pods {
			f.awaitPod(pod, bound)
		}
		for _, pod := range pods {
			f.patchStatus(pod, `{"phase": "Succeeded"}`)
		}
		f.awaitPods(pr, 0)
	}
}

func TestOnlyRivalsGiveWay(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "a1")
	f.addNodes("b", "b1")
	f.addTemplate("in-a", "nodeSelector: {zone: a}\n"+wholeNode)
	f.addTemplate("in-b", "nodeSelector: {zone: b}\n"+wholeNode)
	f.addTemplate("cpu-in-a", "nodeSelector: {zone: a}\ncontainers: [{name: main, image: app, resources: {requests: {cpu: 40}}}]")
	older := f.addRequest("a-older", "in-a", 2)
	f.await(older, "Provisioned=False Unschedulable: 1 of 2")

	elsewhere := f.addRequest("b-elsewhere", "in-b", 2)
	f.await(elsewhere, "Provisioned=False Unschedulable: 1 of 2")
	fits := f.addRequest("c-fits", "cpu-in-a", 1)
	f.await(fits, "Provisioned=True")
	f.Must(plane.Client.Delete(t.Context(), fits))
	f.awaitPods(fits, 0)

	rival := f.addRequest("d-rival", "cpu-in-a", 2)
	impatient := f.addRequest("e-impatient", "cpu-in-a", 2, parameter("ValidUntilSeconds", "60"))
	for _, pr := range []*request{rival, impatient} {
		f.await(pr, "Provisioned=False WaitingForOlderRequest")
		f.awaitPods(pr, 0)
	}
	f.clock.Step(5 * time.Minute)
	f.await(impatient, "Failed=True TimedOut", "an older request")
	f.Must(plane.Client.Delete(t.Context(), older))
	f.await(rival, "Provisioned=False Unschedulable: 1 of 2")
}

func TestMorePodsThanOnePassWrites(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1", "2", "3", "4", "5")
	f.addTemplate("small", `containers: [{name: main, image: app}]`)
	pr := f.addRequest("train", "small", 510)
	f.await(pr, "Provisioned=True")
	f.Must(plane.Client.Delete(t.Context(), pr))
	f.awaitPods(pr, 0)
}
