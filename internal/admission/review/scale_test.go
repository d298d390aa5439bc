package review_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

const atMostThree = "object.spec.replicas <= 3"

func replicated(count int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, labels: {tier: web}}, spec: {replicas: %d,
		template: {spec: {containers: [{name: a, resources: {requests: {cpu: "2"}}}]}}}}`, count)
}

// scaling is the write to /scale that has the effect of an update.
func scaling(update policy.Request, from, to int64) policy.Request {
	scale := func(count int64) map[string]any {
		spec := map[string]any{}
		if count > 0 {
			spec["replicas"] = count
		}
		return map[string]any{"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": map[string]any{"name": update.Name}, "spec": spec}
	}
	update.SubResource, update.Kind = "scale", metav1.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"}
	update.OldObject, update.Object = scale(from), scale(to)
	return update
}

func onDeployments(fields string) string {
	return fixture.PolicyOn("deployments", "CREATE, UPDATE", fields)
}

func selecting(match, fields string) string {
	return strings.Replace(onDeployments(fields), "resourceRules", match+", resourceRules", 1)
}

func TestScalingIsJudgedAsTheUpdateThatItAmountsTo(t *testing.T) {
	few, cheap := onDeployments(ruleOf(atMostThree, "fieldPath: spec.replicas")), onDeployments(ruleOf("demand.resources.cpu.asInteger() <= 6"))
	strict := onDeployments("existingViolations: Deny, " + ruleOf(atMostThree))
	for name, tc := range map[string]struct {
		policy   string
		from, to int
		want     string
	}{
		"within the limit":                     {few, 1, 3, passes},
		"over it":                              {few, 3, 6, refused},
		"down towards it":                      {few, 6, 5, warns},
		"further up":                           {few, 6, 7, refused},
		"down, where nothing old is allowed":   {strict, 6, 5, warns},
		"below a lower bound":                  {onDeployments(ruleOf("object.spec.replicas >= 2")), 2, 1, refused},
		"to zero":                              {onDeployments(ruleOf("object.spec.replicas > 0")), 2, 0, refused},
		"too much demand":                      {cheap, 3, 4, refused},
		"less of too much":                     {cheap, 6, 5, warns},
		"more of too much":                     {cheap, 6, 7, refused},
		"with an old violation elsewhere":      {onDeployments(ruleOf("has(object.metadata.labels.team)")), 1, 9, warns},
		"by a rule about the change":           {onDeployments(ruleOf("object.spec.replicas >= oldObject.spec.replicas")), 6, 5, refused},
		"by a rule about the requester":        {onDeployments(ruleOf("request.userInfo.username == 'root'")), 6, 5, refused},
		"selected by the workload's labels":    {selecting("objectSelector: {matchLabels: {tier: web}}", ruleOf(atMostThree)), 3, 6, refused},
		"or not":                               {selecting("objectSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}", ruleOf(atMostThree)), 3, 6, passes},
		"under a condition about the workload": {onDeployments(`matchConditions: [{name: c, expression: "request.kind.kind == 'Deployment'"}], ` + ruleOf(atMostThree)), 3, 6, refused},
		"by a policy on every subresource":     {"{" + ruleOf("object.kind != 'Deployment' || "+atMostThree) + "}", 3, 6, refused},
		"not by a policy on creates":           {fixture.PolicyOn("deployments", "CREATE", ruleOf(atMostThree)), 3, 6, passes},
	} {
		t.Run(name, func(t *testing.T) {
			reviewer, update := newReviewer(t, []string{tc.policy}, replicated(tc.from)), fixture.Request(t, replicated(tc.to), replicated(tc.from))
			for _, request := range []policy.Request{update, scaling(update, int64(tc.from), int64(tc.to))} {
				if got := outcome(reviewer.Validate(t.Context(), request)); got != tc.want {
					t.Errorf("as a %s: got %q, want %q", request.Kind.Kind, got, tc.want)
				}
			}
		})
	}
}

func TestAScaleHasTheDemandOfItsWorkload(t *testing.T) {
	onScales := fixture.PolicyOn("deployments/scale", "UPDATE", ruleOf("demand.resources[?'cpu'].orValue(quantity('0')).asInteger() <= 6"))
	for _, tc := range []struct {
		from, to int
		want     string
	}{{1, 3, passes}, {3, 4, refused}, {6, 7, refused}, {6, 5, warns}, {6, 0, passes}} {
		update := fixture.Request(t, replicated(tc.to), replicated(tc.from))
		verdict := newReviewer(t, []string{onScales}, replicated(tc.from)).Validate(t.Context(), scaling(update, int64(tc.from), int64(tc.to)))
		if got := outcome(verdict); got != tc.want {
			t.Errorf("from %d to %d: got %q, want %q", tc.from, tc.to, got, tc.want)
		}
	}
}

func TestScalingDownExcusesNoOtherChange(t *testing.T) {
	reviewer := newReviewer(t, []string{onDeployments(ruleOf("demand.resources.cpu.asInteger() <= 6"))})
	request := fixture.Request(t, strings.Replace(replicated(5), `"2"`, `"9"`, 1), replicated(6))
	if got := outcome(reviewer.Validate(t.Context(), request)); got != refused {
		t.Errorf("got %q, want %q", got, refused)
	}
}

func TestTheScaleSubresource(t *testing.T) {
	const autoscaler = "system:serviceaccount:kube-system:horizontal-pod-autoscaler"
	few, forbidden := onDeployments(ruleOf(atMostThree)), apierrors.NewForbidden(schema.GroupResource{}, "d", nil)
	for name, tc := range map[string]struct {
		policy, user, exception string
		from, to                int
		err                     error
		want                    string
	}{
		"a policy that names it sees only the Scale": {
			policy: fixture.PolicyOn("deployments, deployments/scale", "UPDATE", ruleOf("object.kind == 'Scale'")), from: 1, to: 6},
		"and lets it shrink": {policy: fixture.PolicyOn("deployments/scale", "UPDATE", ruleOf(atMostThree)), from: 6, to: 5, want: warns},
		"a policy may exclude it": {from: 1, to: 6, policy: selecting(
			"excludeResourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/scale]}]", ruleOf(atMostThree))},
		"an exception names the workload":       {policy: few, exception: "d", from: 1, to: 6},
		"an autoscaler is held to the limit":    {policy: few, user: autoscaler, from: 1, to: 6, want: refused},
		"but not to a rule about who may write": {policy: onDeployments(ruleOf("request.userInfo.username == 'root'")), user: autoscaler, from: 1, to: 6},
		"a workload that is gone":               {policy: few, from: 1, to: 6, err: apierrors.NewNotFound(schema.GroupResource{}, "d")},
		"a workload that Usher may not read": {
			policy: few, from: 1, to: 6, err: forbidden, want: "warning policy a was skipped: " + review.ErrWorkloadForbidden.Error()},
		"one that cannot be read just now": {
			policy: few, from: 1, to: 6, err: fixture.ErrAway, want: "undecided policy a: reading deployments.apps d: the API server is away"},
		"under a policy that may be skipped": {
			policy: onDeployments("failurePolicy: Ignore, " + ruleOf(atMostThree)), from: 1, to: 6, err: fixture.ErrAway,
			want: "warning policy a was skipped: reading deployments.apps d: the API server is away"},
		"or that no count can break": {policy: onDeployments(ruleOf("has(object.metadata.labels.team)")), from: 1, to: 6, err: fixture.ErrAway},
	} {
		t.Run(name, func(t *testing.T) {
			reviewer := newReviewer(t, []string{tc.policy}, replicated(tc.from), `{apiVersion: usher.dev/v1alpha1, kind: PolicyException, metadata: {name: e},
				spec: {policy: a, expiresAt: '2999-01-01T00:00:00Z', names: [`+cmp.Or(tc.exception, "other")+`]}}`)
			reviewer.View.(*fixture.View).Errors = map[string]error{"Deployment": tc.err}
			request := scaling(fixture.Request(t, replicated(tc.to), replicated(tc.from)), int64(tc.from), int64(tc.to))
			request.UserInfo.Username = cmp.Or(tc.user, fixture.User)
			if got := outcome(reviewer.Validate(t.Context(), request)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
