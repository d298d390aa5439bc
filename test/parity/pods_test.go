package parity

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/fixture"
	"github.com/usher-k8s/usher/test/harness"
)

// podSurroundings are all that the admission plugins read, and a class and a policy of Usher's.
const podSurroundings = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: registry}]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: tokenless}, automountServiceAccountToken: false}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: usual}, spec: {limits: [{type: Container, defaultRequest: {cpu: 100m}, default: {cpu: 2, memory: 1Gi}}]}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 5, globalDefault: true}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: meek}, value: 9, preemptionPolicy: Never}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata, overhead: {podFixed: {cpu: 250m}},
  scheduling: {nodeSelector: {sandbox: kata}, tolerations: [{key: sandbox, operator: Exists}]}}
---
{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: h100},
  spec: {vendor: NVIDIA, model: H100, resourceName: nvidia.com/gpu, nodeSelector: {gpu: h100}, tolerations: [{key: gpu, operator: Exists}]}}
`

// podDefaults adds a sidecar that the plugins then complete, and a default on what they add to it.
const podDefaults = `
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: defaults}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {sidecar: wanted}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  defaults:
  - {path: "spec.containers[*].volumeMounts[*].mountPropagation", value: None}
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration: {expression: 'Object{spec: Object.spec{containers: [Object.spec.containers{name: "log", image: "log:1"}]}}'}
`

// workloadShapes take a selector's labels, a template, and a restart policy where one is needed.
var workloadShapes = []struct{ apiVersion, kind, spec, restart string }{
	{"apps/v1", "Deployment", "selector: {matchLabels: %s}, template: %s", "Always"},
	{"apps/v1", "ReplicaSet", "selector: {matchLabels: %s}, template: %s", "Always"},
	{"v1", "ReplicationController", "selector: %s, template: %s", "Always"},
	{"apps/v1", "DaemonSet", "selector: {matchLabels: %s}, template: %s", "Always"},
	{"apps/v1", "StatefulSet", "selector: {matchLabels: %s}, template: %s", "Always"},
	{"apps/v1", "StatefulSet", "selector: {matchLabels: %s}, template: %s, serviceName: db, ordinals: {start: 3}, volumeClaimTemplates: [" +
		"{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]", "Always"},
	{"batch/v1", "Job", "template: %[2]s", "Never"},
	{"batch/v1", "Job", "manualSelector: true, selector: {matchLabels: %s}, template: %s", "OnFailure"},
	{"batch/v1", "Job", "completionMode: Indexed, completions: 1, template: %[2]s", "Never"},
	{"batch/v1", "CronJob", "schedule: '@yearly', jobTemplate: {spec: {completionMode: Indexed, completions: 1, template: %[2]s}}", "Never"},
}

func randomWorkload(r *rand.Rand, i int) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	shape, app := workloadShapes[i%len(workloadShapes)], fmt.Sprint("app: w", i)
	labels := fixture.Mapping(app, pick("", "sidecar: wanted"), pick("", "", "usher.dev/gpu-class: h100"))
	spec := fixture.Mapping("restartPolicy: "+shape.restart,
		"containers: ["+fixture.Mapping("name: main, image: app", pick("", "ports: [{containerPort: 80}]"), pick("", "env: [{name: A, value: b}]"),
			pick("", "resources: {limits: {nvidia.com/gpu: 1, memory: 2Gi}}", "resources: {requests: {cpu: '0.0005'}}"))+"]",
		pick("", "initContainers: [{name: init, image: 'init:1'}]", "initContainers: [{name: side, image: side, restartPolicy: Always}]"),
		pick("", "serviceAccountName: puller", "serviceAccountName: tokenless", "serviceAccount: puller"),
		pick("", "", "automountServiceAccountToken: true", "automountServiceAccountToken: false"),
		pick("", "", "imagePullSecrets: [{name: own}]"),
		pick("", "priorityClassName: meek", "priorityClassName: system-cluster-critical"),
		pick("", "runtimeClassName: kata"),
		pick("", "", "hostNetwork: true"),
		pick("", "", "resources: {limits: {cpu: 16, memory: 16Gi}}"),
		pick("", "volumes: [{name: data, emptyDir: {}}, {name: other, configMap: {name: c}}]"),
		pick("", "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists}]", "tolerations: [{key: a, value: b}]"),
		pick("", "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}, matchLabelKeys: [app]}]"),
	)
	template := fmt.Sprintf("{metadata: {labels: %s, annotations: {note: a}}, spec: %s}", labels, spec)
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: w%d}, spec: {%s}}", shape.apiVersion, shape.kind, i, fmt.Sprintf(shape.spec, "{"+app+"}", template))
}

func TestTemplatesBecomeThePodsThatControllersCreate(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, controlplane.Options{ControllerManager: true})
	ns := c.NewNamespace(t)
	c.Run(t, "---"+podSurroundings, "apply", "-n", ns, "-f", "-")
	c.Enforce(t, podDefaults)
	if err := c.AddNode(t.Context(), "the-node", nil, map[string]string{"sandbox": "kata", "gpu": "h100"}); err != nil {
		t.Fatal(err)
	}
	live, err := view.NewLive(c.Config, client.Options{Scheme: c.Scheme})
	if err != nil {
		t.Fatal(err)
	}
	policies := policy.NewSet(policy.Compile(fixture.Typed[v1alpha1.Policy](t, podDefaults)))
	reviewer := &review.Reviewer{
		Settings: review.Settings{Kinds: rules.List(rules.Options{Features: rules.AllFeatures})}, View: live, Policies: func() *policy.Set { return policies },
	}
	// The plugins read from caches, which are known to have caught up only once a pod shows it.
	controlplane.Eventually(t, func() error {
		probe := fixture.Typed[corev1.Pod](t, "{metadata: {name: p, namespace: "+ns+"}, spec: {containers: [{name: a, image: a}]}}")
		if err := c.Client.Create(t.Context(), probe, client.DryRunAll); err != nil || probe.Spec.PriorityClassName == "" || probe.Spec.Containers[0].Resources.Limits == nil {
			return fmt.Errorf("the plugins have not seen everything yet: %w", err)
		}
		return nil
	})

	r := rand.New(rand.NewPCG(*seed, 0))
	var workloads []*unstructured.Unstructured
	for i := range 6 * len(workloadShapes) {
		workload := harness.Object(t, ns, randomWorkload(r, i))
		if err := c.Client.Create(t.Context(), workload); err != nil {
			t.Fatal(err)
		}
		if workload.GetKind() == "CronJob" {
			// Its controller would wait for the schedule, and name the Job after that time in minutes.
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: workload.GetName() + "-30000000"}}
			encoded, _ := workload.MarshalJSON()
			job.Spec = fixture.Typed[batchv1.CronJob](t, string(encoded)).Spec.JobTemplate.Spec
			if err := c.Client.Create(t.Context(), job); err != nil {
				t.Fatal(err)
			}
		}
		workloads = append(workloads, workload)
	}
	for _, workload := range workloads {
		var pods corev1.PodList
		controlplane.Eventually(t, func() error {
			if err := c.Client.List(t.Context(), &pods, client.InNamespace(ns), client.MatchingLabels{"app": workload.GetName()}); err != nil || len(pods.Items) == 0 {
				return fmt.Errorf("%s %s has no pod yet: %w", workload.GetKind(), workload.GetName(), err)
			}
			return nil
		})
		resource, _ := meta.UnsafeGuessKindToResource(workload.GroupVersionKind())
		kind := reviewer.KnownWorkloads().For(resource.GroupResource(), workload.GetKind())
		if kind == nil {
			t.Errorf("%s is no workload kind", workload.GetKind())
			continue
		}
		templates, err := kind.Templates(t.Context(), live, ns, workload.Object)
		if err != nil {
			t.Fatal(err)
		}
		got, err := reviewer.PodFactory(ns).Pod(t.Context(), pod.Source{Kind: kind, Workload: workload.Object, Template: templates[0]})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(normalized(t, &pods.Items[0]), normalized(t, got.Typed), cmpopts.EquateEmpty()); diff != "" || got.Gaps != nil || got.Refusals != nil {
			t.Errorf("%s %s has gaps %v and refusals %v (-real +Usher's):\n%s", workload.GetKind(), workload.GetName(), got.Gaps, got.Refusals, diff)
		}
	}
}

// normalized returns a pod's template and its owner's kind, less what is picked at random or by a hash.
func normalized(t *testing.T, p *corev1.Pod) *corev1.PodTemplateSpec {
	template := &corev1.PodTemplateSpec{Spec: p.Spec, ObjectMeta: metav1.ObjectMeta{
		Labels: p.Labels, Annotations: p.Annotations, Finalizers: p.Finalizers, Name: metav1.GetControllerOf(p).Kind,
	}}
	for _, key := range []string{"pod-template-hash", "controller-revision-hash", "controller-uid", batchv1.ControllerUidLabel} {
		if _, ok := p.Labels[key]; ok {
			p.Labels[key] = "generated"
		}
	}
	encoded, _ := json.Marshal(template)
	text := strings.ReplaceAll(string(encoded), "the-node", "xxxxx")
	if i := slices.IndexFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, "kube-api-access-") }); i >= 0 {
		text = strings.ReplaceAll(text, p.Spec.Volumes[i].Name, "token")
	}
	return fixture.Typed[corev1.PodTemplateSpec](t, text)
}
