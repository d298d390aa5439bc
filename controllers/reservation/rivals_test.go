package reservation_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARequestLargerThanItsPoolGivesWayAndLetsGo(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1", "2", "3", "4")
	f.addTemplate("worker", wholeNode)
	large := f.addRequest("a-large", "worker", 5)
	f.await(large, "Provisioned=False Unschedulable: 4 of 5", "(4) is too small")
	f.await(f.addRequest("b-fits", "worker", 2), "Provisioned=True")
	f.awaitEvent(large, "Warning", "LargerThanPool", "a request that fits goes first")
	f.await(large, "Provisioned=False Unschedulable: 2 of 5")

	f.clock.Step(5 * time.Minute)
	f.await(large, "Provisioned=False LargerThanPool", "has not grown")
	f.awaitPods(large, 0)
	f.addNodes("a", "5")
	f.await(large, "Provisioned=False Unschedulable: 3 of 5")
	f.clock.Step(5 * time.Minute)
	f.await(large, "Provisioned=True")
}

func TestSmallRequestsDoNotStarveALargeOne(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	f.addTemplate("whole", wholeNode)
	f.addTemplate("small", gpus(1))
	running := f.awaitPod(f.addPod("running", gpus(1)), bound)
	large := f.addRequest("a-large", "whole", 1)
	f.await(large, "Provisioned=False Unschedulable")
	f.clock.SetTime(large.CreationTimestamp.Add(time.Minute))

	// While the large one gets no further, a small one waits only for a while.
	first := f.addRequest("b-small", "small", 1)
	f.await(first, "Provisioned=False WaitingForOlderRequest")
	f.clock.Step(2 * time.Minute)
	f.await(first, "Provisioned=True")
	second := f.addRequest("c-small", "small", 1)
	f.await(second, "Provisioned=False WaitingForOlderRequest")
	f.Must(plane.Client.Delete(t.Context(), first))
	f.remove(running)
	f.await(large, "Provisioned=True")
}

func TestPlaceholdersThatOutrankAConsumerDoNotGetItsRoom(t *testing.T) {
	const nodes = 4
	f := newFixture(t)
	f.Create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: f.options.PriorityClass}, Value: 1000, PreemptionPolicy: new(corev1.PreemptNever)})
	f.start()
	for i := range nodes {
		f.addNodes("a", fmt.Sprint(i))
	}
	f.addTemplate("worker", wholeNode)
	pr := f.addRequest("train", "worker", nodes)
	f.await(pr, "Provisioned=True")
	other := f.addRequest("waits", "worker", nodes)
	f.await(other, "Provisioned=False Unschedulable: 0 of 4")
	var consumers []*corev1.Pod
	for i := range nodes {
		consumers = append(consumers, f.addPod(fmt.Sprint("consumer-", i), wholeNode, consuming("train")))
	}
	for _, consumer := range consumers {
		if !bound(f.awaitPod(consumer, func(pod *corev1.Pod) bool { return bound(pod) || unschedulable(pod) })) {
			t.Fatalf("%s lost its room", consumer.Name)
		}
	}
	f.awaitPods(pr, 0)
	for _, consumer := range consumers {
		f.remove(consumer)
	}
	f.await(other, "Provisioned=True")
}

func TestRefusesDevicesThatComeFromDRA(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	var class resourcev1.DeviceClass
	f.parse(`{metadata: {name: `+f.name+`}, spec: {extendedResourceName: example.com/gpu}}`, &class)
	var slice resourcev1.ResourceSlice
	f.parse(`
metadata: {name: `+f.name+`}
spec: {driver: gpu.example.com, nodeName: `+f.node("1").Name+`, pool: {name: gpus, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu}]}`, &slice)
	f.Create(&class)
	f.Create(&slice)
	t.Cleanup(func() { f.Must(plane.Client.Delete(context.Background(), &class)) })
	for i, name := range []string{"example.com/gpu", "deviceclass.resource.kubernetes.io/" + f.name} {
		template := f.addTemplate(fmt.Sprint("worker-", i), `containers: [{name: main, image: train, resources: {limits: {`+name+`: 1}}}]`)
		pr := f.addRequest(template.Name, template.Name, 1)
		f.await(pr, "Failed=True InvalidRequest", name+" comes from DRA")
		f.awaitPods(pr, 0)
	}
}
