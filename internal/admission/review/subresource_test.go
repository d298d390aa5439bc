package review_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestPoliciesOnPodsJudgeTheirSubresources(t *testing.T) {
	const rule = `validations: [{name: r, expression: "false", fieldPath: spec.containers,
		messageExpression: "[request.operation, request.?subResource.orValue('-'), string(object.spec.?nodeName.orValue('-'))].join(' ')"}]`
	pod := func(cpu string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {nodeName: node, containers: [{name: a, resources: {requests: {cpu: " + cpu + "}}}]}}"
	}
	onCreate, onUpdate := fixture.PolicyOn("pods", "CREATE", rule), fixture.PolicyOn("pods", "CREATE, UPDATE", rule)
	for name, tc := range map[string]struct{ policy, subresource, want string }{
		"as an update":                   {onUpdate, "resize", "UPDATE - node"},
		"or as a create, with no node":   {onCreate, "resize", "CREATE - -"},
		"ephemeral containers too":       {onCreate, "ephemeralcontainers", "CREATE - -"},
		"once, if the policy names it":   {fixture.PolicyOn("pods, pods/resize", "CREATE, UPDATE", rule), "resize", "UPDATE resize node"},
		"not the status":                 {onUpdate, "status", ""},
		"a plain update is not a create": {onCreate, "", ""},
		"not one that the policy excludes": {
			strings.Replace(onUpdate, "{resourceRules", `{excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [pods/resize]}], resourceRules`, 1),
			"resize", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			request := fixture.Request(t, pod("2"), pod("1"))
			request.SubResource = tc.subresource
			var want []string
			if tc.want != "" {
				want = []string{"Deny spec.containers: " + tc.want + " (policy a, rule r)"}
			}
			if diff := cmp.Diff(want, fixture.Lines(newReviewer(t, []string{tc.policy}).Validate(t.Context(), request))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAResizeMayKeepAViolationThatItLeavesAlone(t *testing.T) {
	pod := func(cpu string) string {
		return "{apiVersion: v1, kind: Pod, spec: {nodeName: node, hostPID: true, containers: [{name: a, resources: {requests: {cpu: " + cpu + "}}}]}}"
	}
	reviewer := newReviewer(t, []string{fixture.PolicyOn("pods", "CREATE", `validations: [{name: r, expression: "!object.spec.hostPID", message: m, fieldPath: spec.hostPID}]`)})
	request := fixture.Request(t, pod("2"), pod("1"))
	request.SubResource = "resize"
	want := []string{"Warn spec.hostPID: already broken before this update: m (policy a, rule r)"}
	if diff := cmp.Diff(want, fixture.Lines(reviewer.Validate(t.Context(), request))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
