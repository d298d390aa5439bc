package budget

import (
	"encoding/json"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// unusedMember has no kubeconfig, so its Works go nowhere.
func (tm *team) unusedMember() {
	tm.fleet.Create(tm, "", fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: MemberCluster, metadata: {name: %s},
  spec: {kubeconfigSecretRef: {name: absent}, namespaceSelector: {}}}`, tm.namespace))
}

// work carries a request for each of sizes.
func (tm *team) work(name string, sizes ...int) *v1alpha1.Work {
	w := &v1alpha1.Work{ObjectMeta: named(name), Spec: v1alpha1.WorkSpec{Cluster: tm.namespace, DeletionPolicy: v1alpha1.DeletionPolicyOrphan}}
	objects := []client.Object{template(oneGPU, 1)}
	for i, size := range sizes {
		objects = append(objects, request(fmt.Sprint("job-", i), size))
	}
	for _, object := range objects {
		kind, err := tm.client.GroupVersionKindFor(object)
		tm.must(err)
		object.GetObjectKind().SetGroupVersionKind(kind)
		w.Spec.Manifests = append(w.Spec.Manifests, runtime.RawExtension{Object: object})
	}
	return w
}

func TestWorksShareABudgetWithRequests(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 10)
	tm.unusedMember()
	w := tm.work("far", 4, 2)
	tm.create(w, request("near", 3))
	b.settlesAt(9)
	tm.refused(tm.try(tm.work("more", 2)), "spec.manifests: would take", "1 is free", "Work far holds 6, near holds 3")

	resize := func(sizes ...int) error {
		manifests, err := json.Marshal(tm.work("", sizes...).Spec.Manifests)
		tm.must(err)
		return tm.patch(w, `{"spec": {"manifests": %s}}`, manifests)
	}
	tm.refused(resize(4, 2, 2), "1 is free, with 9 used and 2 asked for")
	tm.must(resize(4, 2, 1))
	b.settlesAt(10)
	tm.must(tm.patch(w, `{"metadata": {"annotations": {%q: "{}"}}, "spec": {"suspend": true}}`, v1alpha1.AnnotationDemand))
	tm.refused(tm.try(request("sneaked", 1)), "0 are free")
	tm.must(resize(4))
	b.settlesAt(7)
	tm.delete(w)
	b.settlesAt(3)
}

func TestConcurrentWorksKeepTheLimit(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 7)
	tm.unusedMember()
	tm.wantAdmitted(tm.burst(12, func(int) client.Object { return tm.work("work-", 1, 1) }), 3)
	b.settlesAt(6)
}
