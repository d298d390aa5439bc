package main

import (
	"slices"
	"strings"
	"testing"
)

var (
	request = object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "name: job",
		"spec: {provisioningClassName: reserve.usher.dev, podSets: [{podTemplateRef: {name: worker}, count: 3}]}")
	template   = object("v1", "PodTemplate", "name: worker", "template: {spec: {containers: [{name: main, image: app}]}}")
	limitRange = object("v1", "LimitRange", "name: limits", "spec: {limits: [{type: Container, default: {cpu: 2}}]}")
	managed    = object("usher.dev/v1alpha1", "Proxy", "name: crawler", "spec: {}")
	capsCRD    = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: caps.example.com", `spec: {group: example.com, scope: Cluster,
  names: {kind: Cap, plural: caps}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {cpu: {type: integer, default: 5}}}}}]}`)
	capParam = []string{"paramKind: {apiVersion: example.com/v1, kind: Cap}", "paramRef: {name: cap, parameterNotFoundAction: Deny}"}
)

func TestCheckResolvesReferencesInAnyOrder(t *testing.T) {
	documents := []string{
		request, managed, template, limitRange, capsCRD,
		object("example.com/v1", "Cap", "name: cap", ""),
		object("v1", "Namespace", "name: default, labels: {team: blue}", ""),
		object("usher.dev/v1alpha1", "ProxyProvider", "name: local", "spec: {type: Local, default: true}"),
		policyFor("cpu", "provisioningrequests", append(capParam, `validations: [{expression: demand.resources.cpu.asInteger() <= params.cpu,
    messageExpression: "'%s asks for %d of %d'.format([namespaceObject.metadata.labels.team, demand.resources.cpu.asInteger(), params.cpu])"}]`)...),
	}
	for range 2 {
		for range documents {
			documents = append(documents[1:], documents[0])
			usher(t, files{"-": strings.Join(documents, "")}, "check -").expect(t, 1, "blue asks for 6 of 5", "8 admitted, 1 denied, 0 undecided")
		}
		slices.Reverse(documents)
	}
}

func TestCheckReferences(t *testing.T) {
	byTeam := strings.Replace(policyFor("teams", "deployments", rule("false")), "    resourceRules", "    namespaceSelector: {matchLabels: {team: a}}\n    resourceRules", 1)
	byCap := policyFor("p", "deployments", append(capParam, rule("object.spec.replicas <= params.cpu"))...)
	pod := object("v1", "Pod", "name: a", "spec: {containers: [{name: main, image: app}]}")
	limited := policyFor("p", "pods", rule("object.spec.containers.all(c, c.resources.?limits.?cpu.orValue('') == '2')"))
	runCheckCases(t, []checkCase{
		{name: "a missing template", files: files{"a.yaml": request}, status: 1, want: []string{"default/job: Deny spec.podSets[0].podTemplateRef.name@2"}},
		{name: "a template as context", files: files{"a.yaml": request, "p.yaml": template}, args: "-p p.yaml a.yaml", want: []string{"default/job: ok"}},
		{
			name: "a template is seen after its mutation", args: "-p p.yaml a.yaml", want: []string{"default/job: ok", "default/worker: ok"},
			files: files{"a.yaml": request + template, "p.yaml": policyFor("sized", "provisioningrequests", rule("demand.resources.cpu.asInteger() == 12")) +
				policyFor("size", "podtemplates", `defaults: [{path: "template.spec.containers[*].resources.requests.cpu", value: "4"}]`)},
		},
		{name: "no provider", files: files{"a.yaml": managed}, status: 2, want: []string{"default/crawler: undecided"}, says: []string{"ProxyProviders"}},
		{
			name: "an unknown namespace leaves one policy undecided", files: files{"p.yaml": byTeam + replicasPolicy, "a.yaml": deployment("a", 4)},
			args: "-p p.yaml a.yaml", status: 1, want: []string{"default/a: Deny replicas/few@5, undecided"}, says: []string{"policy teams: it needs the labels"},
		},
		{
			name: "a namespace that is not selected", files: files{"p.yaml": byTeam + object("v1", "Namespace", "name: default", ""), "a.yaml": deployment("a", 4)},
			args: "-p p.yaml a.yaml", want: []string{"default/a: ok"},
		},
		{
			name: "a missing parameter", files: files{"p.yaml": byCap + capsCRD, "a.yaml": deployment("a", 1)}, args: "-p p.yaml a.yaml",
			status: 1, want: []string{"default/a: Deny p@1"}, says: []string{`Cap "cap", is missing`},
		},
		{
			name: "a parameter without its CRD", files: files{"p.yaml": byCap + object("example.com/v1", "Cap", "name: cap", "cpu: 2"), "a.yaml": deployment("a", 3)},
			args: "-n web -p p.yaml a.yaml", status: 1, want: []string{"web/a: Deny p/rule@1"},
		},
		{name: "a Pod without a LimitRange", files: files{"p.yaml": limited, "a.yaml": pod}, args: "-p p.yaml a.yaml", status: 1, want: []string{"default/a: Deny p/rule@2"}},
		{name: "a Pod with one", files: files{"p.yaml": limited + limitRange, "a.yaml": pod}, args: "-p p.yaml a.yaml", want: []string{"default/a: ok"}},
		{
			name: "a policy under PATH applies", files: files{"a.yaml": deployment("a", 4), "z.yaml": replicasPolicy},
			status: 1, want: []string{"default/a: Deny replicas/few@5", "replicas: ok"},
		},
		{
			name: "a policy under PATH is judged", files: files{"p.yaml": policyFor("bad", "pods", rule("1 +"))},
			status: 1, want: []string{"bad: Deny spec.validations[0].expression@8"},
		},
	})
}
