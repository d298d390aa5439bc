package multicluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// onWest is the tenant as it is on a second member, whose MemberCluster has its name and "-west".
func (tn *tenant) onWest(t *testing.T) *tenant {
	t.Helper()
	other := &tenant{TB: t, name: tn.name, hub: hub, member: west}
	must(t, west.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tn.name}}))
	other.grant("usher:"+tn.name, everything)
	hub.Run(t, "", "create", "secret", "generic", "-n", harness.Namespace, tn.name+"-west", "--from-file", "kubeconfig="+west.Kubeconfig)
	hub.Create(t, "", fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: MemberCluster, metadata: {name: %[1]s-west, labels: {of: %[1]s}},
  spec: {kubeconfigSecretRef: {name: %[1]s-west}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}}`, tn.name))
	return other
}

func (tn *tenant) awaitFree(cluster string, want int64) {
	tn.Helper()
	controlplane.Eventually(tn, func() error {
		var c v1alpha1.MemberCluster
		must(tn, hub.Client.Get(tn.Context(), client.ObjectKey{Name: cluster}, &c))
		if !slices.ContainsFunc(c.Status.GPUClasses, func(class v1alpha1.MemberGPUClass) bool { return class.Name == tn.name && class.Free == want }) {
			return fmt.Errorf("%s has %+v, want %d free", cluster, c.Status, want)
		}
		return nil
	})
}

// place creates a Work that may go to any MemberCluster with the label "of" and the tenant's name.
func (tn *tenant) place(name string, documents ...string) *v1alpha1.Work {
	tn.Helper()
	w := tn.work(name, documents...)
	w.Spec.Cluster, w.Spec.Placement = "", &v1alpha1.WorkPlacement{ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"of": tn.name}}}
	must(tn, hub.Client.Create(tn.Context(), w))
	return w
}

func TestWorksGoWhereThereIsRoomAndStay(t *testing.T) {
	tn := newTenant(t, east)
	members := map[string]*tenant{tn.name: tn, tn.name + "-west": tn.onWest(t)}
	hub.Run(t, "", "label", "membercluster", tn.name, "of="+tn.name)
	tn.addClass()
	tn.addNodes(east, tn.name, 1)
	tn.addNodes(west, tn.name, 2)
	tn.addNodes(east, "another", 4)
	tn.awaitFree(tn.name, 8)
	tn.awaitFree(tn.name+"-west", 16)
	placed := func(name string, pods int) *v1alpha1.Work { return tn.place(name, tn.gpuJob(name, pods, "")) }

	// A Work whose pod never binds gives its room back when it is deleted.
	stuck := tn.place("stuck", strings.Replace(tn.gpuJob("stuck", 2, ""), "restartPolicy:", "schedulerName: none, restartPolicy:", 1))
	tn.await(stuck, "Progressing: Applied/Progressing")
	tn.delete(stuck)
	tn.awaitGone(stuck)

	// They come faster than any member's count could follow.
	works, on := []*v1alpha1.Work{placed("a", 1), placed("b", 1), placed("c", 1)}, map[string][]*v1alpha1.Work{}
	for _, w := range works {
		tn.await(w, "Progressing: Applied/Progressing")
		members[w.Status.Cluster].podsOf(w.Name, 1, tn.onItsClass)
		on[w.Status.Cluster] = append(on[w.Status.Cluster], w)
	}
	// Room is held for a minute for a pod that no count has shown.
	tn.awaitFree(tn.name, 0)
	tn.awaitFree(tn.name+"-west", 0)
	waiting, huge := placed("waiting", 1), placed("huge", 3)
	tn.await(waiting, "NotPlaced: NotPlaced/Unknown", tn.name+"-west has no node with 8")
	tn.await(huge, "NotPlaced: NotPlaced/Unknown", "has 16 "+tn.name+" in all, and the Work needs 24")
	tn.delete(huge)
	tn.awaitGone(huge)

	tn.setPods(on[tn.name][0].Name, 1, succeeded)
	tn.await(waiting, "Progressing: Applied/Progressing", `"cluster":"`+tn.name+`"`)
	tn.podsOf("waiting", 1, tn.onItsClass)

	hub.Run(t, "", "label", "membercluster", tn.name, "of-")
	tn.nudge(waiting, "Progressing: Applied/Progressing")
	harness.Contains(t, waiting.Annotations[v1alpha1.AnnotationOrigin], `"cluster":"`+tn.name+`"`)
	hub.Run(t, "", "delete", "membercluster", tn.name, "--wait=false")
	tn.awaitCluster(v1alpha1.ReasonInUse)
	harness.Contains(t, hub.Run(t, "", "get", "works", "-n", tn.name, "--field-selector", "status.cluster="+tn.name, "-o", "name"), "/waiting")
}

func TestClaimsGoWhereTheSchedulerFindsTheirDevices(t *testing.T) {
	tn := newTenant(t, east)
	onWest := tn.onWest(t)
	hub.Run(t, "", "label", "membercluster", tn.name, "of="+tn.name)
	for _, cluster := range []*harness.Cluster{hub, east, west} {
		cluster.Create(t, "", fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %[1]s},
  spec: {extendedResourceName: example.com/%[1]s, selectors: [{cel: {expression: "device.driver == '%[1]s'"}}]}}`, tn.name))
	}
	hub.Create(t, "", fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: %[1]s},
  spec: {resourceName: example.com/%[1]s, tolerations: [{key: tenant, value: %[1]s}]}}`, tn.name))
	publish := func(member *harness.Cluster, nodes int, devices string) {
		tn.addNodes(member, "dra", nodes)
		for i := range nodes {
			member.Create(t, "", fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %[1]s-%[2]d},
  spec: {driver: %[1]s, nodeName: %[1]s-dra-%[2]d, pool: {name: p%[2]d, generation: 1, resourceSliceCount: 1}, devices: [%[3]s]}}`, tn.name, i, devices))
		}
	}
	// East has more in all, and too few on any node.
	publish(east, 3, "{name: a}, {name: b}")
	publish(west, 1, "{name: a}, {name: b}, {name: c}, {name: d}")
	tn.awaitFree(tn.name, 6)
	tn.awaitFree(tn.name+"-west", 4)
	claiming := func(name, request string) *v1alpha1.Work {
		return tn.place(name, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %[1]s}, spec: {template: {spec: {restartPolicy: Never,
  tolerations: [{key: tenant, value: %[2]s}], containers: [{name: a, image: a}], resourceClaims: [{name: a, resourceClaimName: %[1]s}]}}}}`, name, tn.name),
			fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: %s, %s}}]}}}",
				name, tn.name, request))
	}
	isBound := func(p *corev1.Pod) bool { return p.Spec.NodeName != "" }

	claiming("three", "count: 3")
	onWest.podsOf("three", 1, isBound)
	tn.awaitFree(tn.name+"-west", 1)
	tn.await(claiming("waiting", "count: 3"), "NotPlaced: NotPlaced/Unknown NotPlaced/Unknown", "has no node with 3 "+tn.name+" free")
	claiming("all", "allocationMode: All")
	tn.podsOf("all", 1, isBound)
	tn.awaitFree(tn.name, 4)
}
