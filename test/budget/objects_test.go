package budget

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const (
	gpu corev1.ResourceName = "nvidia.com/gpu"
	// oneGPU is a template that each team's namespace has.
	oneGPU  = "one-gpu"
	consume = provreqv1.ProvisioningRequestPodAnnotationKey
)

func gpus(n int) corev1.ResourceList { return amount(gpu, n) }

func amount(name corev1.ResourceName, n int) corev1.ResourceList {
	return corev1.ResourceList{name: *resource.NewQuantity(int64(n), resource.DecimalSI)}
}

// named makes a name that ends in a dash a generateName.
func named(name string) metav1.ObjectMeta {
	if strings.HasSuffix(name, "-") {
		return metav1.ObjectMeta{GenerateName: name}
	}
	return metav1.ObjectMeta{Name: name}
}

// podSpec is for a pod that the scheduler leaves alone.
func podSpec(n int) corev1.PodSpec { return specWith(gpus(n)) }

func specWith(limits corev1.ResourceList) corev1.PodSpec {
	return corev1.PodSpec{
		SchedulerName: "none", Containers: []corev1.Container{{Name: "train", Image: "trainer", Resources: corev1.ResourceRequirements{Limits: limits}}},
	}
}

func gpuPod(name string, n int) *corev1.Pod { return podOf(name, podSpec(n)) }

func podOf(name string, spec corev1.PodSpec) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: named(name), Spec: spec}
}

func gated(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	return pod
}

func template(name string, n int) *corev1.PodTemplate {
	return &corev1.PodTemplate{ObjectMeta: named(name), Template: corev1.PodTemplateSpec{Spec: podSpec(n)}}
}

// request asks for n GPUs.
func request(name string, n int) *provreqv1.ProvisioningRequest { return requestFor(name, oneGPU, n) }

func requestFor(name, template string, count int) *provreqv1.ProvisioningRequest {
	return &provreqv1.ProvisioningRequest{ObjectMeta: named(name), Spec: provreqv1.ProvisioningRequestSpec{
		ProvisioningClassName: "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
		PodSets:               []provreqv1.PodSet{{PodTemplateRef: provreqv1.Reference{Name: template}, Count: int32(count)}},
	}}
}

func consumer(name, request string, n int) *corev1.Pod {
	pod := gpuPod(name, n)
	pod.Annotations = map[string]string{consume: request}
	return pod
}

func proxy(name string) *v1alpha1.Proxy { return &v1alpha1.Proxy{ObjectMeta: named(name)} }

// budgetFor selects the namespaces whose label of the budget's own name is "yes".
func budgetFor(name string, limits corev1.ResourceList) *v1alpha1.Budget {
	return &v1alpha1.Budget{ObjectMeta: named(name), Spec: v1alpha1.BudgetSpec{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{name: "yes"}}, Limits: limits,
	}}
}

// budgetOn selects one namespace, and has its name.
func budgetOn(namespace string, limits corev1.ResourceList) *v1alpha1.Budget {
	b := budgetFor(namespace, limits)
	b.Spec.NamespaceSelector.MatchLabels = map[string]string{corev1.LabelMetadataName: namespace}
	return b
}
