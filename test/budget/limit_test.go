package budget

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/harness"
)

func TestRefusalGivesTheNumbers(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, b := budgeted(t, f, 24)
	neighbour := newTeam(t, f, b)
	neighbour.create(request("private", 9))
	tm.create(request("tiny", 1), request("large", 5), request("small", 2), request("medium", 3))
	b.settlesAt(20)

	err := tm.try(request("next", 6))
	tm.refused(err, fmt.Sprintf("1 violation\n  spec.podSets: would take %[1]s to 26 of 24 nvidia.com/gpu; 4 are free, with 20 used and 6 asked for; "+
		"in this namespace large holds 5, medium holds 3, small holds 2 (budget %[1]s)", b.name))
	if strings.Contains(err.Error(), "private") {
		t.Errorf("it names another namespace's request: %v", err)
	}
	tm.create(request("next", 4))
}

func TestEveryBudgetMustHaveRoom(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, wide := alone(t, f, 10)
	narrow := tm.limit(tm.namespace+"-narrow", gpus(4))
	before := wide.settlesAt(0)

	err := tm.try(request("job", 5))
	tm.refused(err, "1 violation", "(budget "+narrow.name+")")
	tm.refused(tm.try(request("job", 11)), "2 violations", "(budget "+narrow.name+")", "(budget "+wide.name+")")
	if after := wide.get(); after.ResourceVersion != before.ResourceVersion {
		t.Errorf("a refusal wrote to the other ledger: %+v", after.Status)
	}

	// In a race a pending charge can be stored in one ledger before the other refuses it.
	tm.wantAdmitted(tm.burst(18, anyName), 4)
	stored := map[string]bool{}
	for _, r := range tm.requests() {
		stored[r.Name] = true
	}
	for _, b := range []*storedBudget{wide, narrow} {
		for _, r := range b.get().Status.PendingCharges {
			if !stored[r.Name] {
				t.Errorf("%s was refused, and has a pending charge in %s", r.Name, b.name)
			}
		}
		b.settlesAt(4)
	}
}

func TestPolicyRefusalChargesNothing(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 4)
	tm.fleet.Enforce(t, fmt.Sprintf(`
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [autoscaling.x-k8s.io], apiVersions: [v1], operations: [CREATE], resources: [provisioningrequests]}]
  validations: [{expression: "false", message: closed}]`, tm.namespace))
	tm.refused(tm.try(request("job", 4)), "1 violation", "closed")
	tm.refused(tm.try(request("job", 5)), "2 violations", "closed", "5 of 4")
	if left := b.get().Status.PendingCharges; len(left) > 0 {
		t.Errorf("the refusals left %+v", left)
	}
}

func TestWarnThenDeny(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 4)
	b.edit(`{"validationActions": ["Warn"]}`)
	if tm.create(request("fits", 4)); tm.warnings.take() != "" {
		t.Error("a request that fits got a warning")
	}
	tm.create(request("over", 2))
	harness.Contains(t, tm.warnings.take(), "6 of 4 nvidia.com/gpu")
	b.settlesAt(6)
	tm.must(tm.setTemplate(oneGPU, 2))
	harness.Contains(t, tm.warnings.take(), "was admitted with another pod spec")

	b.edit(`{"validationActions": ["Deny"]}`)
	tm.refused(tm.try(request("more", 1)), "8 of 4")
}

func TestLoweredLimitEvictsNothing(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 8)
	job := request("job", 4)
	tm.create(job, request("other", 2))
	b.edit(`{"limits": {"nvidia.com/gpu": 4}}`)
	over := meta.FindStatusCondition(b.settlesAt(6).Status.Conditions, v1alpha1.ConditionOverLimit)
	if over.Status != metav1.ConditionTrue || !strings.Contains(over.Message, "6 of 4 nvidia.com/gpu") {
		t.Errorf("OverLimit is %+v", over)
	}
	tm.refused(tm.try(request("next", 1)), "0 are free")
	// What was admitted can still be edited and used.
	tm.must(tm.patch(job, `{"metadata": {"labels": {"a": "b"}}}`))
	tm.create(consumer("worker", "job", 4))

	tm.delete(request("other", 2))
	if status := b.settlesAt(4).Status; !meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionOverLimit) {
		t.Errorf("at the limit, the conditions are %+v", status.Conditions)
	}
}

func TestRelabelledNamespaceMovesItsUsage(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, from := budgeted(t, f, 8)
	other, to := budgeted(t, f, 8)
	tm.create(request("job", 6))
	from.settlesAt(6)

	tm.label(to.name, "yes")
	tm.label(from.name, "no")
	from.settlesAt(0)
	to.settlesAt(6)
	other.refused(other.try(request("job", 3)), "2 are free")
	tm.create(request("next", 2))
}

func TestDeleteThenApply(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 4)
	document := `---
{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: job},
 spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: one-gpu}, count: 4}]}}`
	for _, how := range []string{"--server-side=false", "--server-side"} {
		// The second time is an update, which asks for nothing.
		for range 2 {
			tm.fleet.Run(t, document, "apply", how, "-n", tm.namespace, "-f", "-")
		}
		b.settlesAt(4)
		tm.delete(request("job", 4))
		b.settlesAt(0)
	}
}

func TestWhenARequestStopsCounting(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 31)
	owner := &corev1.ConfigMap{ObjectMeta: named("workload")}
	tm.create(owner)
	owned := request("owned", 16)
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	tm.create(request("failed", 1), request("revoked", 2), request("expired", 4), request("provisioned", 8), owned)

	tm.setCondition("provisioned", provreqv1.Provisioned)
	tm.setCondition("failed", provreqv1.Failed)
	b.settlesAt(30)
	tm.setCondition("revoked", provreqv1.CapacityRevoked)
	b.settlesAt(28)
	tm.create(consumer("worker", "expired", 3))
	tm.setCondition("expired", provreqv1.BookingExpired)
	b.settlesAt(27)
	tm.setCondition("owned", provreqv1.BookingExpired)
	b.settlesAt(11)
	tm.delete(request("provisioned", 8))
	b.settlesAt(3)
}

func TestBadBudgetIsRefused(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, sharedFleet(t))
	bad := budgetFor(tm.namespace, corev1.ResourceList{"requests.cpu": resource.MustParse("1"), gpu: resource.MustParse("-1")})
	tm.refused(tm.try(bad, client.DryRunAll), "2 violations", `write "cpu"`, "is negative")
	tm.refused(tm.try(budgetFor(tm.namespace, amount("count/pods", 1))), `write "pods"`)
}
