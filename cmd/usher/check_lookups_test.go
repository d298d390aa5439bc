package main

import (
	"strings"
	"testing"
)

func ingress(namespace, host string) string {
	return object("networking.k8s.io/v1", "Ingress", "name: web, namespace: "+namespace, "spec: {rules: [{host: '"+host+"'}]}")
}

func TestCheckLooksUpTheFiles(t *testing.T) {
	unique := policyFor("hosts", "ingresses", "lookups: [{name: all, apiVersion: networking.k8s.io/v1, kind: Ingress}]",
		`validations: [{name: unique, forEach: ["spec.rules[*]"], message: taken, expression: "size(lookups.all.where('spec.rules[*].host', item.host)) == 0",
    messageExpression: "'used in ' + lookups.all.where('spec.rules[*].host', item.host).map(i, i.metadata.namespace).join(' and ')"}]`)
	reading := func(expression string) string {
		return policyFor("p", "deployments", "lookups: [{name: maps, apiVersion: v1, kind: ConfigMap}]", rule(expression))
	}
	open := reading("lookups.maps.get('ops', 'gate').?data.state.orValue('') == 'open'")
	gate := func(state string) string { return configMap("name: gate, namespace: ops", "state: '"+state+"'") }
	const args = "-p p.yaml a.yaml"
	for _, tc := range []struct {
		name, context, input string
		status               int
		says                 string
	}{
		{"distinct hosts", unique, ingress("a", "a.test") + ingress("b", "b.test"), 0, "look-ups of Ingress saw only the objects in the files"},
		{"one host twice", unique, ingress("a", "a.test") + ingress("b", "a.test"), 1, "used in a ("},
		{"a host of the context", unique + ingress("b", "a.test"), ingress("a", "a.test"), 1, "used in b ("},
		{"a host that is a variable", unique + ingress("b", "${HOST}"), ingress("a", "a.test"), 2, "has not been substituted"},
		{"an object of the input", open, deployment("a", 1) + gate("open"), 0, ""},
		{"the context's holds against the input's", open + gate("shut"), deployment("a", 1) + gate("open"), 1, ""},
		{"one is seen after its mutation", open + policyFor("d", "configmaps", "defaults: [{path: data.state, value: open}]"), deployment("a", 1) + configMap("name: gate, namespace: ops", "a: b"), 0, ""},
		{"a namespace that the files lack", open, deployment("a", 1) + configMap("name: gate", ""), 2, "the input has no ConfigMap in namespace ops; add them or that Namespace"},
		{"a namespace that they have", open + object("v1", "Namespace", "name: ops", ""), deployment("a", 1), 1, ""},
		{"a kind that they lack", reading("lookups.maps.list() == []"), deployment("a", 1), 2, "the input has no ConfigMap; add them with --policies, or use --cluster"},
		{"an unknown kind", strings.Replace(open, "v1, kind: ConfigMap", "example.com/v1, kind: Gate", 1), deployment("a", 1), 2, "the input has no Gate.example.com and no CRD"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			usher(t, files{"p.yaml": tc.context, "a.yaml": tc.input}, "check "+args).expect(t, tc.status, tc.says)
		})
	}
}

func TestCheckPointsAtEachElement(t *testing.T) {
	policies := policyFor("images", "pods", `validations: [{name: tag, forEach: ["spec.containers[*]"], fieldPath: image, expression: "image(item.image).tag() != 'latest'"}]`) +
		policyFor("sidecar", "pods", `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/containers/0', value: {'name': 'side', 'image': 'side:1'}}]"}}]`)
	const manifests = `apiVersion: v1
kind: Pod
metadata: {name: pod}
spec:
  containers:
  - name: bad
    image: app
  - name: good
    image: app:1
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: job}
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: good
            image: app:1
          - name: bad
            image: app:latest
`
	runCheckCases(t, []checkCase{{
		name: "behind a sidecar", files: files{"p.yaml": policies, "a.yaml": manifests}, args: "-p p.yaml a.yaml", status: 1,
		want: []string{"default/pod: Deny images/tag@7", "default/job: Deny images/tag@25"},
	}})
}
