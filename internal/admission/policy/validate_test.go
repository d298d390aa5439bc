package policy_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/test/fixture"
)

// findings has each finding's message or error.
func findings(result policy.Result) (all []string) {
	for _, f := range result.Findings {
		line := f.Message
		switch {
		case view.IsUnknown(f.Err):
			line = "unknown: " + f.Err.Error()
		case f.Err != nil:
			line = "error: " + f.Err.Error()
		}
		if f.Existing {
			line += " (existing)"
		}
		all = append(all, line)
	}
	return all
}

func TestWhatExpressionsSee(t *testing.T) {
	demand := func(context.Context, *policy.Request) (pod.Demand, error) {
		cpu := *fixture.Typed[corev1.ResourceList](t, "cpu: 1500m")
		return pod.Demand{Resources: cpu, PodSets: []pod.Set{
			{TemplateName: "t", Count: 3, Pod: &pod.Pod{Typed: fixture.Typed[corev1.Pod](t, "spec: {overhead: {cpu: 500m}}")}, Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Hostname: "h"}}}, {TemplateName: "gone", Count: 1},
		}}, nil
	}
	const unknown = "unknown: it is not in the input"
	for _, tc := range []struct {
		expression string
		// offline makes the namespace and the user unknown.
		offline bool
		// want is empty if the expression is true.
		want string
	}{
		{expression: "oldObject == null && params == null"},
		{expression: "object.metadata.labels == {'app': 'web'} && 'app' in object.metadata.labels && !(1 in object.metadata.labels)"},
		{expression: "size(object.spec) == 1 && type(object.spec) == map && optional.ofNonZeroValue(object.spec).hasValue()"},
		{expression: "request.operation == 'CREATE' && request.userInfo.username == 'alice'"},
		{expression: "namespaceObject.metadata.labels.tier == 'gold'"},
		{expression: "has(variables.v) && variables.v == 'p'"},
		{expression: "authorizer.group('').resource('secrets').namespace('ops').name('s').check('get').allowed()"},
		{expression: "authorizer.requestResource.check('approve').allowed() && !authorizer.requestResource.check('delete').allowed()"},
		{expression: "demand.resources.cpu == quantity('1.5') && demand.podSets.map(s, s.count) == [3, 1] && demand.podSets[0].template.spec.hostname == 'h'"},
		{expression: "has(demand.podSets[1].template.spec)", want: `error: PodTemplate "gone" no longer exists`},
		{expression: "object.kind", want: "error: it must give bool, but gave string"},
		{expression: "dyn(variables).nope", want: "error: no such variable: nope"},

		{expression: "request.operation == 'CREATE' && namespaceObject.metadata.name == 'team'", offline: true},
		{expression: "request.userInfo.username == 'alice'", offline: true, want: unknown},
		{expression: "namespaceObject.metadata.labels.tier == 'gold'", offline: true, want: unknown},
		{expression: "authorizer.requestResource.check('approve').allowed()", offline: true, want: unknown},
		{expression: "request.userInfo.username == 'root' || object.kind == 'Pod'", offline: true},
	} {
		cluster, request := fixture.NewView(t), fixture.Request(t, aPod, "")
		cluster.Access = fixture.Granting("get /secrets ops/s", "approve /pods team/p")
		if tc.offline {
			cluster.Errors, request.UnknownUser = map[string]error{"Namespace": fixture.ErrUnknown}, fixture.ErrUnknown
		}
		p := fixture.Policy(t, "p", fmt.Sprintf("{variables: [{name: v, expression: object.metadata.name}], validations: [{expression: %q}]}", tc.expression))
		var want []string
		if tc.want != "" {
			want = []string{tc.want}
		}
		if diff := cmp.Diff(want, findings(p.Validate(t.Context(), policy.NewInput(request, cluster, demand)))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.expression, diff)
		}
	}
}

func TestWhichViolationsExistAlready(t *testing.T) {
	const noPID = `validations: [{expression: "!object.spec.hostPID", message: m}]`
	const onlyByRoot = `validations: [{expression: "!object.spec.hostPID || request.userInfo.username == 'root'", message: m}]`
	with := func(fields string) string { return "{apiVersion: v1, kind: Pod, " + fields + "}" }
	for name, tc := range map[string]struct{ spec, old, object, subresource, want string }{
		"metadata and status may change": {
			spec: onlyByRoot, old: "spec: {hostPID: true}", object: "metadata: {labels: {a: b}}, spec: {hostPID: true}, status: {phase: Running}", want: "m (existing)",
		},
		"but not the status through its subresource": {
			spec: onlyByRoot, subresource: "status", old: "spec: {hostPID: true}", object: "spec: {hostPID: true}, status: {phase: Running}", want: "m",
		},
		"nor the spec, for a rule that names no field":       {spec: onlyByRoot, old: "spec: {hostPID: true}", object: "spec: {hostPID: true, hostname: h}", want: "m"},
		"a rule about the object alone lets the rest change": {spec: noPID, old: "spec: {hostPID: true}", object: "spec: {hostPID: true, hostname: h}", want: "m (existing)"},
		"a pod's gates may go": {
			spec: noPID, old: "spec: {hostPID: true, schedulingGates: [{name: g}]}", object: "spec: {hostPID: true}", want: "m (existing)",
		},
		"the policy may refuse them all": {spec: "{existingViolations: Deny, " + noPID + "}", old: "spec: {hostPID: true}", object: "spec: {hostPID: true}", want: "m"},
		"the same error":                 {spec: noPID, old: "spec: {}", object: "spec: {}", want: "error: no such key: hostPID (existing)"},
		"an error that becomes a violation": {
			spec: `validations: [{expression: "object.metadata.labels.a == 'good'", message: m}]`, old: "metadata: {}", object: "metadata: {labels: {a: bad}}", want: "m",
		},
		"a condition that was false": {
			spec: "{matchConditions: [{name: c, expression: has(object.metadata.labels)}], " + noPID + "}",
			old:  "metadata: {}, spec: {hostPID: true}", object: "metadata: {labels: {a: b}}, spec: {hostPID: true}", want: "m",
		},
	} {
		request := fixture.Request(t, with(tc.object), with(tc.old))
		request.SubResource = tc.subresource
		got := findings(fixture.Policy(t, "p", tc.spec).Validate(t.Context(), input(request, fixture.NewView(t))))
		if diff := cmp.Diff([]string{tc.want}, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAnAuditAnnotationThatFailsIsAFinding(t *testing.T) {
	p := fixture.Policy(t, "p", `auditAnnotations: [{key: a, valueExpression: object.nope}, {key: b, valueExpression: object.spec},
		{key: blank, valueExpression: "' '"}, {key: c, valueExpression: "' x '"}]`)
	result := p.Validate(t.Context(), input(fixture.Request(t, aPod, ""), fixture.NewView(t)))
	want := []string{"error: audit annotation a: no such key: nope", "error: audit annotation b: it must give string or null, but gave map"}
	if diff := cmp.Diff(want, findings(result)) + cmp.Diff(map[string][]string{"c": {"x"}}, result.Annotations); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
