package pod_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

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
			p, err := (&pod.Factory{Reader: cluster, Namespace: namespace}).Pod(t.Context(), fixture.PodSource(t, tc.spec))
			if err != nil {
				t.Fatal(err)
			}
			if got := fixture.Resources(pod.Requests(&p.Typed.Spec)); got != want {
				t.Errorf("%s, in %s: got %q, want %q", name, namespace, got, want)
			}
		}
	}
}

func TestWhatThePluginsAdd(t *testing.T) {
	const usual = "{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}, " +
		"{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}"
	cluster := fixture.Store(t, append(slices.Clip(surroundings),
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 5, globalDefault: true}",
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: meek}, value: 9, preemptionPolicy: Never}",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller, namespace: limited}, imagePullSecrets: [{name: r}], automountServiceAccountToken: false}",
	)...)
	for name, tc := range map[string]struct{ written, want, refusal string }{
		"a RuntimeClass": {
			written: "{runtimeClassName: kata, nodeSelector: {zone: a}, tolerations: [{key: sandbox, operator: Exists}]}",
			want:    "{overhead: {cpu: 250m, memory: 120Mi}, nodeSelector: {zone: a, sandbox: kata}, tolerations: [{key: sandbox, operator: Exists}, " + usual + "]}",
		},
		"the default priority":  {written: "{}", want: "{priorityClassName: usual, priority: 5, serviceAccountName: default}"},
		"a named priority":      {written: "priorityClassName: meek", want: "{priority: 9, preemptionPolicy: Never}"},
		"a system priority":     {written: "priorityClassName: system-node-critical", want: "priority: 2000001000"},
		"an account's settings": {written: "{serviceAccountName: puller, containers: [{}]}", want: "{imagePullSecrets: [{name: r}], volumes: null}"},
		"the host's network, a LimitRange and a token": {
			written: "{hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]}",
			want: `containers: [{name: "", imagePullPolicy: IfNotPresent, terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File,
			  ports: [{containerPort: 80, hostPort: 80, protocol: TCP}],
			  resources: {requests: {cpu: 100m, memory: 1Gi, ephemeral-storage: 1Gi}, limits: {cpu: "2", memory: 1Gi, ephemeral-storage: 1Gi}},
			  volumeMounts: [{name: kube-api-access-xxxxx, readOnly: true, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}]`,
		},
		"a field that is newer than this program": {
			written: "{serviceAccountName: puller, future: {a: 1}, volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {future: 2}}]}",
			want:    "{future: {a: 1}, volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {future: 2}}]}",
		},
		"a node selector against the class": {written: "{runtimeClassName: kata, nodeSelector: {sandbox: none}}", refusal: "conflict: runtimeClass.scheduling"},
		"more than the LimitRange allows":   {written: "containers: [{resources: {limits: {cpu: 65}}}]", refusal: "maximum cpu usage per Pod is 64"},
	} {
		t.Run(name, func(t *testing.T) {
			written := fixture.PodSource(t, tc.written)
			if spec := written.Template.Content["spec"].(map[string]any); spec["containers"] == nil {
				spec["containers"] = []any{map[string]any{}}
			}
			p, err := (&pod.Factory{Reader: cluster, Namespace: "limited"}).Pod(t.Context(), written)
			if err != nil {
				t.Fatal(err)
			}
			for field, want := range fixture.Object(t, strings.ReplaceAll(tc.want, "\t", " ")) {
				if diff := cmp.Diff(want, p.Object["spec"].(map[string]any)[field]); diff != "" {
					t.Errorf("%s (-want +got):\n%s", field, diff)
				}
			}
			if got := fmt.Sprint(p.Refusals); !strings.Contains(got, tc.refusal) || tc.refusal == "" && p.Refusals != nil || p.Gaps != nil {
				t.Errorf("got refusals %s and gaps %v, want refusal %q", got, p.Gaps, tc.refusal)
			}
		})
	}
}
