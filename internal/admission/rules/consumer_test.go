package rules_test

import (
	"fmt"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

const (
	consumes    = "autoscaling.x-k8s.io/consume-provisioning-request: r"
	oldConsumes = "cluster-autoscaler.kubernetes.io/consume-provisioning-request: r"
	// ofOtherClass keeps the scheduling gate out of a test.
	ofOtherClass = "autoscaling.x-k8s.io/provisioning-class-name: other"

	chargedItself = `warning ProvisioningRequest "r" is missing or no longer counts, so this pod is charged itself`
	ownCharge     = " write pods team/p; resources cpu=2 pods=1"
	coveredCharge = " write-covered pods team/p; resources cpu=2 pods=1; covered cpu=2 pods=1; request r; request uid u"
)

var (
	counting = list(request("uid: u", otherClass))
	failed   = list(request("uid: u", otherClass, condition("Failed")))
	untied   = consumer(2)
	tied     = consumer(2, "usher.dev/request-uid: u")
	tiedToNo = consumer(2, "usher.dev/request-uid: none")
)

func cpus(count int) string {
	return fmt.Sprintf("containers: [{name: a, image: a, resources: {requests: {cpu: %d}}}]", count)
}

// consumer is a pod that consumes the request r, with further annotations.
func consumer(cpu int, more ...string) string {
	return pod(annotations(append(list(consumes, ofOtherClass), more...)...), cpus(cpu))
}

func TestANewConsumer(t *testing.T) {
	const badName = "autoscaling.x-k8s.io/consume-provisioning-request: a/b"
	own, covered := list("commit"+ownCharge), list("commit"+coveredCharge)
	run(t, map[string]admission{
		"is tied to its request, and covered": {budgets: oneBudget, stored: counting, object: untied, mutated: tied, charges: covered},
		"whatever it says itself":             {budgets: oneBudget, stored: counting, object: tiedToNo, mutated: tied, charges: covered},
		"in the older spelling too": {
			budgets: oneBudget, stored: counting, object: pod(annotations(oldConsumes), cpus(2)),
			mutated: pod(annotations(oldConsumes, "usher.dev/request-uid: u"), cpus(2)), charges: covered,
		},
		"is charged itself with no request": {budgets: oneBudget, object: untied, mutated: tiedToNo, want: list(chargedItself), charges: own},
		"with one that no longer counts":    {budgets: oneBudget, stored: failed, object: untied, mutated: tiedToNo, want: list(chargedItself), charges: own},
		"with no CRD":                       {budgets: oneBudget, failing: notInstalled, object: untied, mutated: tiedToNo, want: list(chargedItself), charges: own},
		"with another of the same name": {
			budgets: oneBudget, stored: list(request("uid: v", otherClass)), object: tied, unmutated: true, want: list(chargedItself), charges: own,
		},
		"with a name that no request can have": {
			budgets: oneBudget, failing: away("ProvisioningRequest"), object: pod(annotations(badName, ofOtherClass), cpus(2)),
			mutated: pod(annotations(badName, ofOtherClass, "usher.dev/request-uid: none"), cpus(2)),
			want:    list(`warning ProvisioningRequest "a/b" is missing or no longer counts, so this pod is charged itself`), charges: own,
		},
		"with one that fails meanwhile": {
			budgets: oneBudget, stored: counting, meanwhile: failed, object: tied, want: list(chargedItself),
			charges: list("commit"+coveredCharge, "release write-covered", "commit"+ownCharge),
		},
		"is refused by a full budget": {
			budgets: oneBudget, objection: "full", object: tiedToNo, want: list("Deny spec: full (budget hard)", chargedItself), charges: own,
		},
		"or when a covered charge must wait": {
			budgets: oneBudget, objection: "wait", stored: counting, object: tied, want: list("Deny spec: wait (budget hard)"), charges: covered,
		},
		"only asks on a dry run": {budgets: oneBudget, stored: counting, object: tied, dryRun: true, charges: list("ask" + coveredCharge)},
		"or when a policy refuses it": {
			policies: list(refuseAll), budgets: oneBudget, object: tiedToNo, want: list(refusedByAll, chargedItself), charges: list("ask" + ownCharge),
		},
		"cannot count its own DRA claims": {
			budgets: oneBudget, object: pod(annotations(consumes), cpus(2), "resourceClaims: [{name: c}]"), unmutated: true,
			want: list(chargedItself), charges: list("commit" + ownCharge + "; uncountable"),
		},
		"need not when it is covered": {
			budgets: oneBudget, stored: counting, object: pod(annotations(consumes), cpus(2), "resourceClaims: [{name: c}]"), unmutated: true, charges: covered,
		},
		"may get its annotation from a policy": {
			policies: list(`defaults: [{path: "metadata.annotations['autoscaling.x-k8s.io/consume-provisioning-request']", value: r}]`),
			budgets:  oneBudget, stored: counting, object: pod(annotations(ofOtherClass), cpus(2)), mutated: tied, charges: covered,
		},

		"is left alone with no ledger":     {stored: counting, object: untied},
		"is not tied without a budget":     {budgets: noBudget, stored: counting, object: untied, charges: covered},
		"nor warned":                       {budgets: noBudget, object: untied, charges: own},
		"is left alone where it is exempt": {exempt: list("team"), budgets: oneBudget, stored: counting, object: untied},
		"as is a pod that names nothing":   {budgets: oneBudget, stored: counting, object: pod("", cpus(2))},

		"a ledger that fails": {
			budgets: oneBudget, ledgerErr: fixture.ErrAway, object: untied, want: list("mutation: undecided defaults for Pod: the API server is away"),
		},
		"unknown budgets are left to validation": {
			budgets: oneBudget, ledgerErr: fixture.ErrUnknown, stored: counting, object: untied, want: list("undecided budgets: it is not in the input"), charges: covered,
		},
		"a request that mutation cannot read": {
			budgets: oneBudget, failing: away("ProvisioningRequest"), object: untied, want: list("mutation: undecided defaults for Pod: the API server is away"),
		},
		"a request that validation cannot read": {
			budgets: oneBudget, failing: away("ProvisioningRequest"), object: tied, unmutated: true, want: list("undecided budgets: the API server is away"),
		},
		"a pod that does not fit its kind": {
			budgets: oneBudget, object: pod(annotations(consumes), "hostname: [a]"), unmutated: true,
			want: list("undecided budgets: the object does not fit its kind: unrecognized type: string"),
		},
	})
}

func TestAStoredConsumer(t *testing.T) {
	refused := func(action, key, budget string) []string {
		return list(action + " metadata.annotations['" + key + "']: says what the pod is charged to, and cannot be added, changed or removed; create a new pod (budget " + budget + ")")
	}
	const consume = "autoscaling.x-k8s.io/consume-provisioning-request"
	plain := pod("", cpus(2))
	run(t, map[string]admission{
		"may be edited":             {budgets: oneBudget, old: tied, object: consumer(2, "usher.dev/request-uid: u", "a: b")},
		"keeps its tie":             {budgets: oneBudget, old: tied, object: untied, mutated: tied},
		"and gets no other":         {budgets: oneBudget, stored: counting, old: untied, object: tied, mutated: untied},
		"whatever a webhook does":   {budgets: oneBudget, old: tied, object: tiedToNo, unmutated: true, want: refused("Deny", "usher.dev/request-uid", "hard")},
		"cannot leave":              {budgets: list(warningBudget, denyingBudget), old: tied, object: plain, want: refused("Deny", consume, "hard")},
		"nor can another pod join":  {budgets: oneBudget, old: plain, object: untied, want: refused("Deny", consume, "hard")},
		"nor in the older spelling": {budgets: oneBudget, old: plain, object: pod(annotations(oldConsumes), cpus(2)), want: refused("Deny", "cluster-autoscaler.kubernetes.io/consume-provisioning-request", "hard")},
		"a budget may only warn":    {budgets: list(warningBudget), old: tied, object: plain, want: refused("Warn", consume, "easy")},
		"may leave with no budget":  {budgets: noBudget, old: tied, object: plain},
		"or where it is exempt":     {exempt: list("team"), budgets: oneBudget, old: tied, object: plain},
		"may be deleted":            {budgets: oneBudget, old: tied},
		"a ledger that fails":       {budgets: oneBudget, ledgerErr: fixture.ErrAway, old: tied, object: plain, want: list("undecided budgets: the API server is away")},

		"a resize is charged its growth": {
			budgets: oneBudget, subresource: "resize", old: pod("resourceVersion: '7', "+annotations(consumes), cpus(2)),
			object: pod("uid: p, "+annotations(consumes), cpus(5), "resourceClaims: [{name: c}]"),
			want:   list(chargedItself), charges: list("commit write pods team/p; uid p; after 7; resources cpu=3 pods=0"),
		},
		"which a request covers": {
			budgets: oneBudget, stored: counting, subresource: "resize", old: tied, object: consumer(5, "usher.dev/request-uid: u"),
			charges: list("commit write-covered pods team/p; resources cpu=3 pods=0; covered cpu=3 pods=0; request r; request uid u"),
		},
		"and which may be nothing": {
			budgets: oneBudget, subresource: "resize", old: untied, object: consumer(1),
			want: list(chargedItself), charges: list("commit write pods team/p; resources cpu=0 pods=0"),
		},
		"another pod's resize is not":   {budgets: oneBudget, subresource: "resize", old: plain, object: pod("", cpus(5))},
		"nor is another subresource":    {budgets: oneBudget, subresource: "status", old: tied, object: plain},
		"nor is an ephemeral container": {budgets: oneBudget, subresource: "ephemeralcontainers", old: untied, object: consumer(5)},
	})
}
