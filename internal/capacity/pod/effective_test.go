package pod_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/test/fixture"
)

// surroundings are a RuntimeClass, and a LimitRange in the namespace limited. In test/parity, an API
// server that has these two is asked about the specs below.
var surroundings = []string{
	`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata, overhead: {podFixed: {cpu: 250m, memory: 120Mi}},
	  scheduling: {nodeSelector: {sandbox: kata}, tolerations: [{key: sandbox, operator: Exists}]}}`,
	`{apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: limited},
	  spec: {limits: [{type: Container, defaultRequest: {cpu: 100m}, default: {cpu: 2, memory: 1Gi}, max: {ephemeral-storage: 1Gi}}, {type: Pod, max: {cpu: 64}}]}}`,
}

func TestEffectiveRequests(t *testing.T) {
	cluster := fixture.Store(t, surroundings...)
	for name, tc := range map[string]struct{ spec, plain, limited string }{
		"bare": {`containers: [{}, {}]`, "", "cpu=200m ephemeral-storage=2Gi memory=2Gi"},
		"limits only": {
			`containers: [{resources: {limits: {cpu: 3, nvidia.com/gpu: 8, hugepages-2Mi: 4Mi}}}]`,
			"cpu=3 hugepages-2Mi=4Mi nvidia.com/gpu=8", "cpu=3 ephemeral-storage=1Gi hugepages-2Mi=4Mi memory=1Gi nvidia.com/gpu=8",
		},
		"a zero request": {`containers: [{resources: {requests: {cpu: 0}, limits: {cpu: 1}}}]`, "cpu=0", "cpu=0 ephemeral-storage=1Gi memory=1Gi"},
		"rounding": {
			`containers: [{resources: {requests: {cpu: 1100u}}}, {resources: {requests: {cpu: 1100u}}}]`, "cpu=4m", "cpu=4m ephemeral-storage=2Gi memory=2Gi",
		},
		"init containers": {
			`{initContainers: [{restartPolicy: Always}, {resources: {limits: {cpu: 6}}}], containers: [{}]}`, "cpu=6", "cpu=6100m ephemeral-storage=2Gi memory=2Gi",
		},
		"overhead": {`{runtimeClassName: kata, containers: [{}]}`, "cpu=250m memory=120Mi", "cpu=350m ephemeral-storage=1Gi memory=1144Mi"},
		"pod limits": {
			`{resources: {limits: {cpu: 8, memory: 8Gi}}, containers: [{resources: {requests: {cpu: 1}}}, {}]}`, "cpu=1 memory=8Gi", "cpu=1100m ephemeral-storage=2Gi memory=2Gi",
		},
		"pod requests": {
			`{runtimeClassName: kata, resources: {requests: {memory: 4Gi}}, containers: [{}]}`, "cpu=250m memory=4216Mi", "cpu=350m ephemeral-storage=1Gi memory=4216Mi",
		},
		"pod huge pages": {
			`{resources: {limits: {cpu: 8, hugepages-2Mi: 8Mi}}, containers: [{resources: {limits: {cpu: 1, hugepages-2Mi: 2Mi}}}]}`,
			"cpu=1 hugepages-2Mi=8Mi", "cpu=1 ephemeral-storage=1Gi hugepages-2Mi=8Mi memory=1Gi",
		},
	} {
		for namespace, want := range map[string]string{"plain": tc.plain, "limited": tc.limited} {
			spec, err := pod.EffectiveSpec(t.Context(), cluster, namespace, fixture.Typed[corev1.PodSpec](t, tc.spec))
			if err != nil {
				t.Fatal(err)
			}
			if got := fixture.Resources(pod.Requests(spec)); got != want {
				t.Errorf("%s, in %s: got %q, want %q", name, namespace, got, want)
			}
		}
	}
}

func TestEffectiveSpec(t *testing.T) {
	const sandboxed = "runtimeClassName: kata, overhead: {cpu: 250m, memory: 120Mi}, tolerations: [{key: sandbox, operator: Exists}]"
	cluster := fixture.Store(t, surroundings...)
	for name, tc := range map[string]struct{ namespace, written, want string }{
		"a RuntimeClass": {"plain", "{runtimeClassName: kata}", "{" + sandboxed + ", nodeSelector: {sandbox: kata}}"},
		"adds no toleration twice": {
			"plain", "{" + sandboxed + ", nodeSelector: {zone: a}}", "{" + sandboxed + ", nodeSelector: {zone: a, sandbox: kata}}",
		},
		"the host's network": {
			"plain", "{hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]}", "{hostNetwork: true, containers: [{ports: [{containerPort: 80, hostPort: 80}]}]}",
		},
		"its own network": {"plain", "containers: [{ports: [{containerPort: 80}]}]", "containers: [{ports: [{containerPort: 80}]}]"},
		"a LimitRange": {
			"limited", "containers: [{}]",
			"containers: [{resources: {requests: {cpu: 100m, memory: 1Gi, ephemeral-storage: 1Gi}, limits: {cpu: 2, memory: 1Gi, ephemeral-storage: 1Gi}}}]",
		},
	} {
		written := fixture.Typed[corev1.PodSpec](t, tc.written)
		got, err := pod.EffectiveSpec(t.Context(), cluster, tc.namespace, written)
		if diff := cmp.Diff(fixture.Typed[corev1.PodSpec](t, tc.want), got, cmpopts.EquateEmpty()); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
		if diff := cmp.Diff(fixture.Typed[corev1.PodSpec](t, tc.written), written); diff != "" {
			t.Errorf("%s: the input changed:\n%s", name, diff)
		}
	}
}
