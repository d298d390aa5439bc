package reserve

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	teams = 50
	// idle is the part of the measurement in which the runtime can return memory.
	idle = 20 * time.Second
)

func load[T any](b *testing.B, name string) *T {
	b.Helper()
	text, err := os.ReadFile("testdata/" + name)
	must(b, err)
	var object T
	must(b, yaml.UnmarshalStrict(text, &object))
	return &object
}

// populate leaves the nodes whose numbers are below spare with their GPUs free. Of the
// pods, one in four asks for a GPU, and one in fifty is pending.
func populate(b *testing.B, cp *controlplane.ControlPlane, nodes, pods, spare int) {
	ctx := b.Context()
	node, pod := load[corev1.Node](b, "node.yaml"), load[corev1.Pod](b, "pod.yaml")
	for i := range 30 {
		name := fmt.Sprintf("registry.example.com/platform/image-%d", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%064d", name, i), name + ":v1.2.3"}, SizeBytes: 1 << 30,
		})
	}
	times(b, teams, func(i int) error {
		return cp.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i), Labels: map[string]string{"team": "a"}}})
	})
	times(b, teams, func(i int) error {
		return cp.Client.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i), Name: pod.Spec.ServiceAccountName}})
	})
	times(b, nodes, func(i int) error {
		node := node.DeepCopy()
		node.Name = fmt.Sprint("gpu-", i)
		node.Labels[corev1.LabelHostname] = node.Name
		taints := slices.Clone(node.Spec.Taints)
		if err := cp.Client.Create(ctx, node); err != nil {
			return err
		}
		// The API server taints a new node as not ready.
		node.Spec.Taints = taints
		return cp.Client.Update(ctx, node)
	})
	times(b, pods, func(i int) error {
		pod := pod.DeepCopy()
		pod.Namespace, pod.Name = fmt.Sprint("team-", i%teams), fmt.Sprint("service-7d9f8b6c5d-", i)
		if i%4 == 0 {
			pod.Spec.Containers[0].Resources.Limits["nvidia.com/gpu"] = resource.MustParse("1")
		}
		if i%50 == 1 {
			pod.Spec.SchedulerName = "absent"
		} else {
			pod.Spec.NodeName = fmt.Sprint("gpu-", spare+i/4%(nodes-spare))
		}
		return cp.Client.Create(ctx, pod)
	})
}

// BenchmarkMemory starts the controllers in a cluster that already has 5,000 nodes and 20,000 pods.
func BenchmarkMemory(b *testing.B) {
	nodes, pods, reserved := harness.Scaled(b, 5000), harness.Scaled(b, 20000), harness.Scaled(b, 100)
	log.SetLogger(logr.Discard())
	cp, ctx := controlplane.New(b, controlplane.Options{Scheduler: true}), b.Context()
	populate(b, cp, nodes, pods, reserved)
	template, pr := workers("team-0", reserved)
	class := &v1alpha1.GPUClass{ObjectMeta: metav1.ObjectMeta{Name: "h100"}, Spec: v1alpha1.GPUClassSpec{ResourceName: "nvidia.com/gpu"}}
	must(b, errors.Join(cp.Client.Create(ctx, template), cp.Client.Create(ctx, pr), cp.Client.Create(ctx, class)))

	// As in an installation, the webhooks have a process of their own.
	webhooks, err := harness.Launch(ctx, cp, harness.Options{Dir: b.TempDir(), Args: []string{"--run", "webhooks"}})
	must(b, err)
	defer webhooks.Kill()
	controllers, err := harness.Start(ctx, cp, harness.Options{
		Dir: b.TempDir(), Args: []string{"--run", "controllers", "--webhook-url", "https://" + webhooks.WebhookAddress},
	})
	must(b, err)
	defer controllers.Kill()
	addBudget(b, cp.Client)
	await(b, cp.Client, pr, "provisioned", func() bool { return isProvisioned(pr) })
	await(b, cp.Client, class, "counted", func() bool { return class.Status.ObservedGeneration == class.Generation })

	<-time.After(idle)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(nodes), "nodes")
	b.ReportMetric(float64(pods), "pods")
	for unit, field := range map[string]string{"peak-MB": "VmHWM", "settled-MB": "VmRSS", "of-which-binary-MB": "RssFile"} {
		bytes, err := controllers.Memory(field)
		must(b, err)
		b.ReportMetric(float64(bytes)/1e6, unit)
	}
}
