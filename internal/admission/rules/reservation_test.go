package rules_test

import (
	"strings"
	"testing"
)

const gated = "schedulingGates: [{name: usher.dev/reservation}]"

var reserved = list(recorded, template("", gpus(4)))

func TestTheGate(t *testing.T) {
	const anyOther = "; no room is reserved for it"
	const never = "restartPolicy: Never"
	named := annotations(consumes)
	fits, held := pod(named, gpus(4)), pod(named, gpus(4), gated)
	over := list(`mutation: warning the pod names ProvisioningRequest "r", which holds no capacity any more` + anyOther)
	run(t, map[string]admission{
		"holds a pod that a placeholder fits": {stored: reserved, object: fits, mutated: held},
		"of any pod set": {
			stored: list(strings.Replace(newRequest, "podSets: [", "podSets: [{podTemplateRef: {name: small}, count: 9}, ", 1),
				template("", gpus(4)), strings.Replace(template("", gpus(1)), "name: t", "name: small", 1)),
			object: fits, mutated: held,
		},
		"or whose templates are gone": {stored: list(recorded), object: pod(named, gpus(8)), mutated: pod(named, gpus(8), gated)},
		"that names the class": {
			stored: reserved, object: pod(annotations(oldConsumes, "cluster-autoscaler.kubernetes.io/provisioning-class-name: reserve.usher.dev"), gpus(4)),
			mutated: pod(annotations(oldConsumes, "cluster-autoscaler.kubernetes.io/provisioning-class-name: reserve.usher.dev"), gpus(4), gated),
		},
		"after its other gates": {
			stored: reserved, object: pod(named, gpus(4), "schedulingGates: [{name: own}]"),
			mutated: pod(named, gpus(4), "schedulingGates: [{name: own}, {name: usher.dev/reservation}]"),
		},
		"and is charged behind it": {
			budgets: oneBudget, stored: list(request("uid: u", reserveClass), template("", cpus(2))), object: pod(named, cpus(2)),
			mutated: pod(annotations(consumes), cpus(2), gated), charges: list("commit" + twoCPUs + "; request r"),
		},

		"not a pod that names nothing":       {stored: reserved, object: pod("", gpus(4))},
		"even if its template has the gate":  {stored: reserved, object: pod("", gpus(4), gated)},
		"nor one that names another class":   {stored: reserved, object: pod(annotations(consumes, ofOtherClass), gpus(4))},
		"in either spelling":                 {stored: reserved, object: pod(annotations(consumes, "cluster-autoscaler.kubernetes.io/provisioning-class-name: other"), gpus(4))},
		"nor one of another class's request": {stored: list(request("", otherClass)), object: fits},
		"nor one that has a node":            {stored: reserved, object: pod(named, gpus(4), "nodeName: node")},
		"nor a stored one":                   {stored: reserved, old: pod("", gpus(4)), object: fits},
		"nor an exempt one":                  {exempt: list("team"), stored: reserved, object: fits},

		"a missing request": {object: fits, want: list(`mutation: warning the pod names ProvisioningRequest "r", which does not exist` + anyOther)},
		"an expired one":    {stored: list(request("", reserveClass, condition("BookingExpired"))), object: fits, want: over},
		"one being deleted": {stored: list(request("deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [a]", reserveClass)), object: fits, want: over},
		"a pod that runs to completion waits for a missing request": {
			object: pod(named, gpus(4), never), mutated: pod(named, gpus(4), never, gated),
			want: list(`mutation: warning the pod names ProvisioningRequest "r", which does not exist; it is gated, so create the request`),
		},
		"and for a failed one": {
			stored: list(request("", reserveClass, condition("Failed"))), object: pod(named, gpus(4), never), mutated: pod(named, gpus(4), never, gated),
			want: list(`mutation: warning the pod names ProvisioningRequest "r", which has failed; it is gated, so create the request again`),
		},
		"but a server does not":                   {stored: list(request("", reserveClass, condition("Failed"))), object: fits, want: over},
		"nor a pod whose request was provisioned": {stored: list(request("", reserveClass, condition("BookingExpired"))), object: pod(named, gpus(4), never), want: over},
		"nor one of another class":                {object: pod(annotations(consumes, ofOtherClass), gpus(4), never)},
		"nor a queued one, without Kueue":         {object: pod("", gpus(4), never, queued)},
		"a pod that is too large": {
			stored: reserved, object: pod(named, gpus(5)),
			want: list(`mutation: warning the pod asks for more than any template of ProvisioningRequest "r"` + anyOther),
		},
		"once a policy has added to it alone": {
			policies: list(`{matchConditions: [{name: p, expression: "object.metadata.name == 'p'"}], defaults: [{path: "spec.containers[*].resources.limits.cpu", value: "1"}]}`),
			stored:   reserved, object: fits,
			mutated: strings.Replace(fits, "limits: {", "limits: {cpu: '1', ", 1),
			want:    list(`mutation: warning the pod asks for more than any template of ProvisioningRequest "r"` + anyOther),
		},

		"an unreadable request": {failing: away("ProvisioningRequest"), object: fits, want: list("mutation: undecided defaults for Pod: the API server is away")},
		"an unreadable template": {
			stored: reserved, failing: away("PodTemplate"), object: fits,
			want: list("mutation: undecided defaults for Pod: reading PodTemplate team/t: the API server is away"),
		},
		"unreadable LimitRanges": {
			stored: reserved, failing: away("LimitRange"), object: fits,
			want: list("mutation: undecided defaults for Pod: listing the LimitRanges of namespace team: the API server is away"),
		},
		"a pod that does not fit its kind": {
			object: pod(named, "hostname: [a]"), want: list("mutation: undecided defaults for Pod: the pod template has a value of the wrong type: unrecognized type: string"),
		},
	})
}

func TestNoPolicyKeepsUshersGateOnAPod(t *testing.T) {
	policies, refused := list(refuseAll), list(refusedByAll)
	run(t, map[string]admission{
		"taking it off passes":       {policies: policies, old: pod("", gated), object: pod("")},
		"with reservations off too":  {off: reservations, policies: policies, old: pod("", gated), object: pod("")},
		"not with another change":    {policies: policies, old: pod("", gated), object: pod("", "hostname: h"), want: refused},
		"nor taking off another":     {policies: policies, old: pod("", "schedulingGates: [{name: other}]"), object: pod(""), want: refused},
		"nor taking off both":        {policies: policies, old: pod("", "schedulingGates: [{name: usher.dev/reservation}, {name: other}]"), object: pod(""), want: refused},
		"nor from what is not a pod": {policies: policies, old: object("example.com/v1", "Widget", "w", "", gated), object: object("example.com/v1", "Widget", "w", "", ""), want: refused},
	})
}
