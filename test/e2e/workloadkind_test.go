package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const anySpec = "{type: object, x-kubernetes-preserve-unknown-fields: true}"

func workloadKind(name, count string) string {
	return fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: WorkloadKind, metadata: {name: %s}, spec: {podSets: [{template: "spec.roles[*].template", count: %q}]}}`, name, count)
}

func TestAWorkloadKind(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	const name = "tuners.example.com"
	ns := cluster.NewNamespace(t)
	tuner := func(name, image string, replicas int) string {
		return fmt.Sprintf("{apiVersion: example.com/v1, kind: Tuner, metadata: {name: %s}, spec: {roles: [{replicas: %d, template: {spec: %s}}]}}", name, replicas, podSpec(image))
	}
	describe := func(count string) {
		apply(t, ns, workloadKind(name, count))
		cluster.Run(t, "", "wait", "--for=condition=Ready", "workloadkind/"+name)
	}
	install(t, crd("example.com", "Tuner", "v1", anySpec))
	cluster.Enforce(t, policyOn(ns, "images", "/pods", trustedImages))
	apply(t, ns, tuner("early", "other/a", 1))

	harness.Contains(t, refuse(t, ns, workloadKind(name, "true")), "spec.podSets[0].count: must give int")
	describe("1")
	harness.Contains(t, refuse(t, ns, tuner("a", "other/a", 1)), "spec.roles[0].template.spec: use a trusted image")
	if output, status := usher(t, "check", "--cluster", "--kubeconfig", cluster.Kubeconfig, "-n", ns, file(t, tuner("a", "other/a", 1))); status != 1 {
		t.Errorf("usher check --cluster: want status 1, got %d:\n%s", status, output)
	}
	controlplane.Eventually(t, func() error {
		var p v1alpha1.Policy
		if err := cluster.Client.Get(t.Context(), client.ObjectKey{Name: ns + "-images"}, &p); err != nil || p.Status.Audit == nil || p.Status.Audit.Violations != 1 {
			return fmt.Errorf("the audit is %+v (%w), want the early Tuner's violation", p.Status.Audit, err)
		}
		return nil
	})

	cluster.Enforce(t, policyOn(ns, "size", "example.com/tuners", `  validations: [{expression: "demand.resources['nvidia.com/gpu'].asInteger() <= 16", message: too large}]`))
	apply(t, ns, tuner("a", "trusted/a", 3))
	describe("item.replicas")
	harness.Contains(t, refuse(t, ns, tuner("b", "trusted/a", 3)), "too large")

	cluster.Run(t, "", "delete", "workloadkind", name)
	controlplane.Eventually(t, func() error {
		if output, err := cluster.Kubectl(t.Context(), yamlStream(tuner("c", "trusted/a", 1)), "create", "--dry-run=server", "-n", ns, "-f", "-"); err == nil {
			return fmt.Errorf("a kind of unknown demand was admitted: %s", output)
		}
		return nil
	})
	harness.Contains(t, refuse(t, ns, tuner("c", "trusted/a", 1)), "describe its pods in a WorkloadKind named "+name)
}

func TestATrainJobIsJudgedWithItsRuntime(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	for _, kind := range []string{"TrainJob", "TrainingRuntime"} {
		install(t, crd("trainer.kubeflow.org", kind, "v1alpha1", anySpec))
	}
	cluster.Enforce(t, policyOn(ns, "images", "/pods", trustedImages))
	apply(t, ns, `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainingRuntime, metadata: {name: r}, spec: {template: {spec: {replicatedJobs: [{name: node, template: {
  metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: {spec: {containers: [{name: node, image: trusted/a}]}}}}}]}}}}`)
	trainJob := func(trainer string) string {
		return "{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: j}, spec: {runtimeRef: {name: r, kind: TrainingRuntime}, trainer: {" + trainer + "}}}"
	}
	harness.Contains(t, refuse(t, ns, trainJob("image: other/a")), "use a trusted image")
	apply(t, ns, trainJob(""))
}

func TestServingWithoutTheWorkloadKindCRD(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, controlplane.Options{})
	c.Usher.Kill()
	c.Run(t, "", "delete", "crd", "workloadkinds.usher.dev")
	if err := c.Usher.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	harness.Contains(t, c.Usher.Output(), "WorkloadKinds cannot be read")
	c.Enforce(t, policyOn("default", "images", "/pods", trustedImages))
	harness.Contains(t, c.Refused(t, yamlStream(job("j", "other/a")), "create", "-f", "-"), "use a trusted image")

	c.Run(t, "", "create", "-f", filepath.Join("..", "..", "config", "crd", "usher.dev_workloadkinds.yaml"))
	c.Run(t, "", "wait", "--for=condition=Established", "crd/workloadkinds.usher.dev")
	c.Run(t, yamlStream(workloadKind("tuners.example.com", "1")), "create", "-f", "-")
	c.Run(t, "", "wait", "--for=condition=Ready", "--timeout=2m", "workloadkind/tuners.example.com")
}
