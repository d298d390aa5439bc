package multicluster

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func gpuTemplate(name string, gpus int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PodTemplate, metadata: {name: %s},
  template: {spec: {containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: %d}}}]}}}`, name, gpus)
}

func gpuRequest(name string, count int, template string) string {
	return fmt.Sprintf(`{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: %s},
  spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{count: %d, podTemplateRef: {name: %s}}]}}`, name, count, template)
}

// file is a Work as its author would write it.
func (tn *tenant) file(name string, documents ...string) string {
	return fmt.Sprintf("{apiVersion: usher.dev/v1alpha1, kind: Work, metadata: {name: %s, namespace: %s}, spec: {cluster: %[2]s, manifests: [%s]}}",
		name, tn.name, strings.Join(documents, ", "))
}

func (tn *tenant) apply(name string, documents ...string) string {
	tn.Helper()
	return hub.Run(tn, tn.file(name, documents...), "apply", "-f", "-")
}

// limitGPUs creates or changes the tenant's budget.
func (tn *tenant) limitGPUs(limit int) {
	tn.Helper()
	hub.Run(tn, fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s},
  spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, limits: {nvidia.com/gpu: %d}}}`, tn.name, limit), "apply", "-f", "-")
}

func (tn *tenant) awaitUsed(want int64) {
	tn.Helper()
	controlplane.Eventually(tn, func() error {
		var b v1alpha1.Budget
		must(tn, hub.Client.Get(tn.Context(), client.ObjectKey{Name: tn.name}, &b))
		if used := b.Status.Used["nvidia.com/gpu"]; used.Value() != want || len(b.Status.PendingCharges) > 0 || b.Status.ObservedGeneration != b.Generation {
			return fmt.Errorf("the budget has %+v, want %d GPUs used", b.Status, want)
		}
		return nil
	})
}

// capRequests is the policy that docs/reference/work.md quotes.
func (tn *tenant) capRequests(gpus int) string {
	return fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    resourceRules: [{apiGroups: [autoscaling.x-k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [provisioningrequests]}]},
  variables: [{name: gpus, expression: "demand.resources['nvidia.com/gpu'].asInteger()"}],
  validations: [{name: size, expression: "variables.gpus <= %[2]d", fieldPath: spec.podSets,
    messageExpression: "'asks for %%d nvidia.com/gpu; one request may ask for %[2]d'.format([variables.gpus])"}]}}`, tn.name, gpus)
}

// check returns "line path: message" for each violation that usher check finds in the first object.
func (tn *tenant) check(input string, args ...string) (violations []string) {
	tn.Helper()
	output, notes, _ := harness.Exec(tn, input, append([]string{"check", "-o=json", "-"}, args...)...)
	var document report.JSON
	if json.Unmarshal([]byte(output), &document) != nil || len(document.Results) == 0 || len(document.Results[0].Undecided) > 0 {
		tn.Fatalf("usher check did not decide:\n%s%s", output, notes)
	}
	for _, v := range document.Results[0].Violations {
		violations = append(violations, fmt.Sprintf("%d %s: %s", v.Line, v.FieldPath, v.Message))
	}
	return violations
}

func TestTheWebhookAndCheckRefuseAlike(t *testing.T) {
	tn := newTenant(t, east)
	hub.Enforce(t, tn.capRequests(16))
	file := fmt.Sprintf(`apiVersion: usher.dev/v1alpha1
kind: Work
metadata: {name: training, namespace: %[1]s}
spec:
  cluster: %[1]s
  manifests:
  - %s
  - apiVersion: autoscaling.x-k8s.io/v1
    kind: ProvisioningRequest
    metadata: {name: nodes}
    spec:
      provisioningClassName: reserve.usher.dev
      podSets: [{count: 16, podTemplateRef: {name: worker}}]
  - apiVersion: usher.dev/v1alpha1
    kind: Proxy
    metadata: {name: crawler}
    spec:
      port: 70000
`, tn.name, strings.ReplaceAll(gpuTemplate("worker", 8), "\n", ""))

	refusal := strings.ReplaceAll(hub.Refused(t, file, "apply", "-f", "-"), "policy "+tn.name, "policy gpu-requests")
	manual := read(t, filepath.Join(controlplane.Root(), "docs", "reference", "work.md"))
	harness.Contains(t, refusal, string(regexp.MustCompile("(?s)```\n(admission webhook.*?)\n```").FindSubmatch(manual)[1]))

	file += `  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: copied
      labels:
        usher.dev/work-uid: mine
`
	want := []string{
		"24 spec.manifests[3].metadata.labels['usher.dev/work-uid']: Usher sets this label, to mark what a Work owns; remove it",
		"18 spec.manifests[2].spec.port: must be less than or equal to 65535",
		"13 spec.manifests[1].spec.podSets: asks for 128 nvidia.com/gpu; one request may ask for 16",
	}
	context := hub.Run(t, "", "get", "-o=yaml", "membercluster/"+tn.name, "namespace/"+tn.name, "policies.usher.dev/"+tn.name)
	for how, got := range map[string][]string{
		"offline":   tn.check(file + "---\n" + context),
		"--cluster": tn.check(file, "--cluster", "--kubeconfig", hub.Kubeconfig),
	} {
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", how, diff)
		}
	}
	tn.expectWrites()
}

func TestApplyingAWorkAgainChangesNothing(t *testing.T) {
	tn := newTenant(t, west)
	tn.limitGPUs(8)
	tn.awaitUsed(0)
	w, file := tn.work("full"), tn.file("full", gpuTemplate("worker", 2), gpuRequest("nodes", 4, "worker"))
	hub.Run(t, file, "apply", "-f", "-")
	tn.await(w, "Unhealthy: Applied/Healthy Applied/Unhealthy")
	tn.awaitUsed(8)
	tn.takeWrites()
	record := w.Annotations[v1alpha1.AnnotationDemand]

	harness.Contains(t, hub.Run(t, file, "apply", "-f", "-"), "unchanged")
	if got := tn.check(file, "--cluster", "--kubeconfig", hub.Kubeconfig); got != nil {
		t.Errorf("usher check --cluster finds %q", got)
	}
	// kubectl diff fails if it finds a difference.
	for _, command := range []string{"diff", "apply --server-side", "diff --server-side", "replace"} {
		hub.Run(t, file, append(strings.Fields(command), "-f", "-")...)
	}
	// A replace drops every finalizer.
	controlplane.Eventually(t, func() error {
		if must(t, tn.refresh(w)); !slices.Contains(w.Finalizers, v1alpha1.WorkFinalizer) {
			return fmt.Errorf("the finalizers are %q", w.Finalizers)
		}
		return nil
	})
	if got := w.Annotations[v1alpha1.AnnotationDemand]; w.Generation != 1 || got != record || got == "" {
		t.Errorf("generation %d has the record %q, want generation 1 with %q", w.Generation, got, record)
	}
	tn.awaitUsed(8)
	tn.expectWrites()
}

func TestAShareComesBackOnceTheMemberHasLetGo(t *testing.T) {
	tn := newTenant(t, east)
	tn.limitGPUs(8)
	tn.awaitUsed(0)
	worker, first, second := gpuTemplate("worker", 2), gpuRequest("first", 4, "worker"), gpuRequest("second", 3, "worker")
	w := tn.create("swap", worker, first)
	tn.await(w, "Unhealthy: Applied/Healthy Applied/Unhealthy")
	tn.awaitUsed(8)

	tn.patch(first, "{metadata: {finalizers: [example.com/draining]}}")
	tn.relist(w, worker)
	tn.await(w, "Pruning: Applied/Healthy", "example.com/draining")
	harness.Contains(t, hub.Refused(t, tn.file("swap", worker, second), "apply", "-f", "-"), "spec.manifests: would take "+tn.name+" to 14 of 8")

	tn.patch(first, "{metadata: {finalizers: null}}")
	tn.awaitUsed(0)
	tn.relist(w, worker, second)
	tn.await(w, "Unhealthy: Applied/Healthy Applied/Unhealthy")
	tn.awaitUsed(6)
	tn.delete(w)
	tn.awaitUsed(0)
	if tn.find(second) != nil {
		t.Error("the share is back, and the member still has the request")
	}
}

// The member refuses to change a request, so its old count must not meet a new template.
func TestAnEditCannotGrowARequestUnseen(t *testing.T) {
	tn := newTenant(t, west)
	tn.limitGPUs(8)
	tn.awaitUsed(0)
	small, large := gpuTemplate("worker", 1), gpuTemplate("worker", 8)
	expectGPUs := func(want string) {
		t.Helper()
		containers, _, _ := unstructured.NestedSlice(tn.find(small).Object, "template", "spec", "containers")
		if got := fmt.Sprint(containers); !strings.Contains(got, "nvidia.com/gpu:"+want) {
			t.Errorf("the member's template has %s, want %s GPUs", got, want)
		}
	}
	w := tn.create("grow", small, gpuRequest("nodes", 8, "worker"))
	tn.await(w, "Unhealthy: Applied/Healthy Applied/Unhealthy")

	// Drift is no edit.
	tn.patch(small, "{template: {spec: {containers: [{name: main, image: other}]}}}")
	tn.awaitEvent("Normal Repaired PodTemplate")
	expectGPUs("1")

	const held = "/nodes was admitted with the template that the member has"
	harness.Contains(t, tn.apply("grow", large, gpuRequest("nodes", 1, "worker")), "Warning: spec.manifests[1]: the member has this request")
	tn.await(w, "Waiting: Waiting/Healthy Waiting/Unhealthy", held)
	expectGPUs("1")

	// Nor may the template leave, for another Work to take its name.
	tn.relist(w, gpuTemplate("other", 1), gpuRequest("nodes", 8, "other"))
	tn.await(w, "Refused: Applied/Healthy Refused/Unhealthy")
	expectGPUs("1")

	tn.limitGPUs(16)
	tn.awaitUsed(8)
	tn.relist(w, large, gpuRequest("renamed", 1, "worker"))
	tn.await(w, "Unhealthy: Applied/Healthy Applied/Unhealthy")
	expectGPUs("8")
	tn.awaitUsed(8)
}

func TestNewRulesTrapNoWork(t *testing.T) {
	tn := newTenant(t, east)
	worker, nodes := gpuTemplate("worker", 2), gpuRequest("nodes", 4, "worker")
	w := tn.create("old", worker, nodes, gpuRequest("spare", 1, "worker"))
	tn.await(w, "Unhealthy: Applied/Healthy Applied/Unhealthy Applied/Unhealthy")

	tn.limitGPUs(1)
	hub.Enforce(t, tn.capRequests(1))
	tn.awaitUsed(10)
	tn.relist(w, configMap("notes", ""), nodes, worker)
	tn.awaitUsed(8)

	hub.Run(t, "", "delete", "membercluster", tn.name, "--wait=false")
	hub.Run(t, "", "patch", "membercluster", tn.name, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	tn.relist(w, nodes, worker)
	tn.delete(w)
	tn.await(w, "Deleting: Deleting/Unknown Deleting/Unknown", "does not exist", "deletionPolicy: Orphan")
	tn.edit(w, func(spec *v1alpha1.WorkSpec) { spec.DeletionPolicy = v1alpha1.DeletionPolicyOrphan })
	tn.awaitGone(w)
	tn.awaitUsed(0)
}
