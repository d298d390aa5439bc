package review_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestPoliciesOnPodsJudgeTheirSubresources(t *testing.T) {
	const rule = `validations: [{name: r, expression: "object.spec.containers[0].resources.requests.cpu == 1", fieldPath: spec.containers,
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

func TestAPodsSubresourcesUnderAPolicyOnCreates(t *testing.T) {
	const (
		byController = "request.userInfo.username.startsWith('system:')"
		unprivileged = "object.spec.?ephemeralContainers.orValue([]).all(c, !c.?securityContext.privileged.orValue(false))"
		small        = "demand.resources.cpu.asInteger() <= 2"
	)
	pod := func(cpu int, more string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {hostNetwork: true, nodeName: node,
			containers: [{name: a, image: a, resources: {requests: {cpu: "%d"}}}], %s}}`, cpu, more)
	}
	type write struct{ subresource, old, object string }
	debug := write{"ephemeralcontainers", pod(1, ""), pod(1, "ephemeralContainers: [{name: d}]")}
	privilegedDebug := write{"ephemeralcontainers", pod(1, ""), pod(1, "ephemeralContainers: [{name: d, securityContext: {privileged: true}}]")}
	resize := func(from, to int) write { return write{"resize", pod(from, ""), pod(to, "")} }
	for name, tc := range map[string]struct {
		policy string
		write
		want string
	}{
		"who may create pods is not about debugging":   {ruleOf(byController), debug, passes},
		"nor about a resize":                           {ruleOf(byController), resize(1, 2), passes},
		"whatever becomes of existing violations":      {"existingViolations: Deny, " + ruleOf(byController), debug, passes},
		"nor is it in a match condition":               {`matchConditions: [{name: c, expression: "!` + byController + `"}], ` + ruleOf("false"), debug, passes},
		"nor who may create such a pod":                {ruleOf(byController + " || !object.spec.hostNetwork"), debug, passes},
		"nor a namespace that takes no new pods":       {ruleOf("namespaceObject.metadata.labels.tier != 'gold'"), debug, passes},
		"a rule about both holds for the object":       {ruleOf(byController + " && " + small), resize(1, 3), refused},
		"and not for the sender":                       {ruleOf(byController + " && " + small), resize(1, 2), passes},
		"a privileged debug container":                 {ruleOf(unprivileged), privilegedDebug, refused},
		"from someone who is not excused":              {ruleOf(byController + " || " + unprivileged), privilegedDebug, refused},
		"from someone who is":                          {ruleOf("request.userInfo.username == 'alice' || " + unprivileged), privilegedDebug, passes},
		"an oversized resize":                          {ruleOf(small), resize(1, 3), refused},
		"of a pod that was oversized before":           {ruleOf(small), resize(3, 4), refused},
		"an old violation that debugging leaves alone": {ruleOf("!object.spec.hostNetwork", "fieldPath: spec"), debug, warns},
		"or that a resize does":                        {"existingViolations: Deny, " + ruleOf("oldObject != null || !object.spec.hostNetwork"), resize(1, 2), warns},
		"an old demand that debugging leaves alone":    {ruleOf("demand.resources.cpu.asInteger() < 1"), debug, warns},
	} {
		t.Run(name, func(t *testing.T) {
			request := fixture.Request(t, tc.object, tc.old)
			request.SubResource = tc.subresource
			if got := outcome(newReviewer(t, []string{fixture.PolicyOn("pods", "CREATE", tc.policy)}).Validate(t.Context(), request)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestPoliciesOnPodsMutateTheirSubresources(t *testing.T) {
	const (
		directory = `defaults: [{path: "spec.ephemeralContainers[*].workingDir", value: /srv}]`
		capped    = `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'replace', path: '/spec/containers/0/resources/requests/cpu', value: '2'}]"}}]`
		failing   = `defaults: [{path: spec.hostname, expression: object.spec.absent}]`
		exclusion = `{excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [pods/ephemeralcontainers]}], resourceRules`
	)
	pod := func(cpu, more string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: team}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "` + cpu + `"}}}], ` + more + "}}"
	}
	debugged, directed := pod("1", "ephemeralContainers: [{name: d, image: a}]"), pod("1", "ephemeralContainers: [{name: d, image: a, workingDir: /srv}]")
	on := func(operations, fields string) string { return fixture.PolicyOn("pods", operations, fields) }
	for name, tc := range map[string]struct{ policy, subresource, object, want string }{
		"a debug container, on updates": {on("UPDATE", directory), "ephemeralcontainers", debugged, directed},
		"and on creates":                {on("CREATE", directory), "ephemeralcontainers", debugged, directed},
		"unless it is excluded":         {strings.Replace(on("CREATE", directory), "{resourceRules", exclusion, 1), "ephemeralcontainers", debugged, debugged},
		"a create's failure is not its": {on("CREATE", failing), "ephemeralcontainers", debugged, debugged},
		"a resize, on updates":          {on("UPDATE", capped), "resize", pod("3", ""), pod("2", "")},
		"but not on creates":            {on("CREATE", capped), "resize", pod("3", ""), pod("3", "")},
	} {
		t.Run(name, func(t *testing.T) {
			request := fixture.Request(t, tc.object, pod("1", ""))
			request.SubResource = tc.subresource
			mutated, verdict := newReviewer(t, []string{tc.policy}).Mutate(t.Context(), request)
			if diff := cmp.Diff(fixture.Object(t, tc.want), mutated) + cmp.Diff([]string(nil), fixture.Lines(verdict)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
