package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const trustedImages = `
  validations:
  - name: trusted
    expression: "(object.spec.containers + object.spec.?ephemeralContainers.orValue([])).all(c, c.image.startsWith('trusted/'))"
    message: use a trusted image
    fieldPath: spec`

func podSpec(image string) string {
	return fmt.Sprintf("{restartPolicy: Never, containers: [{name: app, image: %s, resources: {limits: {nvidia.com/gpu: 8}}}]}", image)
}

func pod(name, image string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: %s}", name, podSpec(image))
}

func deployment(name, image string, replicas int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d,
  selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: %s}}}`,
		name, replicas, strings.Replace(podSpec(image), "Never", "Always", 1))
}

func job(name, image string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {template: {spec: %s}}}", name, podSpec(image))
}

func crd(group, kind, version, specSchema string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[1]ss}
  versions:
  - {name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: %[5]s}}}}
`, strings.ToLower(kind), group, kind, version, specSchema)
}

func install(t *testing.T, definition string) {
	t.Helper()
	apply(t, "default", definition)
	cluster.Run(t, definition, "wait", "--for=condition=Established", "-f", "-")
}

// usher runs the real command and returns its output and exit status.
func usher(t *testing.T, args ...string) (string, int) {
	t.Helper()
	stdout, stderr, status := harness.Exec(t, "", args...)
	return stdout + stderr, status
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input.yaml")
	if err := os.WriteFile(path, []byte(yamlStream(content)), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAPodPolicyRefusesWorkloads(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	install(t, crd("jobset.x-k8s.io", "JobSet", "v1alpha2", "{type: object, x-kubernetes-preserve-unknown-fields: true}"))
	policy := policyOn(ns, "images", "/pods", trustedImages)
	cluster.Enforce(t, policy)

	for path, workload := range map[string]func(image string) string{
		"spec.template.spec": func(image string) string { return deployment("web", image, 1) },
		"spec.jobTemplate.spec.template.spec": func(image string) string {
			return "{apiVersion: batch/v1, kind: CronJob, metadata: {name: c}, spec: {schedule: '@daily', jobTemplate: {spec: {template: {spec: " + podSpec(image) + "}}}}}"
		},
		"spec.replicatedJobs[1].template.spec.template.spec": func(image string) string {
			return `{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: j}, spec: {replicatedJobs: [
  {name: a, template: {spec: {template: {spec: ` + podSpec("trusted/a") + `}}}}, {name: b, template: {spec: {template: {spec: ` + podSpec(image) + `}}}}]}}`
		},
	} {
		want := path + ": use a trusted image (policy " + ns + "-images, rule trusted)"
		harness.Contains(t, refuse(t, ns, workload("other/a")), "1 violation\n  "+want)
		if output, status := usher(t, "check", "-n", ns, "--policies", file(t, policy), file(t, workload("other/a"))); status != 1 || !strings.Contains(output, want) {
			t.Errorf("usher check: want status 1 and %q, got %d:\n%s", want, status, output)
		}
		apply(t, ns, workload("trusted/a"))
		harness.Contains(t, refuse(t, ns, workload("other/a")), want)
	}
}

func TestTemplatesAreJudgedAsThePodsThatTheyBecome(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, "{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}")
	cluster.Enforce(t, policyOn(ns, "a", "/pods", "  defaults: [{path: spec.hostname, value: fixed}]"))
	cluster.Enforce(t, policyOn(ns, "b", "/pods", `
  podTemplates: Warn
  validations:
  - expression: "false"
    messageExpression: >
      [object.spec.hostname, object.metadata.ownerReferences[0].kind, object.spec.serviceAccountName, object.spec.containers[0].resources.limits.memory,
       dyn(demand.resources['nvidia.com/gpu'].asInteger()), object.spec.priority, dyn(size(object.spec.tolerations) + size(object.spec.volumes)),
       dyn(request.userInfo.username)].map(part, string(part)).join(' ')`))
	cluster.Enforce(t, policyOn(ns, "c", "/pods", "  podTemplates: Ignore\n  validations: [{expression: 'false'}]"))
	cluster.Enforce(t, policyOn(ns, "d", "apps/deployments", `
  validationActions: [Warn]
  validations: [{expression: "false", messageExpression: "string(demand.resources['nvidia.com/gpu'].asInteger()) + ' in all'"}]`))

	harness.Contains(t, apply(t, ns, deployment("web", "a", 3)), "Warning: spec.template: fixed ReplicaSet default 1Gi 8 0 3 system:serviceaccount:kube-system:replicaset-controller (policy", "Warning: 24 in all", "created")
	equal(t, "the template's hostname", field(t, ns, "deployment/web", ".spec.template.spec.hostname"), "")
}

func TestWorkloadsThatAreLeftAlone(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, deployment("old", "other/a", 1))
	cluster.Enforce(t, policyOn(ns, "images", "/pods", trustedImages+"\n  existingViolations: Deny"))

	harness.Lacks(t, apply(t, ns, deployment("old", "other/a", 5)), "Warning")
	refuse(t, ns, deployment("old", "other/b", 5))
	apply(t, ns, strings.Replace(job("owned", "other/a"), "name: owned",
		"name: owned, ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: c, uid: u, controller: true}]", 1))
}

func TestATemplateMayKeepAnExistingViolation(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, deployment("old", "other/a", 1))
	cluster.Enforce(t, policyOn(ns, "images", "/pods", trustedImages))
	harness.Contains(t, cluster.Run(t, "", "rollout", "restart", "-n", ns, "deployment/old"), "already broken before this update", "its new pods will be refused")
	refuse(t, ns, deployment("old", "other/b", 1))
}

func TestAPodThatPredatesAPolicyCanLoseItsGates(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, strings.Replace(pod("p", "other/a"), "restartPolicy", "schedulingGates: [{name: queue}], restartPolicy", 1))
	cluster.Enforce(t, policyOn(ns, "images", "/pods", trustedImages))
	harness.Contains(t, cluster.Run(t, "", "patch", "-n", ns, "pod/p", "--type=merge", "-p", `{"spec":{"schedulingGates":null}}`), "already broken")
}

func TestAPodPolicyJudgesDebugContainersAndResizes(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, strings.Replace(policyOn(ns, "pods", "/pods", trustedImages+`
  - {name: cpu, expression: "demand.resources.cpu.asInteger() <= 2", message: too much cpu}
  - {name: scheduled, expression: "!has(object.spec.nodeName)"}`), "[CREATE, UPDATE]", "[CREATE]", 1))
	apply(t, ns, strings.Replace(pod("p", "trusted/a"), "nvidia.com/gpu: 8", "cpu: 1", 1))
	cluster.Create(t, "", "{apiVersion: v1, kind: Node, metadata: {name: node}, status: {allocatable: {cpu: 8}, capacity: {cpu: 8}}}")
	cluster.Run(t, "---\n{apiVersion: v1, kind: Binding, metadata: {name: p}, target: {name: node}}", "create", "-n", ns, "-f", "-")

	harness.Contains(t, cluster.Refused(t, "", "debug", "-n", ns, "p", "--image=other/shell", "--profile=general"), "use a trusted image")
	cluster.Run(t, "", "debug", "-n", ns, "p", "--image=trusted/shell", "--profile=general")
	resize := func(cpu string) []string {
		return []string{"patch", "-n", ns, "pod/p", "--subresource=resize", "-p",
			`{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"` + cpu + `"},"limits":{"cpu":"` + cpu + `"}}}]}}`}
	}
	harness.Contains(t, cluster.Refused(t, "", resize("3")...), "too much cpu")
	cluster.Run(t, "", resize("2")...)
}

func TestADeploymentLargerThanABudgetIsRefused(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	budget := fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s},
  spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, limits: {nvidia.com/gpu: 16}}}`, ns)
	cluster.Create(t, "", budget)
	cluster.Run(t, "", "wait", "--for=condition=Ready", "budget/"+ns)

	want := "needs 24 nvidia.com/gpu, more than the whole of budget " + ns + " (16)"
	harness.Contains(t, cluster.Refused(t, deployment("large", "a", 3), "apply", "-n", ns, "-f", "-"), want)
	harness.Lacks(t, apply(t, ns, deployment("fits", "a", 2)), "Warning")
	if output, status := usher(t, "check", "-n", ns, "--policies", file(t, budget), file(t, deployment("large", "a", 3))); status != 1 || !strings.Contains(output, want) {
		t.Errorf("usher check: want status 1 and %q, got %d:\n%s", want, status, output)
	}
}

func TestANewDefaultDoesNotBreakWhatRuns(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	install(t, crd("immutable.example.com", "Thing", "v1", `{type: object, properties: {size: {type: string, maxLength: 9}, note: {type: string}},
    x-kubernetes-validations: [{rule: "has(self.size) == has(oldSelf.size)"}]}`))
	thing := "{apiVersion: immutable.example.com/v1, kind: Thing, metadata: {name: t}, spec: {}}"
	for _, document := range []string{pod("p", "a"), job("j", "a"), thing} {
		apply(t, ns, document)
	}
	controlplane.Eventually(t, func() error {
		_, err := cluster.Kubectl(t.Context(), "", "explain", "things.spec.size")
		return err
	})
	label := "{path: metadata.labels.seen, value: 'yes'}"
	cluster.Enforce(t, policyOn(ns, "pods", "/pods", "  defaults: [{path: spec.hostname, value: h}, "+label+"]"))
	cluster.Enforce(t, policyOn(ns, "jobs", "batch/jobs", "  defaults: [{path: spec.template.spec.hostname, value: h}, "+label+"]"))
	cluster.Enforce(t, policyOn(ns, "things", "immutable.example.com/things", "  defaults: [{path: spec.size, value: s}, {path: spec.note, value: 'n'}]"))

	cluster.Run(t, "", "annotate", "-n", ns, "pod/p", "job/j", "thing/t", "touched=yes")
	cluster.Run(t, "", "set", "image", "-n", ns, "pod/p", "app=b")
	cluster.Run(t, "", "patch", "-n", ns, "job/j", "-p", `{"spec":{"suspend":true}}`)
	equal(t, "pod", field(t, ns, "pod/p", ".spec.hostname}{.metadata.labels.seen"), "yes")
	equal(t, "job", field(t, ns, "job/j", ".spec.template.spec.hostname}{.metadata.labels.seen"), "yes")
	equal(t, "thing", field(t, ns, "thing/t", ".spec"), `{"note":"n"}`)

	apply(t, ns, pod("new", "a"))
	equal(t, "a new pod's hostname", field(t, ns, "pod/new", ".spec.hostname"), "h")
}

// No API server at hand would let a field through that Usher's types lack, so this is posted.
func TestFieldsNewerThanOurTypesSurviveMutation(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, policyOn(ns, "all", "/pods", `
  defaults: [{path: "spec.containers[*].workingDir", value: /srv}]
  mutations:
  - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'h'}]"}}
  - patchType: ApplyConfiguration
    applyConfiguration: {expression: "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'app', tty: true}]}}"}`))
	_, response := post(t, "/mutate", reviewOf(ns, "", "v1", "Pod", "pods", `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"},
		"spec": {"future": {"big": 9007199254740993}, "containers": [{"name": "app", "image": "a", "novel": [1]}]}}`))
	equal(t, "patch", string(response.Patch), `[{"op":"add","path":"/spec/containers/0/tty","value":true},`+
		`{"op":"add","path":"/spec/containers/0/workingDir","value":"/srv"},{"op":"add","path":"/spec/hostname","value":"h"}]`)
}
