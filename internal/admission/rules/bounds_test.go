package rules_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestAQuantityOutOfRangeIsNeverAdmitted(t *testing.T) {
	const (
		tiny       = "'1e-999999999'"
		spec       = "spec: {containers: [{name: c, image: i, resources: {requests: {cpu: " + tiny + "}}}]}"
		rayCluster = "{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: r}, spec: {headGroupSpec: {template: {" + spec + "}}}}"
		annotated  = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {size: " + tiny + "}}}"
	)
	rule := func(resource, expression string) []string {
		return list(fixture.PolicyOn(resource, "CREATE", `validations: [{expression: "`+expression+`"}]`))
	}
	onPods := rule("pods", "object.spec.containers.size() > 0")
	for name, c := range map[string]admission{
		"a carried pod":             {object: workOf("{apiVersion: v1, kind: Pod, metadata: {name: p}, " + spec + "}")},
		"a carried template":        {object: workOf("{apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: {"+spec+"}}", request("", otherClass))},
		"a carried custom workload": {object: workOf(rayCluster), policies: onPods},
		"a custom workload":         {object: rayCluster, policies: onPods},
		"one that no policy judges": {object: rayCluster},
		"a limit":                   {object: usher("Budget", "b", "", "limits: {cpu: "+tiny+"}")},
		"quantity()":                {object: annotated, policies: rule("configmaps", "quantity(object.metadata.annotations.size).add(1).isLessThan(quantity('9'))")},
		"isQuantity()":              {object: annotated, policies: rule("configmaps", "!isQuantity(object.metadata.annotations.size)")},
	} {
		t.Run(name, func(t *testing.T) {
			c.stored = east
			reviewer, _ := c.start(t)
			write := fixture.Request(t, c.object, "")
			write.Object, _ = reviewer.Mutate(t.Context(), write)
			verdict := reviewer.Validate(t.Context(), write)
			if lines := fixture.Lines(verdict); verdict.Allowed() || !strings.Contains(strings.Join(lines, "\n"), "exponent from -99 to 99") {
				t.Errorf("got %q, want a refusal that states the limit", lines)
			}
		})
	}
}

func TestAWorkIsNotAdmittedOnceItsTimeIsUp(t *testing.T) {
	reviewer, _ := admission{stored: east}.start(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	verdict := reviewer.Validate(ctx, fixture.Request(t, workOf(configMap), ""))
	if !slices.ContainsFunc(verdict.Undecided, func(reason string) bool { return strings.Contains(reason, "time ran out") }) {
		t.Errorf("got %q", fixture.Lines(verdict))
	}
}
