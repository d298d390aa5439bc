package budget

import (
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// The namespaces of placeholders and of proxy pods.
const reservations, proxyPods = "usher-reservations", "usher-proxies"

func TestHoweverAPodComes(t *testing.T) {
	t.Parallel()
	admin := newTeam(t, sharedFleet(t))
	older, finished := gpuPod("older", 2), gpuPod("finished", 50)
	admin.create(older, finished)
	admin.finish(finished)
	b, tm := admin.limitAlone(gpus(8)), admin.asTenant()
	if got := b.get().Status.Summary; got != "nvidia.com/gpu 2/8" {
		t.Errorf("once Ready the summary is %q", got)
	}

	for how, change := range map[string]func(*corev1.Pod){
		"plain":     func(*corev1.Pod) {},
		"on a node": func(pod *corev1.Pod) { pod.Spec.NodeName = "any" },
		"Usher's gate": func(pod *corev1.Pod) {
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: v1alpha1.GateReservation}}
		},
		"an init container": func(pod *corev1.Pod) {
			pod.Spec.InitContainers, pod.Spec.Containers = pod.Spec.Containers, []corev1.Container{{Name: "idle", Image: "idle"}}
		},
		"a missing request": func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/consume-provisioning-request": "missing"}
		},
	} {
		pod := gpuPod("large", 7)
		change(pod)
		t.Run(how, func(t *testing.T) { tm.in(t).refused(tm.try(pod), "9 of 8", "Pod older holds 2") })
	}

	queued := gated(gpuPod("queued", 7))
	tm.create(queued, gated(gpuPod("never", 100)))
	tm.must(tm.patch(queued, `{"metadata": {"labels": {"a": "b"}}}`))
	const lift = `{"spec": {"schedulingGates": null}}`
	tm.refused(tm.patch(queued, lift), "9 of 8")
	tm.delete(older)
	b.settlesAt(0)
	tm.must(tm.patch(queued, lift))
	tm.refused(tm.try(gpuPod("next", 2)), "9 of 8")
	b.settlesAt(7)

	// A pod that is terminating still has its devices.
	placed := gpuPod("placed", 1)
	placed.Spec.NodeName = "any"
	tm.create(placed)
	tm.must(tm.client.Delete(t.Context(), placed))
	admin.finish(queued)
	b.settlesAt(1)
	tm.delete(placed)
	b.settlesAt(0)
}

func TestResizeIsChargedWhatItAdds(t *testing.T) {
	t.Parallel()
	admin := newTeam(t, sharedFleet(t))
	b, tm := admin.limitAlone(amount(corev1.ResourceCPU, 4)), admin.asTenant()
	pod := podOf("resized", specWith(nil))
	pod.Spec.Containers[0].Resources.Requests = amount(corev1.ResourceCPU, 1)
	tm.create(pod, podOf("other", specWith(amount(corev1.ResourceCPU, 1))))
	resize := func(cpu int) error {
		return tm.client.SubResource("resize").Patch(t.Context(), pod, client.RawPatch(types.StrategicMergePatchType,
			fmt.Appendf(nil, `{"spec": {"containers": [{"name": "train", "resources": {"requests": {"cpu": %d}}}]}}`, cpu)))
	}
	tm.refused(resize(4), "5 of 4 cpu")
	tm.must(resize(3))
	b.settlesWith(corev1.ResourceCPU, 4)
	tm.must(resize(2))
	b.settlesWith(corev1.ResourceCPU, 3)
}

func TestRequestAndConsumersInEitherOrder(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 16)
	tm.create(request("first", 8), consumer("a-", "first", 4), consumer("b-", "second", 4), consumer("b-", "second", 4))
	tm.create(request("second", 8), consumer("a-", "first", 4))
	b.settlesAt(16)
	for _, name := range []string{"first", "second"} {
		tm.refused(tm.try(consumer("extra", name, 1)), "17 of 16", "first holds 8, second holds 8")
	}

	racing, b := alone(t, tm.fleet, 8)
	racing.wantAdmitted(racing.burst(9, func(i int) client.Object {
		if i == 4 {
			return request("job", 8)
		}
		return consumer("worker-", "job", 1)
	}), 9)
	b.settlesAt(8)
}

func TestExemptPodsAreNotCharged(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, limits := newTeam(t, f), gpus(1)
	maps.Copy(limits, amount(corev1.ResourcePods, 1))
	var exempt []*team
	for _, namespace := range []string{metav1.NamespaceSystem, harness.Namespace, reservations, proxyPods} {
		other := teamIn(t, f, namespace, f.Config)
		tm.must(client.IgnoreAlreadyExists(other.try(&corev1.Namespace{ObjectMeta: named(namespace)})))
		other.label(tm.namespace, "yes")
		exempt = append(exempt, other)
	}
	b := tm.limit(tm.namespace, limits)
	for _, other := range exempt[:2] {
		other.run(gpuPod("large-", 8), deployment(tm.namespace, 1, podSpec(8)))
	}

	f.Create(t, "", fmt.Sprintf("{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: %s}, spec: {type: Kubernetes}}", tm.namespace))
	crawler := proxy("crawler")
	crawler.Spec.Provider = tm.namespace
	tm.create(gpuPod("own", 1))
	tm.run(crawler)
	controlplane.Eventually(t, func() error {
		var pods corev1.PodList
		if tm.must(f.Client.List(t.Context(), &pods, client.InNamespace(proxyPods))); len(pods.Items) == 0 {
			return fmt.Errorf("%s has no pod", proxyPods)
		}
		return nil
	})
	// The count that has this deletion has every pod that came before it.
	tm.delete(gpuPod("own", 1))
	b.await("have nothing", func(b *v1alpha1.Budget) bool {
		return b.Status.Summary == "nvidia.com/gpu 0/1, pods 0/1" && len(b.Status.PendingCharges) == 0
	})
}
