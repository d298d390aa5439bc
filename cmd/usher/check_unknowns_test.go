package main

import (
	"strings"
	"testing"
)

func TestWhatIsNotKnownIsNoPass(t *testing.T) {
	undecided := []string{"web: undecided"}
	with := func(policies, input string) files { return files{"p.yaml": policies, "apps/a.yaml": input} }
	container := func(fields string) string { return strings.Replace(workload("web", 1), "image: app", fields, 1) }
	job := func(worker string) string {
		return object("kubeflow.org/v1", "PyTorchJob", "name: web", "spec: {pytorchReplicaSpecs: {Worker: {"+worker+"}}}")
	}
	pinned := policyFor("pinned", "pods", rule("object.spec.containers.all(c, !c.image.endsWith(':latest') && !('-x' in c.?args.orValue([])))"))
	small := policyFor("small", "gadgets", rule("object.size <= 3"))
	onlyV2 := strings.Replace(small, `apiVersions: ["*"]`, "apiVersions: [v2]", 1)
	byParam := policyFor("p", "deployments", "paramKind: {apiVersion: example.com/v2, kind: Gadget}", "paramRef: {name: g, parameterNotFoundAction: Deny}", rule("!has(params.size)"))
	runVerdictCases(t, map[string]verdictCase{
		"a quantity in a custom workload": {
			files:  with(noHostNetwork, job(`template: {spec: {hostNetwork: true, containers: [{name: a, image: a, resources: {limits: {cpu: "${CORES}"}}}]}}`)),
			status: 2, failed: undecided, says: "spec.pytorchReplicaSpecs.Worker.template.spec.containers[0].resources.limits.cpu: holds a variable",
		},
		"its count":                    {files: with(cpuBudget(3), job("replicas: $NODES, template: {spec: {containers: [{name: a, image: a}]}}")), status: 2, failed: undecided},
		"an image that a rule reads":   {files: with(pinned, container(`image: "app:${TAG}"`)), status: 2, failed: undecided},
		"without braces":               {files: with(pinned, container(`image: app:$TAG`)), status: 2, failed: undecided},
		"an image that none reads":     {files: with(noHostNetwork, container(`image: "app:${TAG}"`))},
		"a script":                     {files: with(pinned, container(`image: app, args: ["echo ${HOME}", $HOME]`))},
		"a rule whose failure is lax":  {files: with(small+"  failurePolicy: Ignore\n", object("example.com/v1", "Gadget", "name: web", `size: "${N}"`)), status: 2, failed: undecided},
		"an element of a list":         {files: with(policyFor("p", "gadgets", rule("!('root' in object.users)")), object("example.com/v1", "Gadget", "name: web", `users: ["${WHO}"]`)), status: 2, failed: undecided},
		"another version with no CRD":  {files: with(onlyV2, gadget("web", 9)), status: 2, failed: undecided, says: "add the CRD"},
		"a parameter in another one":   {files: with(byParam+object("example.com/v1", "Gadget", "name: g", ""), workload("web", 1)), status: 2, failed: undecided, says: "cannot be converted to v2"},
		"a policy that wants it exact": {files: with(strings.Replace(onlyV2, "    resourceRules", "    matchPolicy: Exact\n    resourceRules", 1), gadget("web", 9))},
	})
}

func TestSchemas(t *testing.T) {
	all := files{"apps/a.yaml": gadget("a", 1) + gadget("b", 4), "crds/gadget.yaml": gadgetCRD(3), "loose.yaml": gadgetCRD(9)}
	runVerdictCases(t, map[string]verdictCase{
		"one warning for a kind":     {files: all, says: "1 warning"},
		"required":                   {files: all, args: "--require-schemas apps", status: 2, failed: []string{"a: undecided", "b: undecided"}},
		"from a folder":              {files: all, args: "--require-schemas --schemas crds apps", status: 1, failed: []string{"b: denied"}},
		"the input comes first":      {files: all, args: "--schemas crds apps loose.yaml"},
		"a missing folder":           {files: all, args: "--schemas gone apps", status: 2, says: "no such file"},
		"an object with no metadata": {files: files{"apps/a.yaml": "{apiVersion: example.com/v1, kind: Gadget}"}, status: 1, failed: []string{": denied"}},
		"tools' own files": {args: "--require-schemas apps", says: "4 skipped", files: files{
			"apps/a.yaml": configMap("name: a", ""), "apps/eks.yaml": object("eksctl.io/v1alpha5", "ClusterConfig", "name: a", ""),
			"apps/.lint.yml":    "{apiVersion: lint.example.com/v1, kind: Rules, skip: [a]}",
			"apps/grafana.yaml": "{apiVersion: 1, datasources: []}", "apps/.kube-linter.yaml": "checks: {addAllBuiltIn: true}",
		}},
	})
	usher(t, all, "check --schemas apps apps").expect(t, 2, "has no CustomResourceDefinition")
}
