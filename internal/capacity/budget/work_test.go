package budget_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/multicluster/work"
	"github.com/usher-k8s/usher/test/fixture"
)

const onH100, onA100 = "nodeSelector: {gpu: h100}", "nodeSelector: {gpu: a100}"

func podTemplate(gpus int, spec string) string {
	return fmt.Sprintf("{spec: %s}", fixture.Mapping(fmt.Sprintf("containers: [{name: a, resources: {limits: {nvidia.com/gpu: %d}}}]", gpus), spec))
}

func carriedRequest(name string, count int) string {
	return fmt.Sprintf("{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: %s}, spec: {podSets: [{podTemplateRef: {name: t}, count: %d}]}}", name, count)
}

func carriedDeployment(replicas int, template, more string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: %s}", fixture.Mapping(fmt.Sprintf("replicas: %d, template: %s", replicas, template), more))
}

func carriedJob(name string, pods int, request string) string {
	template := strings.Replace(podTemplate(2, ""), "{", "{metadata: {annotations: {autoscaling.x-k8s.io/consume-provisioning-request: '"+request+"'}}, ", 1)
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {parallelism: %d, template: %s}}", name, pods, template)
}

// workStep is an edit to a Work, or to what its member has.
type workStep struct {
	what string
	// manifests are nil where only the inventory changes.
	manifests []string
	// inventory has names. A name can end in "+" for one that has rolled out, "." for one that has ended, or "~" for one whose pods outlive it.
	inventory string
	// want is the GPUs that are held, and then those that are held on certain nodes.
	want string
}

func runSteps(t *testing.T, steps ...workStep) {
	t.Helper()
	var stored *v1alpha1.Work
	objects := map[string]v1alpha1.MemberObject{}
	for _, step := range steps {
		if step.manifests != nil {
			w := fixture.Typed[v1alpha1.Work](t, fmt.Sprintf("{metadata: {namespace: team, generation: 1}, spec: {manifests: [%s, %s]}}",
				strings.Join(step.manifests, ", "), "{apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: "+podTemplate(2, "")+"}"))
			w.Annotations = map[string]string{v1alpha1.AnnotationDemand: budget.NewWorkRecord(t.Context(), w, stored, nil).String()}
			if stored != nil {
				w.Generation += stored.Generation
			}
			manifests, _ := work.Decode(w)
			for _, m := range manifests {
				objects[m.GetName()] = m.Identifier().MemberObject
			}
			stored = w
		}
		stored.Status.Inventory = nil
		for name := range strings.FieldsSeq(step.inventory) {
			entry := v1alpha1.InventoryEntry{MemberObject: objects[strings.TrimRight(name, "+.~")]}
			switch name[len(name)-1] {
			case '+':
				entry.RolledOutGeneration = stored.Generation
			case '~':
				entry.Ending, entry.ActiveSince = &v1alpha1.Ending{}, &metav1.Time{}
			case '.':
				entry.Ending = &v1alpha1.Ending{}
			}
			stored.Status.Inventory = append(stored.Status.Inventory, entry)
		}
		charge := budget.WorkCharge(t.Context(), stored)
		got := []string{new(charge.Resources["nvidia.com/gpu"]).String()}
		for _, part := range charge.Placed {
			got = append(got, part.Placement.NodeSelector["gpu"]+"="+new(part.Resources["nvidia.com/gpu"]).String())
		}
		if !slices.Equal(got, strings.Fields(step.want)) {
			t.Fatalf("%s: holds %q, want %q", step.what, got, step.want)
		}
	}
}

func TestAWorkHoldsWhatTheMemberMayHave(t *testing.T) {
	runSteps(t,
		workStep{"the sum", []string{carriedRequest("a", 4), carriedRequest("b", 1)}, "", "10"},
		workStep{"what was never sent can shrink", []string{carriedRequest("a", 3), carriedRequest("b", 1)}, "a b", "8"},
		workStep{"what was sent cannot", []string{carriedRequest("a", 1), carriedRequest("b", 2)}, "a b", "10"},
		workStep{"it counts after it has left the list", []string{carriedRequest("b", 2)}, "a b", "10"},
		workStep{"and if it comes back smaller", []string{carriedRequest("a", 1), carriedRequest("b", 2)}, "a b", "10"},
		workStep{"a new name comes on top", []string{carriedRequest("c", 1), carriedRequest("b", 2)}, "a b c", "12"},
		workStep{"until the old one is pruned", nil, "b c", "6"},
		workStep{"which frees its name", []string{carriedRequest("a", 1)}, "a", "2"},
	)
}

func TestAWorksRequestAndItsConsumersCountOnce(t *testing.T) {
	runSteps(t,
		workStep{"the request is the larger", []string{carriedRequest("r", 4), carriedJob("j", 3, "r")}, "", "8"},
		workStep{"the pods are", []string{carriedRequest("r", 4), carriedJob("j", 3, "r"), carriedJob("k", 2, "r")}, "", "10"},
		workStep{"a Job that names none", []string{carriedRequest("r", 4), carriedJob("j", 3, "r"), carriedJob("k", 2, "")}, "r j k", "12"},
		workStep{"cannot come under it once it runs", []string{carriedRequest("r", 4), carriedJob("j", 3, "r"), carriedJob("k", 2, "r")}, "r j k", "12"},
		workStep{"an expired request holds nothing", nil, "r. j k", "10"},
		workStep{"a finished Job holds its share while it has pods", nil, "r. j~ k", "10"},
		workStep{"and no longer", nil, "r. j. k", "4"},
		workStep{"whatever its manifest becomes", []string{carriedJob("j", 100, ""), carriedJob("k", 2, "")}, "j. k.", "0"},
	)
}

func TestAWorkHoldsARolloutUntilItIsOver(t *testing.T) {
	const recreate = "strategy: {type: Recreate}"
	runSteps(t,
		workStep{"new", []string{carriedDeployment(4, podTemplate(2, onH100), "")}, "d+", "8 h100=8"},
		workStep{"scaled down", []string{carriedDeployment(2, podTemplate(2, onH100), "")}, "d", "8 h100=8"},
		workStep{"and there", nil, "d+", "4 h100=4"},
		workStep{"a rolling update adds a pod, of the larger size", []string{carriedDeployment(2, podTemplate(1, onH100), "")}, "d", "6 h100=6"},
		workStep{"another adds no more", []string{carriedDeployment(2, podTemplate(1, onH100+", hostname: a"), "")}, "d", "6 h100=6"},
		workStep{"rolled out", nil, "d+", "2 h100=2"},
		workStep{"a move counts in every class", []string{carriedDeployment(2, podTemplate(1, onA100), recreate)}, "d", "2"},
		workStep{"until it is over", nil, "d+", "2 a100=2"},
		workStep{"a node's name says nothing of a member", []string{carriedJob("j", 0, ""), carriedDeployment(2, podTemplate(1, "nodeName: a"), recreate)}, "d+", "2"},
	)
}

func TestSurgeCountsWhenItIsAllowedLater(t *testing.T) {
	surging := func(surge string) string { return "strategy: {rollingUpdate: {maxSurge: " + surge + "}}" }
	runSteps(t,
		workStep{"new", []string{carriedDeployment(2, podTemplate(2, ""), surging("0"))}, "d+", "4"},
		workStep{"a rollout that sticks", []string{carriedDeployment(2, podTemplate(2, "hostname: a"), surging("0"))}, "d", "4"},
		workStep{"and may then add pods", []string{carriedDeployment(2, podTemplate(2, "hostname: a"), surging("100%"))}, "d", "8"},
		workStep{"rolled out", nil, "d+", "4"},
		workStep{"after which the strategy adds none", []string{carriedDeployment(2, podTemplate(2, "hostname: a"), surging("200%"))}, "d", "4"},
	)
}

func TestTheReplicasThatAnAutoscalerLeavesStillSurge(t *testing.T) {
	const autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: 4, scaleTargetRef: {kind: Deployment, name: d}}}"
	unstated := func(spec string) string {
		return strings.Replace(carriedDeployment(1, podTemplate(2, spec), ""), "replicas: 1, ", "", 1)
	}
	runSteps(t,
		workStep{"scaled", []string{unstated(""), autoscaler}, "d+ a", "8"},
		workStep{"left at that", []string{unstated("")}, "d", "8"},
		workStep{"updated", []string{unstated("hostname: a")}, "d", "10"},
		workStep{"and again", []string{unstated("hostname: b")}, "d", "10"},
	)
}

func TestARestoredWorkHoldsWhatItsObjectsStillHave(t *testing.T) {
	w := fixture.Typed[v1alpha1.Work](t, fmt.Sprintf(`{metadata: {namespace: team, name: w, uid: new, generation: 1, annotations: {usher.dev/origin: '{"name": "w", "uids": ["old"]}',
  usher.dev/demand: '{"listed":{"Deployment.apps/team/d":{"resources":{"nvidia.com/gpu":"2"},"earlier":{"resources":{"nvidia.com/gpu":"8"}},"until":7}}}'}},
  spec: {manifests: [%s]}}`, carriedDeployment(1, podTemplate(2, ""), "")))
	admitted := budget.NewWorkRecord(t.Context(), w, nil, nil)
	admitted.KeepEarlierOf(budget.WorkRecordOf(t.Context(), w))
	for name, record := range map[string]*budget.WorkRecord{"through the webhook": admitted, "past it": budget.WorkRecordOf(t.Context(), w)} {
		for rolledOut, want := range []int64{8, 2} {
			entry := v1alpha1.InventoryEntry{MemberObject: v1alpha1.MemberObject{Group: "apps", Kind: "Deployment", Namespace: "team", Name: "d"}, RolledOutGeneration: int64(rolledOut)}
			if got := record.Held([]v1alpha1.InventoryEntry{entry}).Resources["nvidia.com/gpu"]; got.Value() != want {
				t.Errorf("%s, at generation %d: holds %s, want %d", name, rolledOut, &got, want)
			}
		}
	}
}

func TestARecordWithoutWorkloadsIsCompleted(t *testing.T) {
	w := fixture.Typed[v1alpha1.Work](t, fmt.Sprintf(`{metadata: {namespace: team, annotations: {usher.dev/demand:
  '{"listed":{"ProvisioningRequest/team/r":{"resources":{"nvidia.com/gpu":"8"}}}}'}}, spec: {manifests: [%s, %s]}}`, carriedRequest("r", 1), carriedJob("j", 3, "")))
	if got := fixture.Resources(budget.WorkCharge(t.Context(), w).Resources); got != "nvidia.com/gpu=14 pods=3" {
		t.Errorf("it holds %s", got)
	}
}
