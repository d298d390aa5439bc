package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/harness"
)

func TestATenantCannotPreemptUsher(t *testing.T) {
	t.Parallel()
	in := newCluster(t, harness.Namespace)
	in.helm("install", "usher", chart, "--create-namespace")
	in.must(in.AddNode(t.Context(), "full", corev1.ResourceList{"cpu": resource.MustParse("400m"), "memory": resource.MustParse("8Gi")}, nil))
	placed := func() string {
		return in.Run(t, "", "get", "pods", "-n", in.namespace, "-o=jsonpath={range .items[*]}{.spec.nodeName}{.metadata.deletionTimestamp} {end}")
	}
	const allFour = "full full full full"
	in.eventually(func(context.Context) error {
		if got := strings.TrimSpace(placed()); got != allFour {
			return fmt.Errorf("Usher's pods are on %q", got)
		}
		return nil
	})

	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {priorityClassName: %s, containers: [{name: a, image: a, resources: {requests: {cpu: 400m}}}]}}"
	namespace := in.NewNamespace(t)
	harness.Contains(t, in.Refused(t, fmt.Sprintf(pod, "system-node-critical"), "create", "-n", namespace, "-f", "-"), "insufficient quota")
	in.Run(t, "", "create", "priorityclass", "highest", "--value=1000000000")
	in.eventually(func(ctx context.Context) error {
		return in.Client.Create(ctx, harness.Object(t, namespace, fmt.Sprintf(pod, "highest")))
	})
	in.Run(t, "", "wait", "-n", namespace, "pod/p", "--timeout=60s", "--for=condition=PodScheduled=False")
	harness.Contains(t, in.Run(t, "", "get", "-n", namespace, "pod/p", "-o=jsonpath={.status.conditions[*].message}"), "No preemption victims")
	if got := strings.TrimSpace(placed()); got != allFour {
		t.Errorf("Usher's pods are now %q", got)
	}
}

// noWildcards does what GKE Autopilot does.
const noWildcards = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-wildcards}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [validatingwebhookconfigurations]}]
  validations:
  - expression: "!has(object.webhooks) || object.webhooks.all(w, w.rules.all(r, !('*' in r.apiGroups && '*' in r.resources)))"
    message: wildcards are not allowed here
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-wildcards}
spec: {policyName: no-wildcards, validationActions: [Deny]}`

func denyingPolicy(name, match, more string) string {
	return fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: %s},
  spec: {matchConstraints: {%s}, validations: [{expression: "false"}], %s}}`, name, match, more)
}

func TestRegistrationWithinTheClustersLimits(t *testing.T) {
	t.Parallel()
	in := newCluster(t, harness.Namespace)
	in.Run(t, noWildcards, "create", "-f", "-")
	in.helm("install", "usher", chart, "--create-namespace")
	in.Run(t, "", "wait", "--for=condition=Established", "crd/policies.usher.dev")
	// Together, these match conditions are more than etcd takes.
	const onSecrets = "namespaceSelector: {matchLabels: {team: t%d}}, resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]"
	for team := range 60 {
		var conditions []string
		for i := range 7 {
			conditions = append(conditions, fmt.Sprintf(`{name: c%d, expression: "request.userInfo.username != '%d%s'"}`, i, team, strings.Repeat("x", 4000)))
		}
		large := denyingPolicy(fmt.Sprint("large-", team), fmt.Sprintf(onSecrets, team), "matchConditions: ["+strings.Join(conditions, ", ")+"]")
		in.eventually(func(ctx context.Context) error { return in.Client.Create(ctx, harness.Object(t, "", large)) })
	}
	in.startPods()
	in.WaitForPolicy(t, "large-59", v1alpha1.ReasonEnforced)
	in.Run(t, "", "wait", "policy.usher.dev/large-59", "--for=condition=Widened")
	harness.Contains(t, in.Refused(t, "", "create", "secret", "generic", "s", "-n", in.NewNamespace(t, "team", "t59")), "policy large-59")

	in.Run(t, denyingPolicy("everything", "objectSelector: {matchLabels: {a: b}}, resourceRules: [{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE], resources: ['*']}]", ""),
		"create", "-f", "-")
	harness.Contains(t, in.WaitForPolicy(t, "everything", v1alpha1.ReasonRuleRefused).Message, "wildcards are not allowed here", "name the API groups and resources")
	in.awaitVerdict(in.addTeam(), true)
	token := in.metricsToken()
	leader := in.controllers[in.leader()]
	if refused, widened := leader.metric(token, "usher_registration_refused"), leader.metric(token, "usher_registration_widened"); refused != 1 || widened != 60 {
		t.Errorf("the leader's metrics count %v refused and %v widened, want 1 and 60", refused, widened)
	}

	for team := range 58 {
		in.must(in.Client.Delete(t.Context(), harness.Object(t, "", denyingPolicy(fmt.Sprint("large-", team), "", ""))))
	}
	in.eventually(func(ctx context.Context) error {
		var p v1alpha1.Policy
		if in.must(in.Client.Get(ctx, client.ObjectKey{Name: "large-59"}, &p)); meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionWidened) != nil {
			return errors.New("the policy is still widened")
		}
		return nil
	})
	harness.Contains(t, in.Run(t, "", "get", "validatingwebhookconfiguration/usher", "mutatingwebhookconfiguration/usher",
		`-o=jsonpath={.items[*].metadata.annotations.admissions\.enforcer/disabled}`), "true true")
}
