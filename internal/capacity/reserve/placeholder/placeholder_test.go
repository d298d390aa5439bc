package placeholder_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
)

var (
	owner   = placeholder.Owner{Key: types.NamespacedName{Namespace: "team", Name: "train"}, UID: "u1"}
	options = placeholder.Options{Namespace: "held", Image: "pause", PriorityClass: "low"}
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

func request(t *testing.T, templates ...string) placeholder.Request {
	t.Helper()
	r := placeholder.Request{Owner: owner, Namespace: parse[corev1.Namespace](t, `metadata: {name: team}`)}
	for _, text := range templates {
		r.Sets = append(r.Sets, pod.Set{Template: parse[corev1.PodTemplateSpec](t, text)})
	}
	return r
}

func build(t *testing.T, r placeholder.Request) *corev1.Pod {
	t.Helper()
	before := r.Sets[0].Template.DeepCopy()
	pod, err := r.Pod(0, options)
	if err != nil {
		t.Fatal(err)
	}
	same(t, before, r.Sets[0].Template)
	return pod
}

func same(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

const trainer = `
metadata: {labels: {app: train}, annotations: {note: private}}
spec:
  serviceAccountName: trainer
  priorityClassName: urgent
  schedulingGates: [{name: queue}]
  hostNetwork: true
  nodeSelector: {pool: gpu}
  tolerations: [{key: gpu, operator: Exists}]
  overhead: {cpu: 1}
  volumes: [{name: shm, emptyDir: {medium: Memory}}]
  initContainers:
  - {name: setup, ports: [{containerPort: 1, hostPort: 1}]}
  - {name: sidecar, restartPolicy: Always, ports: [{containerPort: 2, hostPort: 2}], resources: {requests: {cpu: 1}}}
  containers:
  - name: main
    image: train
    command: [train]
    env: [{name: TOKEN, value: secret}]
    securityContext: {privileged: true}
    ports: [{containerPort: 3}, {name: rdzv, containerPort: 4, hostPort: 40, protocol: UDP}]
    resources: {requests: {cpu: 4, memory: 1Gi, hugepages-2Mi: 4Mi, nvidia.com/gpu: 8}}`

func TestTakesOnlyWhatSchedulingNeeds(t *testing.T) {
	same(t, parse[corev1.Pod](t, `
metadata:
  namespace: held
  labels: {usher.dev/request-uid: u1, usher.dev/pod-set: "0"}
  annotations:
    usher.dev/request: team/train
    karpenter.sh/do-not-disrupt: "true"
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
spec:
  nodeSelector: {pool: gpu}
  tolerations: [{key: gpu, operator: Exists}]
  priorityClassName: low
  preemptionPolicy: Never
  terminationGracePeriodSeconds: 0
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext: {runAsNonRoot: true, runAsUser: 65535, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: placeholder
    image: pause
    ports: [{containerPort: 2, hostPort: 2}, {containerPort: 40, hostPort: 40, protocol: UDP}]
    resources:
      requests: {cpu: 6, memory: 1Gi, hugepages-2Mi: 4Mi, nvidia.com/gpu: 8}
      limits: {hugepages-2Mi: 4Mi, nvidia.com/gpu: 8}
    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}`),
		build(t, request(t, trainer)))
}

func TestMeetsTheRestrictedLevel(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	pod := build(t, request(t, `spec: {hostPID: true, containers: [{securityContext: {privileged: true}}]}`))
	level := podsecurity.LevelVersion{Level: podsecurity.LevelRestricted, Version: podsecurity.LatestVersion()}
	if result := policy.AggregateCheckResults(evaluator.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec)); !result.Allowed {
		t.Error(result.ForbiddenDetail())
	}
}

func TestRewritesRulesAboutPods(t *testing.T) {
	pod := build(t, request(t, `
metadata: {labels: {app: train, role: worker}}
spec:
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: zone, labelSelector: {matchLabels: {app: train}}, namespaceSelector: {}}
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 5, podAffinityTerm: {topologyKey: rack, labelSelector: {matchLabels: {app: train}}, mismatchLabelKeys: [role]}}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: host, labelSelector: {matchLabels: {app: db}}, matchLabelKeys: [role]}
      - {topologyKey: host, labelSelector: {matchLabels: {app: train}}, namespaces: [other]}
  topologySpreadConstraints:
  - {topologyKey: rack, maxSkew: 1, labelSelector: {}, matchLabelKeys: [role]}
  - {topologyKey: zone, maxSkew: 1, labelSelector: {matchLabels: {app: db}}}`,
		`metadata: {labels: {app: train, role: leader}}`))

	sets := func(values string) string {
		return `{matchLabels: {usher.dev/request-uid: u1}, matchExpressions: [{key: usher.dev/pod-set, operator: In, values: [` + values + `]}]}`
	}
	want := parse[corev1.PodSpec](t, `
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
    - {topologyKey: zone, labelSelector: `+sets(`"0", "1"`)+`}
    preferredDuringSchedulingIgnoredDuringExecution:
    - {weight: 5, podAffinityTerm: {topologyKey: rack, labelSelector: `+sets(`"1"`)+`}}
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: host
      namespaces: [team]
      labelSelector: {matchLabels: {app: db}, matchExpressions: [{key: role, operator: In, values: [worker]}]}
    - {topologyKey: host, labelSelector: {matchLabels: {app: train}}, namespaces: [other]}
topologySpreadConstraints:
- {topologyKey: rack, maxSkew: 1, labelSelector: `+sets(`"0"`)+`}`)
	same(t, want.Affinity, pod.Spec.Affinity)
	same(t, want.TopologySpreadConstraints, pod.Spec.TopologySpreadConstraints)
}

func TestFollowsPodsThatWereHandedOver(t *testing.T) {
	r := request(t, `
metadata: {labels: {app: train}}
spec:
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: train}}}]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {matchLabels: {app: train}}}]`)
	const placeholders = `labelSelector: {matchLabels: {usher.dev/request-uid: u1}, matchExpressions: [{key: usher.dev/pod-set, operator: In, values: ["0"]}]}`
	const realPods = `namespaces: [team], labelSelector: {matchLabels: {app: train}}`
	// Anti-affinity counts the pods that run from the start, and affinity once one has taken a place.
	for handedOver, follows := range map[bool]string{false: placeholders, true: realPods} {
		r.HandedOver = []bool{handedOver}
		same(t, parse[corev1.Affinity](t, `
podAffinity:
  requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, `+follows+`}]
podAntiAffinity:
  requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, `+placeholders+`}, {topologyKey: host, `+realPods+`}]`), build(t, r).Spec.Affinity)
	}
}

func TestKeepsWithinTheReachOfVolumes(t *testing.T) {
	const a, b, zone = `{key: a, operator: Exists}`, `{key: b, operator: Exists}`, `{key: zone, operator: In, values: [z1]}`
	r := request(t, `
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [`+a+`]}, {matchExpressions: [`+b+`]}, {}]`)
	volume := parse[corev1.NodeSelector](t, `nodeSelectorTerms: [{matchExpressions: [`+zone+`]}]`)
	reach, pod := placeholder.Reach{Nodes: []*corev1.NodeSelector{volume}}, build(t, r)
	same(t, nil, reach.Restrict(pod))
	same(t,
		parse[corev1.NodeSelector](t, `nodeSelectorTerms: [{matchExpressions: [`+a+`, `+zone+`]}, {matchExpressions: [`+b+`, `+zone+`]}, {}]`),
		pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)

	volume.NodeSelectorTerms = make([]corev1.NodeSelectorTerm, 100)
	if err := reach.Restrict(pod); err == nil || !strings.Contains(err.Error(), "300 alternatives") {
		t.Errorf("with too many terms, got error %v", err)
	}
}

func TestObeysTheNamespace(t *testing.T) {
	restricted := func(spec string) placeholder.Request {
		r := request(t, "spec: "+spec)
		r.Namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": "baseline"}
		r.Namespace.Annotations = map[string]string{
			"scheduler.alpha.kubernetes.io/node-selector":      "pool=team",
			"scheduler.alpha.kubernetes.io/defaultTolerations": `[{"key": "team", "value": "a"}]`,
			"scheduler.alpha.kubernetes.io/tolerationsWhitelist": `[{"key": "team", "value": "a"},
				{"key": "gpu", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]`,
		}
		return r
	}
	const gpu = `{key: gpu, value: big, effect: NoExecute, tolerationSeconds: 60}`
	pod := build(t, restricted(`{nodeSelector: {zone: a}, tolerations: [`+gpu+`]}`))
	same(t, map[string]string{"pool": "team", "zone": "a"}, pod.Spec.NodeSelector)
	same(t, *parse[[]corev1.Toleration](t, `[`+gpu+`, {key: team, value: a}]`), pod.Spec.Tolerations)

	for spec, want := range map[string]string{
		`{nodeSelector: {pool: other}}`:                               "pool=other conflicts with pool=team",
		`{tolerations: [{operator: Exists}]}`:                         `toleration of "every taint"`,
		`{tolerations: [{key: team, value: b}]}`:                      `toleration of "team"`,
		`{tolerations: [{key: gpu, effect: NoExecute}]}`:              `toleration of "gpu"`,
		`{tolerations: [{key: gpu, tolerationSeconds: 1}]}`:           `toleration of "gpu"`,
		`{containers: [{ports: [{containerPort: 1, hostPort: 22}]}]}`: "host port 22 is forbidden",
		`{nodeName: n1}`: "template.spec.nodeName",
	} {
		if _, err := restricted(spec).Pod(0, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want one with %q", spec, err, want)
		}
	}
	for annotation := range restricted("{}").Namespace.Annotations {
		r := restricted("{}")
		r.Namespace.Annotations[annotation] = "[oops"
		if _, err := r.Pod(0, options); err == nil || !strings.Contains(err.Error(), annotation) {
			t.Errorf("with a broken %s, got error %v", annotation, err)
		}
	}
}

func TestNamesAndOwner(t *testing.T) {
	r := request(t, `{}`)
	r.Owner.Key.Name = strings.Repeat("a", 29) + "." + strings.Repeat("b", 223)
	name := r.Owner.PodName(31, 2147483646)
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		t.Errorf("%s: %v", name, problems)
	}
	if got, ok := placeholder.OwnerOf(build(t, r)); !ok || got != r.Owner {
		t.Errorf("got owner %v, want %v", got, r.Owner)
	}
	if r.Owner.UID = "u2"; r.Owner.PodName(31, 2147483646) == name {
		t.Error("a re-created request reuses the names of the old one")
	}
	if _, ok := placeholder.OwnerOf(&corev1.Pod{}); ok {
		t.Error("an ordinary pod has an owner")
	}
}
