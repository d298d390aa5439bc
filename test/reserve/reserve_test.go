// Package reserve tests and measures the reserve class through the real usher binary.
package reserve

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const placeholders = "usher-reservations"

var gpuNode = corev1.ResourceList{
	"cpu": resource.MustParse("96"), "memory": resource.MustParse("1Ti"), "nvidia.com/gpu": resource.MustParse("8"),
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// worker takes all of one node's GPUs.
func worker(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "train", Image: "train",
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}},
		}}},
	}
}

func consumer(namespace, name string) *corev1.Pod {
	pod := worker(namespace, name)
	pod.Annotations = map[string]string{
		"autoscaling.x-k8s.io/consume-provisioning-request": "train",
		"autoscaling.x-k8s.io/provisioning-class-name":      v1alpha1.ReserveClass,
	}
	return pod
}

// workers returns a template and a request for count pods of it.
func workers(namespace string, count int) (*corev1.PodTemplate, *provreqv1.ProvisioningRequest) {
	name := metav1.ObjectMeta{Namespace: namespace, Name: "train"}
	return &corev1.PodTemplate{ObjectMeta: name, Template: corev1.PodTemplateSpec{Spec: worker("", "").Spec}},
		&provreqv1.ProvisioningRequest{ObjectMeta: name, Spec: provreqv1.ProvisioningRequestSpec{
			ProvisioningClassName: v1alpha1.ReserveClass,
			PodSets:               []provreqv1.PodSet{{PodTemplateRef: provreqv1.Reference{Name: "train"}, Count: int32(count)}},
		}}
}

func isProvisioned(pr *provreqv1.ProvisioningRequest) bool {
	return meta.IsStatusConditionTrue(pr.Status.Conditions, provreqv1.Provisioned)
}

// await refreshes object until ok holds.
func await(t testing.TB, c client.Client, object client.Object, what string, ok func() bool) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		if must(t, c.Get(t.Context(), client.ObjectKeyFromObject(object), object)); !ok() {
			return fmt.Errorf("%s is not %s: %+v", object.GetName(), what, object)
		}
		return nil
	})
}

func podsIn(t testing.TB, c client.Client, namespace string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	must(t, c.List(t.Context(), &list, client.InNamespace(namespace)))
	return list.Items
}

// addBudget gives the namespaces labelled team=a a Budget that nothing here exceeds.
func addBudget(t testing.TB, c client.Client) {
	t.Helper()
	must(t, c.Create(t.Context(), harness.Object(t, "", `
apiVersion: usher.dev/v1alpha1
kind: Budget
metadata: {name: team-a}
spec: {namespaceSelector: {matchLabels: {team: a}}, limits: {nvidia.com/gpu: 1000000}}`)))
	awaitBudget(t, c)
}

func awaitBudget(t testing.TB, c client.Client) {
	t.Helper()
	budget := &v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: "team-a"}}
	await(t, c, budget, "ready", func() bool { return meta.IsStatusConditionTrue(budget.Status.Conditions, v1alpha1.ConditionReady) })
}
