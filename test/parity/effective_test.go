package parity

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/fixture"
)

var writtenSpecs = map[string]string{
	"bare":          `containers: [{}, {}]`,
	"limits-only":   `containers: [{resources: {limits: {cpu: 3, nvidia.com/gpu: 8, hugepages-2Mi: 4Mi}}}]`,
	"zero-request":  `containers: [{resources: {requests: {cpu: 0}, limits: {cpu: 1}}}]`,
	"rounding":      `containers: [{resources: {requests: {cpu: 1100u}}}, {resources: {requests: {cpu: 1100u}}}]`,
	"init":          `{initContainers: [{restartPolicy: Always}, {resources: {limits: {cpu: 6}}}], containers: [{}]}`,
	"runtime":       `{runtimeClassName: kata, nodeSelector: {zone: a}, containers: [{}]}`,
	"host-network":  `{hostNetwork: true, containers: [{ports: [{containerPort: 80, protocol: TCP}]}]}`,
	"pod-limits":    `{resources: {limits: {cpu: 8, memory: 8Gi}}, containers: [{resources: {requests: {cpu: 1}}}, {}]}`,
	"pod-requests":  `{runtimeClassName: kata, resources: {requests: {memory: 4Gi}}, containers: [{}]}`,
	"pod-hugepages": `{resources: {limits: {cpu: 8, hugepages-2Mi: 8Mi}}, containers: [{resources: {limits: {cpu: 1, hugepages-2Mi: 2Mi}}}]}`,
}

// scheduling is the part of a pod that the scheduler reads.
type scheduling struct {
	Requests     corev1.ResourceList
	Containers   []corev1.ResourceRequirements
	Ports        []corev1.ContainerPort
	NodeSelector map[string]string
	Tolerations  []corev1.Toleration
}

func schedulingOf(spec *corev1.PodSpec, requests corev1.ResourceList) scheduling {
	s := scheduling{Requests: requests, NodeSelector: spec.NodeSelector}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		s.Containers, s.Ports = append(s.Containers, c.Resources), append(s.Ports, c.Ports...)
	}
	// The API server gives every pod these two, a placeholder as well.
	s.Tolerations = slices.DeleteFunc(slices.Clone(spec.Tolerations), func(t corev1.Toleration) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
	return s
}

func TestSchedulingAgreesWithTheAPIServer(t *testing.T) {
	controlplane.UseShared(t)
	c, plain, limited := cluster.Client, cluster.NewNamespace(t), cluster.NewNamespace(t)
	runtime := fixture.Typed[nodev1.RuntimeClass](t, `
metadata: {name: kata}
handler: kata
overhead: {podFixed: {cpu: 250m, memory: 120Mi}}
scheduling: {nodeSelector: {sandbox: kata}, tolerations: [{key: sandbox, operator: Exists}]}`)
	limits := fixture.Typed[corev1.LimitRange](t, `
metadata: {name: limits, namespace: `+limited+`}
spec: {limits: [{type: Container, defaultRequest: {cpu: 100m}, default: {cpu: 2, memory: 1Gi}, max: {ephemeral-storage: 1Gi}}]}`)
	// As a file would give them, without the API server's defaults.
	offline := fake.NewClientBuilder().WithObjects(runtime.DeepCopy(), limits.DeepCopy()).Build()
	for _, object := range []client.Object{runtime, limits} {
		if err := c.Create(t.Context(), object); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := c.Delete(context.Background(), object); err != nil {
				t.Error(err)
			}
		})
	}
	for name, text := range writtenSpecs {
		for where, namespace := range map[string]string{"plain": plain, "limited": limited} {
			t.Run(name+" in "+where, func(t *testing.T) {
				written := fixture.Typed[corev1.PodSpec](t, text)
				nameContainers(written)
				stored := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: *written.DeepCopy()}
				if err := c.Create(t.Context(), stored); err != nil {
					t.Fatal(err)
				}
				want := schedulingOf(&stored.Spec, resourcehelper.PodRequests(stored.DeepCopy(), resourcehelper.PodResourcesOptions{}))
				for _, r := range []client.Reader{c, offline} {
					content, _ := json.Marshal(written)
					created, err := (&pod.Factory{Reader: r, Namespace: namespace}).Pod(t.Context(), fixture.PodSource(t, string(content)))
					if err != nil {
						t.Fatal(err)
					}
					if diff := cmp.Diff(want, schedulingOf(&created.Typed.Spec, pod.Requests(&created.Typed.Spec)), cmpopts.EquateEmpty()); diff != "" {
						t.Errorf("(-API server +Usher):\n%s", diff)
					}
				}
			})
		}
	}
}

func nameContainers(spec *corev1.PodSpec) {
	for kind, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Name, containers[i].Image = fmt.Sprintf("c-%d-%d", kind, i), "app"
		}
	}
}
