package webhooks

import (
	"bytes"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/test/fixture"
)

// callFor is the failure policy of the strictest webhook that is called for a request, if any is.
func callFor(t *testing.T, spec string, request *policy.Request) string {
	t.Helper()
	for _, w := range configure(fixture.Policies(t, spec)).validating.webhooks {
		if newAPIServerHook(w).isCalledFor(t, request) {
			return string(*w.FailurePolicy)
		}
	}
	return ""
}

func TestScalingWaitsForUsherOnlyIfItCouldBeRefused(t *testing.T) {
	const (
		rule     = "{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]"
		matching = "matchConstraints: {resourceRules: [" + rule + "}]"
		few      = "validations: [{expression: object.spec.replicas <= 3}]"
		labelled = `validations: [{expression: "has(object.metadata.labels.team)"}]`
	)
	scale := fixture.Request(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {replicas: 6}}", "{spec: {replicas: 1}}")
	scale.SubResource, scale.Object["kind"] = "scale", "Scale"
	for name, tc := range map[string]struct{ match, fields, want string }{
		"a limit on the count":           {"", few, "Fail"},
		"or on the demand":               {"", `validations: [{expression: "size(object.kind) < size(demand.resources)"}]`, "Fail"},
		"through a variable":             {"", `variables: [{name: s, expression: object.spec}], validations: [{expression: variables.s.replicas < 3}]`, "Fail"},
		"a rule that forbids any change": {"", `validations: [{expression: "!has(namespaceObject.metadata.labels.frozen)"}]`, "Fail"},
		"a rule about labels":            {"", labelled, "Ignore"},
		"that allows no old violation":   {"", "existingViolations: Deny, " + labelled, "Fail"},
		"a policy that only warns":       {"", "validationActions: [Warn], " + few, "Ignore"},
		"a Scale has no labels":          {", objectSelector: {matchLabels: {a: b}}", few, "Fail"},
		"nor its workload's fields":      {"", `matchConditions: [{name: c, expression: "object.kind == 'Deployment'"}], ` + few, "Fail"},
		"but the same requester":         {"", `matchConditions: [{name: c, expression: "request.userInfo.username != 'alice'"}], ` + few, ""},
		"another namespace":              {", namespaceSelector: {matchLabels: {name: other}}", few, ""},
		"an excluded workload":           {", excludeResourceRules: [" + rule + ", resourceNames: [d]}]", few, ""},
		"an excluded subresource":        {", excludeResourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: ['*/scale']}]", few, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got := callFor(t, "{"+matching+tc.match+"}, "+tc.fields+"}", &scale); got != tc.want {
				t.Errorf("got a call with failure policy %q, want %q", got, tc.want)
			}
		})
	}
}

func TestADeleteCollectionHasTheNameOfEachObject(t *testing.T) {
	const rule = "{apiGroups: [''], apiVersions: [v1], operations: [DELETE], resources: [configmaps]"
	deletion := fixture.Request(t, "", "{apiVersion: v1, kind: ConfigMap, metadata: {name: data}}")
	deletion.Name = ""
	for spec, want := range map[string]string{
		"matchConstraints: {resourceRules: [" + rule + ", resourceNames: [data]}]}":                                                           "Fail",
		"matchConstraints: {resourceRules: [" + rule + ", resourceNames: [other]}]}":                                                          "",
		"matchConstraints: {resourceRules: [" + rule + "}], excludeResourceRules: [" + rule + ", resourceNames: [data]}]}":                    "",
		"matchConstraints: {resourceRules: [" + rule + `}]}, matchConditions: [{name: c, expression: "request.?name.orValue('') == 'data'"}]`: "Fail",
	} {
		if got := callFor(t, "{"+spec+", validations: [{expression: 'false'}]}", &deletion); got != want {
			t.Errorf("%s: got a call with failure policy %q, want %q", spec, got, want)
		}
	}

	body := bytes.Replace(creationOf(0, []byte(`null, "oldObject": {"metadata": {"name": "data"}}`)), []byte(admissionv1.Create), []byte(admissionv1.Delete), 1)
	request, err := decodeReview(body)
	if err != nil || request.Name != "data" {
		t.Errorf("got the name %q and the error %v, want the old object's name", request.Name, err)
	}
}

func TestAMutationOfPodsIsCalledForTheirSubresources(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}}"
	for _, tc := range []struct{ operation, subresource, want string }{
		{"UPDATE", "ephemeralcontainers", "Fail"}, {"UPDATE", "resize", "Fail"}, {"UPDATE", "status", ""},
		{"CREATE", "ephemeralcontainers", "Ignore"}, {"CREATE", "resize", ""},
	} {
		request := fixture.Request(t, pod, "{metadata: {labels: {a: b}}}")
		request.SubResource = tc.subresource
		policies := fixture.Policies(t, fixture.PolicyOn("pods", tc.operation, "defaults: [{path: spec.hostname, value: a}]"))
		got := ""
		for _, w := range configure(policies).mutating.webhooks {
			if got == "" && newAPIServerHook(w).isCalledFor(t, &request) {
				got = string(*w.FailurePolicy)
			}
		}
		if got != tc.want {
			t.Errorf("%s under a policy on %s: got a call with failure policy %q, want %q", tc.subresource, tc.operation, got, tc.want)
		}
	}
}
