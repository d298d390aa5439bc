package rules_test

import (
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

const (
	good    = "containers: [{name: a, image: good}]"
	bad     = "containers: [{name: a, image: bad}]"
	ownedBy = "ownerReferences: [{apiVersion: v1, kind: A, name: a, uid: a, controller: true}]"

	trustedRule = `validations: [{name: r, expression: "object.spec.containers[0].image == 'good'", message: m, fieldPath: spec.containers}]`
)

var trusted = fixture.PolicyOn("pods", "CREATE", trustedRule)

func jobSet(metadata string, jobs ...string) string {
	return object("jobset.x-k8s.io/v1alpha2", "JobSet", "s", metadata, "replicatedJobs: ["+strings.Join(jobs, ", ")+"]")
}

func replicatedJob(name, podSpec string) string {
	return "{name: " + name + ", template: {spec: {template: {spec: {" + podSpec + "}}}}}"
}

func TestTemplatesAreJudgedAsPods(t *testing.T) {
	const finding = "spec.template.spec.containers: m (policy a, rule r)"
	with := func(fields string) []string { return list(fixture.PolicyOn("pods", "CREATE", fields+", "+trustedRule)) }
	exception := func(names string) []string {
		return list(usher("PolicyException", "e", "", "policy: a, expiresAt: '2999-01-01T00:00:00Z', names: ["+names+"]"))
	}
	show := func(expression string) string {
		return fixture.PolicyOn("pods", "CREATE", `validations: [{name: r, expression: "false", messageExpression: "`+expression+`"}]`)
	}
	policies, refused, denied := list(trusted), deployment("", bad), list("Deny "+finding)
	run(t, map[string]admission{
		"kept":          {policies: policies, object: deployment("", good)},
		"broken":        {policies: policies, object: refused, want: denied},
		"a PodTemplate": {policies: policies, object: template("", bad), want: list("Deny template.spec.containers: m (policy a, rule r)")},
		"each of several": {
			policies: policies, object: jobSet("", replicatedJob("a", bad), replicatedJob("b", good), replicatedJob("c", bad)),
			want: list("Deny spec.replicatedJobs[0].template."+finding, "Deny spec.replicatedJobs[2].template."+finding),
		},
		"the policy may only warn":  {policies: with("podTemplates: Warn"), object: refused, want: list("Warn " + finding)},
		"or leave templates alone":  {policies: with("podTemplates: Ignore"), object: refused},
		"or match only pod updates": {policies: list(fixture.PolicyOn("pods", "UPDATE", trustedRule)), object: refused},
		"the pod is created by its controller": {
			policies: list(show("object.metadata.name + ' by ' + request.userInfo.username")), object: refused,
			want: list("Deny spec.template: d-xxxxx-xxxxx by system:serviceaccount:kube-system:replicaset-controller (policy a, rule r)"),
		},
		"it has the policies' defaults, which the template does not get": {
			policies: list(show("object.spec.hostname"), fixture.PolicyOn("pods", "CREATE", "defaults: [{path: spec.hostname, value: h}]")), object: refused,
			want: list("Deny spec.template: h (policy a, rule r)"),
		},
		"and its GPU class's": {
			policies: list(show("object.spec.nodeSelector.gpu")), stored: h100, object: strings.Replace(refused, "{labels: {a: b}}", "{"+inH100+"}", 1),
			want: list("Deny spec.template: h100 (policy a, rule r)"),
		},
		"but no gate": {
			policies: list(show("string(has(object.spec.schedulingGates)) + ' ' + string(object.metadata.annotations.size())")), stored: reserved,
			object: strings.Replace(refused, "{labels: {a: b}}", "{"+annotations(consumes)+"}", 1), want: list("Deny spec.template: false 1 (policy a, rule r)"),
		},
		"a default that fails is the pod's own matter": {
			policies: list(trusted, fixture.PolicyOn("pods", "CREATE", "defaults: [{path: spec.hostname, expression: object.nope}]")), object: deployment("", good),
		},
		"one that is unknown is not": {
			policies: list(trusted, fixture.PolicyOn("pods", "CREATE", "defaults: [{path: spec.hostname, expression: namespaceObject.metadata.labels.tier}]")),
			failing:  unknown("Namespace"), object: deployment("", good), want: list("undecided policy b: default for spec.hostname: it is not in the input"),
		},
		"a rule that refused the workload is not repeated": {
			policies: list(fixture.PolicyOn("pods, deployments", "CREATE", `validations: [{name: r, expression: "false", message: m}]`)), object: refused, want: list(refusedByAll),
		},

		"not an owned workload":        {policies: policies, object: deployment(ownedBy, bad)},
		"nor an exempt one":            {exempt: list("team"), policies: policies, object: refused},
		"nor a custom one there":       {policies: policies, object: jobSet("namespace: kube-system", replicatedJob("a", bad))},
		"nor a status":                 {policies: policies, subresource: "status", old: deployment("", good), object: refused},
		"nor a deletion":               {policies: policies, old: refused},
		"nor an unchanged template":    {policies: policies, old: refused, object: deployment("labels: {a: b}", bad)},
		"wherever its group has moved": {policies: policies, old: jobSet("", replicatedJob("a", bad)), object: jobSet("", replicatedJob("b", good), replicatedJob("a", bad))},
		"a new violation":              {policies: policies, old: deployment("", good), object: refused, want: denied},
		"an old one": {
			policies: policies, old: refused, object: deployment("", bad+", hostname: h"),
			want: list("Warn spec.template.spec.containers: already broken before this update: m (policy a, rule r)", "warning its new pods will be refused by policy a"),
		},
		"a malformed old template is no excuse": {policies: policies, old: deployment("", bad+", hostname: [a]"), object: refused, want: denied},

		"an exception for the pods": {policies: policies, stored: exception("d-*"), object: refused},
		"one for the workload alone": {
			policies: policies, stored: exception("d"), object: refused, want: list(`warning its pods will be refused by policy a; add "d-*" to the exception's names`),
		},
		"a malformed template": {
			policies: policies, object: deployment("", "hostname: [a]"),
			want: list("warning spec.template was not judged: the pod template has a value of the wrong type: unrecognized type: string"),
		},
		"LimitRanges that cannot be read": {
			policies: policies, failing: away("LimitRange"), object: refused,
			want: list("undecided spec.template: listing the LimitRanges of namespace team: the API server is away"),
		},
		"are not needed without a policy": {failing: away("LimitRange"), object: refused},
	})
}

func scaled(document, replicas string) string {
	return strings.Replace(document, "selector:", "replicas: "+replicas+", selector:", 1)
}

func TestWorkloadDemand(t *testing.T) {
	show := list(`{podTemplates: Ignore, validations: [{name: r, expression: "demand.podSets.size() == 0",
		messageExpression: "demand.podSets.map(s, s.podTemplateName + ' ' + string(s.count) + ' ' + string(s.resources['nvidia.com/gpu'].asInteger())).join(', ')"}]}`)
	run(t, map[string]admission{
		"a pod":         {policies: show, object: pod("", gpus(4)), want: list("Deny p 1 4 (policy a, rule r)")},
		"a deleted pod": {policies: show, old: pod("", gpus(4)), want: list("Deny p 1 4 (policy a, rule r)")},
		"a Deployment":  {policies: show, object: scaled(deployment("", gpus(4)), "3"), want: list("Deny d 3 12 (policy a, rule r)")},
		"named groups":  {policies: show, object: jobSet("", replicatedJob("a", gpus(1)), replicatedJob("b", gpus(2))), want: list("Deny a 1 1, b 1 2 (policy a, rule r)")},
		"anything else": {policies: show, object: configMap},
		"a malformed template": {
			policies: show, object: deployment("", "hostname: [a]"),
			want: list("Deny could not be evaluated: the pod template has a value of the wrong type: unrecognized type: string (policy a, rule r)"),
		},
	})
}

func TestAWorkloadIsForecast(t *testing.T) {
	const (
		four, five = "4 of nvidia.com/gpu=4 pods=1 at spec.template", "5 of nvidia.com/gpu=4 pods=1 at spec.template"
		forecast   = "forecast Deployment team/d; "
		mustFit    = "; long-running; must fit"
	)
	large := scaled(deployment("", gpus(4)), "5")
	rolling := func(strategy, replicas string, count int) string {
		return scaled(deployment("", gpus(count)), replicas+", strategy: {rollingUpdate: {"+strategy+"}}")
	}
	rolled := func(replicas string) string {
		return forecast + replicas + " of nvidia.com/gpu=2 pods=1 at spec.template; before " + replicas + " of nvidia.com/gpu=1 pods=1 at spec.template" + mustFit
	}
	const usual = "maxSurge: 25%, maxUnavailable: 25%"
	job := func(rest ...string) string {
		return object("batch/v1", "Job", "j", "", "parallelism: 3, template: {spec: {"+gpus(4)+"}}", rest...)
	}
	run(t, map[string]admission{
		"a new one": {
			budgets: list(warningBudget, denyingBudget), objection: "too large", object: large,
			want: list("Warn spec: too large (budget easy)", "Deny spec: too large (budget hard)"), charges: list(forecast + five + mustFit),
		},
		"an edit": {budgets: oneBudget, old: scaled(deployment("", gpus(4)), "4"), object: large, charges: list(forecast + five + "; before " + four + mustFit)},
		"a scale": {
			budgets: oneBudget, stored: list(scaled(deployment("", gpus(4)), "4")), subresource: "scale",
			old: object("apps/v1", "Deployment", "d", "", "replicas: 4"), object: object("apps/v1", "Deployment", "d", "", "replicas: 5"),
			charges: list(forecast + five + "; before " + four + mustFit + "; scaled"),
		},
		"a Job":                      {budgets: oneBudget, object: job(), charges: list("forecast Job team/j; 3 of nvidia.com/gpu=4 pods=1 at spec.template")},
		"that has finished":          {budgets: oneBudget, old: job(condition("Complete")), object: job(), charges: list("forecast Job team/j")},
		"a rollout that must surge":  {budgets: oneBudget, old: rolling(usual, "3", 1), object: rolling(usual, "3", 2), charges: list(rolled("3") + "; surges")},
		"one that can take pods out": {budgets: oneBudget, old: rolling(usual, "4", 1), object: rolling(usual, "4", 2), charges: list(rolled("4"))},
		"one that a policy refuses": {
			policies: list(refuseAll), budgets: oneBudget, object: large, want: list(refusedByAll), charges: list(forecast + five + mustFit + "; refused"),
		},

		"not an owned one":        {budgets: oneBudget, object: deployment(ownedBy, gpus(9))},
		"nor an exempt one":       {exempt: list("team"), budgets: oneBudget, object: large},
		"nor one under no budget": {budgets: noBudget, object: large},
		"nor a PodTemplate":       {budgets: oneBudget, old: template("", gpus(9)), object: template("labels: {a: b}", gpus(9))},
		"one that cannot be sized is left to its pods": {
			budgets: oneBudget, failing: away("LimitRange"), object: large,
			want: list("warning budgets will judge its pods when they are created, and cannot now: listing the LimitRanges of namespace team: the API server is away"),
		},
		"and offline is undecided": {
			budgets: oneBudget, ledgerErr: fixture.ErrUnknown, object: large, want: list("undecided budgets: it is not in the input"), charges: list(forecast + five + mustFit),
		},
	})
}

func TestAMisplacedAnnotation(t *testing.T) {
	misplaced := deployment(annotations(consumes), gpus(9))
	const warning = "warning the consume annotation is on the Deployment, where it does nothing; move it to spec.template.metadata.annotations"
	run(t, map[string]admission{
		"on the workload":           {object: misplaced, want: list(warning)},
		"with reservations off too": {off: reservations, object: misplaced, want: list(warning)},
		"on a PodTemplate": {
			object: template(annotations(consumes), good),
			want:   list("warning the consume annotation is on the PodTemplate, where it does nothing; move it to template.metadata.annotations"),
		},
		"on its pods too":      {object: strings.Replace(misplaced, "{labels: {a: b}}", "{"+annotations(oldConsumes)+"}", 1)},
		"on an owned workload": {object: deployment(ownedBy+", "+annotations(consumes), good)},
	})
}
