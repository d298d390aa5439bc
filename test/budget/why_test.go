package budget

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/internal/cli/why"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// applyJob applies a Job of two pods with 2 GPUs each, for the team's nodes.
func (tm *team) applyJob(name, podMetadata string) {
	tm.Helper()
	tm.fleet.Run(tm, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {parallelism: 2, completions: 2, template: {metadata: {%s},
  spec: {restartPolicy: Never, nodeSelector: {team: %[3]s}, tolerations: [{key: %[3]s, operator: Exists}],
    containers: [{name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 2}}}]}}}}`,
		name, podMetadata, tm.namespace), "apply", "-n", tm.namespace, "-f", "-")
}

// awaitWhy runs usher why until its output and its notes match each of patterns.
func (tm *team) awaitWhy(kubeconfig, args string, patterns ...string) (stdout string) {
	tm.Helper()
	controlplane.Eventually(tm, func() error {
		var stderr string
		var exit int
		stdout, stderr, exit = harness.Exec(tm, "", append(strings.Fields("why "+args), "-n", tm.namespace, "--kubeconfig", kubeconfig)...)
		for _, pattern := range patterns {
			if exit != 0 || !regexp.MustCompile(pattern).MatchString(stdout+stderr) {
				return fmt.Errorf("want %q, have status %d and:\n%s%s", pattern, exit, stdout, stderr)
			}
		}
		return nil
	})
	return stdout
}

func TestWhy(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, b := alone(t, f, 6)
	ns, other := tm.namespace, newTeam(t, f)
	secret := gpuPod("secret", 3)
	secret.Spec.NodeName = tm.addNode("a", corev1.ResourceList{gpu: resource.MustParse("4")}, map[string]string{"team": ns})
	other.create(secret)
	_, tenant, err := f.User(ns)
	tm.must(err)
	f.Run(t, "", "-n", ns, "create", "rolebinding", "view", "--clusterrole", "view", "--user", ns)

	// One pod is refused by the budget, and the other finds the node taken.
	notebook := gpuPod("notebook", 3)
	tm.create(notebook)
	tm.applyJob("train", "")
	tm.awaitWhy(f.Kubeconfig, "job/train", "is waiting: 0 of 2 pods on nodes", "Waits for budget "+ns, "5 of 6 nvidia.com/gpu used\n", "Pod "+ns+"/notebook +3",
		`Waits for capacity \(1 pod\)\n.*Insufficient nvidia.com/gpu`, "3 of 4 nvidia.com/gpu used on the nodes", "Pod "+other.namespace+"/secret +3")
	harness.Lacks(t, tm.awaitWhy(tenant, "jobs.batch train", "Waits for budget "+ns, "Waits for capacity", "you may not list nodes", "you may not list budgets"), "secret")
	f.Run(t, "", "delete", "-n", ns, "job/train", "--cascade=foreground")
	tm.delete(notebook)
	b.settlesAt(0)

	// A Job whose request is missing does not start in part, and its Events say what the command says.
	tm.applyJob("reserved", "annotations: {"+consume+": absent}")
	var answer why.Answer
	tm.must(json.Unmarshal([]byte(tm.awaitWhy(f.Kubeconfig, "Job/reserved -o json", `"for": "Request"`, `"pods": 2`)), &answer))
	controlplane.Eventually(t, func() error {
		events := f.Run(t, "", "get", "events", "-n", ns, "--field-selector=reason=RequestNotFound", "-o=jsonpath={.items[*].message}")
		if strings.Count(events, answer.Waits[0].Message) != 3 {
			return fmt.Errorf("want %q on the Job and both pods, have %q", answer.Waits[0].Message, events)
		}
		return nil
	})

	for args, want := range map[string]string{
		"": "name one object", "job": "name one object", "jbo/train": `no kind "jbo"`, "all/train": "several kinds",
		"job/absent": `has no Job "absent"`, "sa/default": "is no workload", "ns/" + ns: "is no workload",
	} {
		if _, stderr, exit := harness.Exec(t, "", append(strings.Fields("why "+args), "-n", ns, "--kubeconfig", f.Kubeconfig)...); exit != 2 || !strings.Contains(stderr, want) {
			t.Errorf("usher why %s gives status %d and %q, want 2 and %q", args, exit, stderr, want)
		}
	}
}
