package multicluster

import (
	"fmt"
	"slices"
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
	place := func(name string, documents ...string) *v1alpha1.Work {
		w := tn.work(name, documents...)
		w.Spec.Cluster, w.Spec.Placement = "", &v1alpha1.WorkPlacement{ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"of": tn.name}}}
		must(t, hub.Client.Create(t.Context(), w))
		return w
	}
	placed := func(name string, pods int) *v1alpha1.Work { return place(name, tn.gpuJob(name, pods, "")) }

	// A claim's devices are weighed under the name that the hub's DeviceClass gives them.
	hub.Create(t, "", fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %[1]s}, spec: {extendedResourceName: example.com/%[1]s}}", tn.name))
	hub.Create(t, "", fmt.Sprintf("{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: %[1]s-dra}, spec: {resourceName: example.com/%[1]s}}", tn.name))
	claiming := place("claiming",
		"{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, image: a}], resourceClaims: [{name: a, resourceClaimTemplateName: c}]}}",
		"{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: c}, spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: "+tn.name+", count: 3}}]}}}}")
	tn.await(claiming, "NotPlaced: NotPlaced/Unknown NotPlaced/Unknown", "has 0 "+tn.name+"-dra in all, and the Work needs 3")
	tn.delete(claiming)

	// They come faster than any member's count could follow.
	works, on := []*v1alpha1.Work{placed("a", 1), placed("b", 1), placed("c", 1)}, map[string][]*v1alpha1.Work{}
	for _, w := range works {
		tn.await(w, "Progressing: Applied/Progressing")
		members[w.Status.Cluster].podsOf(w.Name, 1, tn.onItsClass)
		on[w.Status.Cluster] = append(on[w.Status.Cluster], w)
	}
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
