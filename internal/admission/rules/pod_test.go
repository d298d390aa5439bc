package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

const (
	consumes    = "autoscaling.x-k8s.io/consume-provisioning-request: r"
	oldConsumes = "cluster-autoscaler.kubernetes.io/consume-provisioning-request: r"
	// ofOtherClass keeps the scheduling gate out of a test.
	ofOtherClass = "autoscaling.x-k8s.io/provisioning-class-name: other"

	twoCPUs = " write pods team/p; resources cpu=2 pods=1"
	queued  = "schedulingGates: [{name: kueue.x-k8s.io/admission}]"
)

func cpus(count int) string {
	return fmt.Sprintf("containers: [{name: a, image: a, resources: {requests: {cpu: %d}}}]", count)
}

func TestANewPodIsCharged(t *testing.T) {
	plain, committed, asked := pod("", cpus(2)), list("commit"+twoCPUs), list("ask"+twoCPUs)
	run(t, map[string]admission{
		"a plain one":           {budgets: oneBudget, object: plain, charges: committed},
		"one that names a node": {budgets: oneBudget, object: pod("", cpus(2), "nodeName: n1"), charges: committed},
		"a consumer":            {budgets: oneBudget, object: pod(annotations(consumes, ofOtherClass), cpus(2)), charges: list("commit" + twoCPUs + "; request r")},
		"in the older spelling": {budgets: oneBudget, object: pod(annotations(oldConsumes, ofOtherClass), cpus(2)), charges: list("commit" + twoCPUs + "; request r")},
		"with a name that no ledger could store": {
			budgets: oneBudget, object: pod(annotations(consumes+strings.Repeat("r", 300), ofOtherClass), cpus(2)), charges: committed,
		},
		"with claims": {
			budgets: oneBudget, object: pod("", cpus(2), "resourceClaims: [{name: a, resourceClaimName: c}, {name: b, resourceClaimTemplateName: t}]"),
			charges: list("commit" + twoCPUs + "; claims resourceclaims/c resourceclaimtemplates/t"),
		},
		"a full budget refuses it":    {budgets: oneBudget, objection: "full", object: plain, want: list("Deny spec: full (budget hard)"), charges: committed},
		"a dry run only asks":         {budgets: oneBudget, object: plain, dryRun: true, charges: asked},
		"as does what a policy stops": {policies: list(refuseAll), budgets: oneBudget, object: plain, want: list(refusedByAll), charges: asked},

		"not with no ledger":             {object: plain},
		"nor where it is exempt":         {exempt: list("team"), budgets: oneBudget, object: plain},
		"nor behind someone else's gate": {budgets: oneBudget, object: pod("", cpus(2), queued)},

		"a ledger that fails": {
			budgets: oneBudget, ledgerErr: fixture.ErrAway, object: plain, want: list("undecided budgets: the API server is away"), charges: committed,
		},
		"a pod that does not fit its kind": {
			budgets: oneBudget, object: pod("", "hostname: [a]"), unmutated: true,
			want: list("undecided budgets: the object does not fit its kind: unrecognized type: string"),
		},
	})
}

func TestAStoredPodIsChargedWhatAnUpdateAdds(t *testing.T) {
	const update = "commit write pods team/p; after 7; before cpu=2 pods=1; resources "
	stored := func(spec ...string) string { return pod("resourceVersion: '7'", append(spec, cpus(2))...) }
	plain := pod("", cpus(2))
	run(t, map[string]admission{
		"a resize":      {budgets: oneBudget, subresource: "resize", old: stored(), object: pod("", cpus(5)), charges: list(update + "cpu=5 pods=1")},
		"a lifted gate": {budgets: oneBudget, old: stored(queued), object: plain, charges: list(update + "cpu=2 pods=1; was gated")},
		"with Usher's own left, and a request named": {
			budgets: oneBudget, old: stored("schedulingGates: [{name: kueue.x-k8s.io/admission}, {name: usher.dev/reservation}]"),
			object: pod(annotations(consumes), cpus(2), "schedulingGates: [{name: usher.dev/reservation}]"), charges: list(update + "cpu=2 pods=1; request r; was gated"),
		},
		"leaving a request": {budgets: oneBudget, old: pod("resourceVersion: '7', "+annotations(consumes), cpus(2)), object: plain, charges: list(update + "cpu=2 pods=1")},

		"not a label":                {budgets: oneBudget, old: stored(), object: pod("labels: {a: b}", cpus(2))},
		"nor one gate of two":        {budgets: oneBudget, old: stored("schedulingGates: [{name: a}, {name: kueue.x-k8s.io/admission}]"), object: pod("", cpus(2), queued)},
		"nor Usher's own gate":       {budgets: oneBudget, old: stored("schedulingGates: [{name: usher.dev/reservation}]"), object: plain},
		"nor a deletion":             {budgets: oneBudget, old: stored()},
		"nor its status":             {budgets: oneBudget, subresource: "status", old: stored(), object: pod("", cpus(5))},
		"nor an ephemeral container": {budgets: oneBudget, subresource: "ephemeralcontainers", old: stored(), object: pod("", cpus(5))},
	})
}

func TestARetryTakesTheNameOfALostPod(t *testing.T) {
	const controlled = "generateName: web-, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u, controller: true}]"
	newPod := func(metadata string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {" + metadata + "}, spec: {" + cpus(2) + "}}"
	}
	charge := func(verb, name string) []string {
		return list(verb + " write pods team/" + name + "; resources cpu=2 pods=1")
	}
	run(t, map[string]admission{
		"a controller's":   {budgets: oneBudget, lostName: "web-lost1", object: newPod(controlled), mutated: newPod("name: web-lost1, " + controlled), charges: charge("commit", "web-lost1")},
		"if there is one":  {budgets: oneBudget, object: newPod(controlled), charges: charge("commit", "")},
		"not anyone's":     {budgets: oneBudget, lostName: "web-lost1", object: newPod("generateName: web-"), charges: charge("commit", "")},
		"nor a named one":  {budgets: oneBudget, lostName: "web-lost1", object: newPod("name: p, " + controlled), charges: charge("commit", "p")},
		"nor on a dry run": {budgets: oneBudget, lostName: "web-lost1", object: newPod(controlled), dryRun: true, charges: charge("ask", "")},
	})
}
