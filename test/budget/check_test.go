package budget

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/report"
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
		"the files raise the limit": {requestYAML("name: new", 10) + fmt.Sprintf(`---
{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s},
 spec: {namespaceSelector: {matchLabels: {%[1]s: "yes"}}, limits: {nvidia.com/gpu: 16}}}`, b.name), 0, [4]string{"6", "16", "0", "16"}},
		"the files move a namespace in": {stored + requestYAML("name: new", 2) + fmt.Sprintf(`---
{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s: "yes"}}}`, outside.namespace, b.name), 1, [4]string{"11", "11", "2", "12"}},
	} {
		output, status := tm.check(test.input, "-o=json")
		var document report.JSON
		tm.must(json.Unmarshal([]byte(output), &document))
		var got [4]string
		for _, line := range document.Budgets {
			if line.Name == b.name {
				got = [4]string{line.Before, line.After, line.Refused, line.Limit}
			}
		}
		if diff := cmp.Diff(test.want, got); diff != "" || status != test.status {
			t.Errorf("%s: exit status %d, want %d (-want +got):\n%s\n%s", name, status, test.status, diff, output)
		}
	}

	text, _ := tm.check(requestYAML("name: new", 3) + requestYAML("name: last", 4))
	harness.Contains(t, text, "████████████▓▓▓▓▓▓░░░░░░  6 → 9 of 12, 4 more refused", "13 of 12 nvidia.com/gpu; 3 are free")
	if after := b.get(); after.ResourceVersion != before.ResourceVersion {
		t.Errorf("the check wrote to the ledger: %+v", after.Status)
	}
}
