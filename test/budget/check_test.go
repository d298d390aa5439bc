package budget

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func requestYAML(name string, n int) string {
	return fmt.Sprintf(`---
{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {%s},
 spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: one-gpu}, count: %d}]}}
`, name, n)
}

// check runs usher check --cluster, and returns its output and exit status.
func (tm *team) check(input string, args ...string) (string, int) {
	tm.Helper()
	output, _, status := harness.Exec(tm, input, append([]string{"check", "--cluster", "--kubeconfig", tm.fleet.Kubeconfig, "-n", tm.namespace, "-"}, args...)...)
	return output, status
}

// wantCheck wants an exit status, and a budget's before, after, refused and limit. It returns the output.
func (tm *team) wantCheck(name string, b *storedBudget, input string, wantStatus int, want [4]string, args ...string) string {
	tm.Helper()
	output, status := tm.check(input, append(args, "-o=json")...)
	var document report.JSON
	tm.must(json.Unmarshal([]byte(output), &document))
	var got [4]string
	for _, line := range document.Budgets {
		if line.Name == b.name {
			got = [4]string{line.Before, line.After, line.Refused, line.Limit}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || status != wantStatus {
		tm.Errorf("%s: exit status %d, want %d (-want +got):\n%s\n%s", name, status, wantStatus, diff, output)
	}
	return output
}

func TestCheckStartsFromLiveUsage(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, b := budgeted(t, f, 12)
	stored := requestYAML("name: stored", 4)
	f.Run(t, stored, "apply", "-n", tm.namespace, "-f", "-")
	tm.create(request("not-in-the-files", 2))
	outside := newTeam(t, f)
	outside.create(request("elsewhere", 5))
	before := b.settlesAt(6)

	for name, test := range map[string]struct {
		input  string
		status int
		want   [4]string // Before, after, refused and limit.
	}{
		"what is stored counts once": {stored + stored, 0, [4]string{"6", "6", "0", "12"}},
		"what is new adds":           {stored + requestYAML("name: new", 2) + requestYAML("generateName: job-", 4), 0, [4]string{"6", "12", "0", "12"}},
		"the last does not fit":      {requestYAML("name: new", 4) + stored + requestYAML("name: last", 3), 1, [4]string{"6", "10", "3", "12"}},
		"the files cannot raise the limit": {requestYAML("name: new", 10) + fmt.Sprintf(`---
{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s},
 spec: {namespaceSelector: {matchLabels: {%[1]s: "yes"}}, limits: {nvidia.com/gpu: 16}}}`, b.name), 1, [4]string{"6", "6", "10", "12"}},
		"the files lower the limit": {requestYAML("name: new", 4) + fmt.Sprintf(`---
{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s},
 spec: {namespaceSelector: {matchLabels: {%[1]s: "yes"}}, limits: {nvidia.com/gpu: 8}}}`, b.name), 1, [4]string{"6", "6", "4", "8"}},
		"the files move a namespace in": {stored + requestYAML("name: new", 2) + fmt.Sprintf(`---
{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s: "yes"}}}`, outside.namespace, b.name), 1, [4]string{"11", "11", "2", "12"}},
	} {
		tm.wantCheck(name, b, test.input, test.status, test.want)
	}

	text, _ := tm.check(requestYAML("name: new", 3) + requestYAML("name: last", 4))
	harness.Contains(t, text, "████████████▓▓▓▓▓▓░░░░░░  6 → 9 of 12, 4 more refused", "13 of 12 nvidia.com/gpu; 3 are free")
	if after := b.get(); after.ResourceVersion != before.ResourceVersion {
		t.Errorf("the check wrote to the ledger: %+v", after.Status)
	}
}

func checkedDeployment(name string, replicas int) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
 template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}
`, name, replicas)
}

// checkerRights are what a run needs, and the right to read one namespace.
const checkerRights = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s}, rules: [
 {apiGroups: [usher.dev], resources: [policies, budgets, workloadkinds], verbs: [list]},
 {apiGroups: [admissionregistration.k8s.io], resources: ["*"], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}, subjects: [{kind: User, name: %[1]s}]}
`

func TestATenantChecksWorkloadsAgainstLiveUsage(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, b := budgeted(t, f, 8)
	web := checkedDeployment("web", 3)
	f.Run(t, web+"---"+fmt.Sprintf(checkerRights, tm.namespace), "apply", "-n", tm.namespace, "-f", "-")
	tm.create(request("not-in-the-files", 2))
	b.settlesAt(5)
	config, kubeconfig, err := f.User(tm.namespace)
	tm.must(err)
	tenant := teamIn(t, f, tm.namespace, config)
	controlplane.Eventually(t, func() error { return tenant.client.List(t.Context(), &corev1.PodList{}) })
	export := f.Run(t, "", "get", "deployments,replicasets,pods", "-n", tm.namespace, "-o", "yaml")
	policies := filepath.Join(t.TempDir(), "namespaces.yaml")
	tm.must(os.WriteFile(policies, []byte("{apiVersion: v1, kind: Namespace, metadata: {name: of-another-tenant}}"), 0o600))

	for name, test := range map[string]struct {
		input  string
		status int
		want   [4]string
		says   string
	}{
		"unchanged":      {web, 0, [4]string{"5", "5", "0", "8"}, `"violations": []`},
		"an export":      {export, 0, [4]string{"5", "5", "0", "8"}, `"ReplicaSet"`},
		"it grows":       {checkedDeployment("web", 6), 0, [4]string{"5", "8", "0", "8"}, `"violations": []`},
		"it has to wait": {web + checkedDeployment("new", 5), 0, [4]string{"5", "10", "0", "8"}, "Deployment web holds 3, not-in-the-files holds 2"},
		"only its autoscaler is new": {web + `---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
 spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 4, maxReplicas: 7}}`,
			0, [4]string{"5", "6", "0", "8"}, "maximum of 7 replicas"},
		"it can never fit": {checkedDeployment("new", 6) + web, 1, [4]string{"5", "5", "6", "8"}, "the input keeps 9 running"},
	} {
		harness.Contains(t, tm.wantCheck(name, b, test.input, test.status, test.want, "--kubeconfig", kubeconfig, "--policies", policies), test.says)
	}
}
