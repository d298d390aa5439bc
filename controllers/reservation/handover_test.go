package reservation_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// Each round has a node of its own, and a rival that the scheduler has already tried there.
func TestAConsumerBeatsAnOlderRival(t *testing.T) {
	const rounds = 50
	f := newFixture(t)
	f.start()
	for i := range rounds {
		f.addNodes(fmt.Sprint("z", i), fmt.Sprint(i))
	}
	f.addTemplate("worker", wholeNode)
	pr := f.addRequest("train", "worker", rounds)
	f.await(pr, "Provisioned=True")
	in := func(i int) string { return fmt.Sprintf("nodeSelector: {zone: z%d}\n%s", i, wholeNode) }
	var rivals, consumers []*corev1.Pod
	for i := range rounds {
		rivals = append(rivals, f.addPod(fmt.Sprint("rival-", i), in(i)))
	}
	for _, rival := range rivals {
		f.awaitPod(rival, unschedulable)
	}
	for i := range rounds {
		consumers = append(consumers, f.addPod(fmt.Sprint("consumer-", i), in(i), consuming("train")))
	}
	for i, consumer := range consumers {
		f.awaitPod(consumer, func(pod *corev1.Pod) bool { return bound(pod) || bound(f.current(rivals[i])) })
		if bound(f.current(rivals[i])) {
			t.Errorf("the rival won round %d", i)
		}
	}
	f.awaitHandedOver(pr, rounds)
	f.await(pr, "Provisioned=True CapacityReserved: 50 of 50 pods placed, 50 handed over")
	f.awaitPods(pr, 0)
	f.awaitEvent(consumers[0], "Normal", "HandedOver", f.node("0").Name)
}

func TestNeighboursOnOneNodeBeatARival(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1", "2")
	f.addTemplate("worker", gpus(1))
	pr := f.addRequest("train", "worker", 16)
	f.await(pr, "Provisioned=True")
	rival := f.awaitPod(f.addPod("rival", gpus(1)), unschedulable)
	var consumers []*corev1.Pod
	for i := range 16 {
		consumers = append(consumers, f.addPod(fmt.Sprint("consumer-", i), gpus(1), consuming("train")))
		// Out of step, so that some arrive while others are being scheduled.
		if i%3 == 2 {
			f.awaitPod(consumers[i-1], func(pod *corev1.Pod) bool { return pod.Status.NominatedNodeName != "" || bound(pod) })
		}
	}
	for _, consumer := range consumers {
		f.awaitPod(consumer, func(pod *corev1.Pod) bool { return bound(pod) || bound(f.current(rival)) })
	}
	if bound(f.current(rival)) {
		t.Error("the rival took a reserved GPU")
	}
}

func TestEachPodTakesThePlaceOfItsOwnSize(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", gpus(6))
	f.addTemplate("launcher", gpus(1))
	pr := f.addRequest("train", "worker", 1, func(pr *request) {
		pr.Spec.PodSets = append(pr.Spec.PodSets, provreqv1.PodSet{PodTemplateRef: provreqv1.Reference{Name: "launcher"}, Count: 1})
	})
	f.await(pr, "Provisioned=True")
	f.awaitPod(f.addPod("launcher", gpus(1), consuming("train")), bound)
	for name, spec := range map[string]string{
		"second-launcher": gpus(1),
		"too-large":       gpus(7),
		"other-zone":      "nodeSelector: {zone: b}\n" + gpus(6),
	} {
		f.awaitUngatedWithWarning(f.addPod(name, spec, consuming("train")), "NoPlaceholder", "no placeholder left")
	}
	f.awaitHandedOver(pr, 1)
	f.awaitPod(f.addPod("worker", gpus(6), consuming("train")), bound)
	f.awaitHandedOver(pr, 2)
	f.awaitUngatedWithWarning(f.addPod("late", gpus(6), consuming("train")), "NoPlaceholder", "is used up")
}

const trainingJob = `
volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 64Gi}}]
tolerations: [{key: nvidia.com/gpu, operator: Exists}]
initContainers:
- {name: logs, image: logs, restartPolicy: Always, resources: {requests: {cpu: 500m}}}
containers:
- name: train
  image: train
  volumeMounts: [{name: shm, mountPath: /dev/shm}]
  resources:
    requests: {cpu: 4, memory: 8Gi}
    limits: {nvidia.com/gpu: 2, vpc.amazonaws.com/efa: 1, hugepages-2Mi: 1Gi}
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
    - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: worker}}}
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
    - {topologyKey: zone, labelSelector: {matchLabels: {app: worker}}}`

func TestATrainingJobGetsOneNodeEachInOneZone(t *testing.T) {
	f := newFixture(t)
	f.start()
	addNode := func(zone, name string) {
		room := corev1.ResourceList{}
		for name, q := range map[corev1.ResourceName]string{
			"cpu": "64", "memory": "64Gi", "hugepages-2Mi": "4Gi", "nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "4",
		} {
			room[name] = resource.MustParse(q)
		}
		f.Must(plane.AddNode(t.Context(), f.node(name).Name, room, map[string]string{"pool": f.name, "zone": zone}))
	}
	for _, name := range []string{"1", "2", "3"} {
		addNode("a", name)
	}
	f.addTemplate("worker", trainingJob)
	pr := f.addRequest("train", "worker", 3)
	f.await(pr, "Provisioned=True")
	addNode("b", "elsewhere")
	var placed []corev1.Pod
	for _, name := range []string{"first", "second"} {
		placed = append(placed, *f.awaitPod(f.addPod(name, trainingJob, consuming("train")), bound))
	}
	f.awaitHandedOver(pr, 2)

	// The replacement of the last placeholder may neither join a real pod nor leave their zone.
	f.Must(plane.Client.Delete(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: f.pods(pr)[0].Spec.NodeName}}))
	f.await(pr, "Provisioned=True PlaceholderLost: 2 of 3", "affinity")
	last := f.addPod("last", trainingJob, consuming("train"))
	addNode("a", "4")
	want := append(f.nodesOf(placed...), f.node("4").Name)
	if diff := cmp.Diff(want, f.nodesOf(append(placed, *f.awaitPod(last, bound))...)); diff != "" {
		t.Errorf("nodes (-want +got):\n%s", diff)
	}
	f.awaitHandedOver(pr, 3)
	f.awaitPods(pr, 0)
}

func TestAPodWaitsForCapacityAndForOtherGates(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addTemplate("worker", wholeNode)
	pr := f.addRequest("train", "worker", 2)
	early := f.addPod("early", wholeNode, consuming("train"), func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/consume-provisioning-request": "train"}
	})
	queued := f.addPod("queued", "schedulingGates: [{name: example.com/queue}]\n"+wholeNode, consuming("train"))
	f.addNodes("a", "1")
	f.await(pr, "Provisioned=False Unschedulable: 1 of 2")
	f.drain()
	if !gated(f.current(early)) {
		t.Fatal("a pod was ungated before Provisioned")
	}
	f.addNodes("a", "2")
	f.awaitPod(early, bound)
	f.awaitHandedOver(pr, 1)
	if pod := f.current(queued); !gated(pod) || pod.Status.NominatedNodeName != "" {
		t.Fatal("a pod was served while it had another gate")
	}
	f.Must(plane.Client.Patch(t.Context(), queued, client.RawPatch(types.JSONPatchType, []byte(`[{"op": "remove", "path": "/spec/schedulingGates/0"}]`))))
	f.awaitPod(queued, bound)
	f.awaitHandedOver(pr, 2)
}

// While a nominated pod's placeholder remains, the scheduler counts both, and would turn a neighbour away.
func TestAPodWaitsUntilItsNeighbourIsCountedOnce(t *testing.T) {
	f := newFixture(t)
	stop := f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", gpus(4))
	pr := f.addRequest("train", "worker", 2)
	f.await(pr, "Provisioned=True")
	stop()
	slow := &f.pods(pr)[1]
	setFinalizers := func(value string) {
		f.Must(plane.Client.Patch(t.Context(), slow, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": `+value+`}}`))))
	}
	setFinalizers(`["example.com/hold"]`)
	first, second := f.addPod("first", gpus(4), consuming("train")), f.addPod("second", gpus(4), consuming("train"))
	f.start()
	f.awaitPods(pr, 1)
	f.drain()
	if !gated(f.current(first)) || !gated(f.current(second)) {
		t.Error("a pod was ungated while a placeholder on its node was still making way")
	}
	setFinalizers("null")
	f.awaitPod(first, bound)
	f.awaitPod(second, bound)
}

func TestAPodAlsoWaitsForTheNeighbourOfAnotherRequest(t *testing.T) {
	f := newFixture(t)
	stop := f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", gpus(4))
	slow, quick := f.addRequest("slow", "worker", 1), f.addRequest("quick", "worker", 1)
	f.await(slow, "Provisioned=True")
	f.await(quick, "Provisioned=True")
	held := &f.pods(slow)[0]
	f.Patch(held, `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	first := f.awaitPod(f.addPod("first", gpus(4), consuming("slow")), nominated)
	stop()
	second := f.addPod("second", gpus(4), consuming("quick"))
	f.start()
	f.awaitPods(quick, 0)
	f.drain()
	if !gated(f.current(second)) {
		t.Error("a pod was ungated while a placeholder on its node was still making way")
	}
	f.Patch(held, `{"metadata": {"finalizers": null}}`)
	f.awaitPod(first, bound)
	f.awaitPod(second, bound)
}
