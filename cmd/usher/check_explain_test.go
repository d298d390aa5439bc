package main

import (
	"strings"
	"testing"
)

func TestExplain(t *testing.T) {
	most := atMost(3)
	narrowed := func(policy, constraint string) string {
		return strings.Replace(policy, "    resourceRules", "    "+constraint+"\n    resourceRules", 1)
	}
	web := namespaceWith("tier: trial") + workload("web", 4)
	for name, c := range map[string]struct{ policies, objects, args, cause, says string }{
		"met":              {policies: most, says: "met      Policy most\n"},
		"another resource": {policies: policyFor("p", "services", rule("true")), cause: "ResourceRules", says: "its resourceRules do not have deployments.apps"},
		"another name":     {policies: strings.Replace(most, "resources:", "resourceNames: [api], resources:", 1), cause: "ResourceRules", says: "only of other names"},
		"the operation":    {policies: onOperations("UPDATE", most), cause: "Operation", says: "but not the operation CREATE"},
		"an exclusion": {
			policies: narrowed(policyFor("p", `"*"`, rule("true")), `excludeResourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: ["*"], resources: [deployments]}]`),
			cause:    "Exclusion", says: "excludeResourceRules have deployments.apps",
		},
		"its labels":      {policies: narrowed(most, "objectSelector: {matchLabels: {a: b}}"), cause: "ObjectSelector", says: "objectSelector, a=b, does not select"},
		"its namespace's": {policies: inTier(most), cause: "NamespaceSelector", says: "tier=live, does not select namespace default"},
		"an unknown one":  {policies: inTier(most), objects: workload("web", 4), cause: "Unknown", says: "unknown  Policy most: it needs the labels"},
		"a condition": {
			policies: policyFor("p", "deployments", "matchConditions: [{name: always, expression: 'true'}, {name: small, expression: object.spec.replicas < 2}]", rule("true")),
			cause:    "MatchCondition", says: "match condition small is false",
		},
		"no parameter": {
			policies: policyFor("p", "deployments", "paramKind: {apiVersion: v1, kind: ConfigMap}", "paramRef: {name: most, parameterNotFoundAction: Allow}", rule("params.data.a == 'b'")),
			cause:    "Parameters",
		},
		"an exemption":     {policies: most, args: "--exempt-namespaces default", cause: "Exemption", says: "namespace default is exempt"},
		"an exception":     {policies: most + exceptionFor("web"), says: "waived   Policy most, by PolicyException pardon"},
		"a template":       {policies: noHostNetwork, says: "Policy host: through the pods of spec.template"},
		"a pod's labels":   {policies: narrowed(noHostNetwork, "objectSelector: {matchLabels: {app: b}}"), cause: "ObjectSelector", says: "for the pods of spec.template"},
		"ignored":          {policies: noHostNetwork + "  podTemplates: Ignore\n", cause: "ResourceRules", says: "not the templates of workloads"},
		"a mutation, done": {policies: policyFor("p", "deployments", "matchConditions: [{name: bare, expression: '!has(object.metadata.labels)'}]", "defaults: [{path: metadata.labels.a, value: b}]")},
		"a binding": {
			policies: native("Validating", "deployments", "validations: [{expression: 'true'}]", "validationActions: [Deny], matchResources: {objectSelector: {matchLabels: {a: b}}}"),
			cause:    "ObjectSelector", says: "ValidatingAdmissionPolicy native, bound by bound: its binding's objectSelector",
		},
		"an invalid object": {policies: most, objects: workload("web", -1), cause: "Stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.objects == "" {
				c.objects = web
			}
			all, command := files{"p.yaml": c.policies, "a.yaml": c.objects}, "check -p p.yaml a.yaml "+c.args
			text := usher(t, all, command+" --explain")
			text.expect(t, usher(t, all, command).status, "CREATE of Deployment default/web", c.says)
			document := usher(t, all, command+" --explain -o json").json(t)
			got := document.Results[len(document.Results)-1].Explanation.Policies
			if len(got) != 1 || got[0].Cause != c.cause || got[0].Met != (c.cause == "") || document.Policies[0].Policy != got[0].Policy {
				t.Errorf("got %+v of %+v, want the cause %q", got, document.Policies, c.cause)
			}
		})
	}
	usher(t, files{"a.yaml": web}, "check --explain -o sarif a.yaml").expect(t, 2, "text and json only")
}

func TestExplainSaysWhetherAPolicyIsScreened(t *testing.T) {
	all := files{"a.yaml": namespaceWith("tier: trial") + workload("web", 1), "p.yaml": atMost(3) +
		policyFor("tiers", "deployments", rule("has(namespaceObject.metadata.labels)")) +
		native("Validating", "deployments", "validations: [{expression: 'true'}]", "validationActions: [Deny]")}
	usher(t, all, "check -p p.yaml a.yaml --explain").expect(t, 0,
		"Policy most: met 1 object\n  screened: ", "Policy tiers: met 1 object\n  not screened: ", "it uses namespaceObject")
	listed := usher(t, all, "check -p p.yaml a.yaml --explain -o json").json(t).Policies
	if len(listed) != 3 || !*listed[0].Screened || *listed[1].Screened || listed[2].Screened != nil {
		t.Errorf("got %+v", listed)
	}
}

func TestExplainNamesThePoliciesThatJudgeAPolicy(t *testing.T) {
	all := files{"a.yaml": replicasPolicy, "p.yaml": atMost(3)}
	usher(t, all, "check -p p.yaml a.yaml --explain").expect(t, 0, "CREATE of Policy replicas\n  not met  Policy most: ")
}
