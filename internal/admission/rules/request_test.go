package rules_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/test/fixture"
)

var (
	fourGPUs   = list(template("", gpus(4)))
	newRequest = request("", reserveClass)
	// recorded is newRequest as it is stored.
	recorded = request(annotations(recordOf8), reserveClass)
	// showDemand refuses every request, and says what it saw.
	showDemand = fixture.PolicyOn("provisioningrequests", "CREATE, UPDATE, DELETE", `existingViolations: Deny, validations: [{name: r, expression: "demand.resources.size() == 0",
		messageExpression: "string(demand.resources['nvidia.com/gpu'].asInteger()) + ' GPUs'"}]`)
)

func TestRequestTemplates(t *testing.T) {
	const (
		missing = `Deny spec.podSets[0].podTemplateRef.name: PodTemplate "t" does not exist in namespace team; apply it before the request`
		notYet  = `warning spec.podSets[0].podTemplateRef.name: PodTemplate "t" does not exist yet; a real apply needs it first`
	)
	run(t, map[string]admission{
		"present":              {stored: fourGPUs, object: newRequest, mutated: recorded},
		"missing":              {object: newRequest, want: list(missing)},
		"in another namespace": {stored: list(template("namespace: other", gpus(4))), object: newRequest, want: list(missing)},
		"each pod set that lacks one is named": {
			stored: fourGPUs,
			object: strings.Replace(newRequest, "count: 2}", "count: 2}, {podTemplateRef: {name: u}, count: 1}, {podTemplateRef: {name: ''}, count: 1}", 1),
			want: list(
				`Deny spec.podSets[1].podTemplateRef.name: PodTemplate "u" does not exist in namespace team; apply it before the request`,
				`Deny spec.podSets[2].podTemplateRef.name: PodTemplate "" does not exist in namespace team; apply it before the request`),
		},
		"a rule on the demand adds nothing to the refusal": {policies: list(showDemand), budgets: oneBudget, object: newRequest, want: list(missing)},
		"a dry run warns, and lists what it could not check": {
			policies: list(showDemand), budgets: oneBudget, object: newRequest, dryRun: true,
			want: list(notYet, "warning not checked without the PodTemplates: the built-in rules on templates; policy a, rule r; budgets"),
		},
		"a dry run that is refused anyway lists nothing": {policies: list(refuseAll), object: newRequest, dryRun: true, want: list(refusedByAll, notYet)},
		"a dry run does not refuse for a default that needed the demand": {
			policies: list(`{defaults: [{path: metadata.labels.sets, expression: "string(demand.podSets.size())"}],
				validations: [{name: r, expression: "has(object.metadata.labels)"}]}`),
			object: newRequest, dryRun: true,
			want: list(notYet, "warning not checked without the PodTemplates: the built-in rules on templates; policy a, rule r; budgets"),
		},
		"unreadable in mutation": {
			failing: away("PodTemplate"), object: newRequest,
			want: list("mutation: undecided defaults for ProvisioningRequest: reading PodTemplate team/t: the API server is away"),
		},
		"unreadable in validation": {
			failing: away("PodTemplate"), policies: list(showDemand), object: recorded, unmutated: true,
			want: list(
				"Deny could not be evaluated: reading PodTemplate team/t: the API server is away (policy a, rule r)",
				"undecided built-in rules for ProvisioningRequest: reading PodTemplate team/t: the API server is away",
				"undecided budgets: reading PodTemplate team/t: the API server is away"),
		},
		"LimitRanges that are unknown": {
			stored: fourGPUs, failing: unknown("LimitRange"), object: newRequest,
			want: list("mutation: undecided defaults for ProvisioningRequest: listing the LimitRanges of namespace team: it is not in the input"),
		},
		"an update needs none": {
			old: recorded, object: request(annotations(recordOf8), reserveClass+", parameters: {BookingSeconds: '60'}"),
		},
		"nor does a deletion": {budgets: oneBudget, old: recorded},
		"a request that does not fit its kind": {
			object: request("", "provisioningClassName: [a]"),
			want: list(
				"warning not checked without the PodTemplates: budgets",
				"undecided built-in rules for ProvisioningRequest: the object does not fit its kind: unrecognized type: string"),
		},
	})
}

func TestRequestClassRules(t *testing.T) {
	const noTime = `"0" leaves no time; use 1 second or more`
	const misspelt = "spec.parameters.ValidUntilSecond: is not a parameter of class reserve.usher.dev; did you mean ValidUntilSeconds?"
	with := func(spec string) string { return request(annotations(recordOf8), spec) }
	run(t, map[string]admission{
		"bad and unknown parameters": {
			stored: fourGPUs, object: with(reserveClass + ", parameters: {BookingSeconds: '0', ValidUntilSecond: '5'}"),
			want: list("Deny spec.parameters.BookingSeconds: "+noTime, "Deny "+misspelt),
		},
		"a stored unknown parameter": {
			old:    with(reserveClass + ", parameters: {ValidUntilSecond: '5'}"),
			object: request(annotations(recordOf8, "a: b"), reserveClass+", parameters: {ValidUntilSecond: '5'}"),
		},
		"another provisioner's only warns": {
			stored: fourGPUs, object: with("provisioningClassName: queued-provisioning.gke.io, parameters: {ValidUntilSecond: '5'}"),
			want: list(`warning unknown parameter "ValidUntilSecond"; did you mean ValidUntilSeconds?`),
		},
		"an unknown class": {
			stored: fourGPUs, object: with("provisioningClassName: reserve.usher.io"),
			want: list(`warning unknown class "reserve.usher.io"; the nearest known is reserve.usher.dev`),
		},
		"the operator's caps": {
			caps: reserve.Caps{MaxPods: 1}, stored: fourGPUs, object: recorded,
			want: list("Deny spec.podSets: asks for 2 pods; one request of class reserve.usher.dev may ask for 1, so lower the counts"),
		},
		"they hold in an exempt namespace": {
			exempt: list("team"), caps: reserve.Caps{MaxPods: 1}, stored: fourGPUs, object: recorded,
			want: list("Deny spec.podSets: asks for 2 pods; one request of class reserve.usher.dev may ask for 1, so lower the counts"),
		},
		"an old violation warns, and a new one denies": {
			caps: reserve.Caps{MaxPods: 1}, old: recorded, object: with(reserveClass + ", parameters: {BookingSeconds: '0'}"),
			want: list(
				"Deny spec.parameters.BookingSeconds: "+noTime,
				"warning spec.podSets: already broken before this update: asks for 2 pods; one request of class reserve.usher.dev may ask for 1, so lower the counts"),
		},
		"an unchanged spec is not judged": {
			caps: reserve.Caps{MaxPods: 1}, old: recorded, object: request(annotations(recordOf8, "a: b"), reserveClass),
		},
		"nor is a status": {
			caps: reserve.Caps{MaxPods: 1}, budgets: oneBudget, subresource: "status", old: recorded, object: request("", reserveClass, condition("Failed")),
		},
	})
}

func TestRequestDemandInPolicies(t *testing.T) {
	eight, edited := list("Deny 8 GPUs (policy a, rule r)"), request(annotations(recordOf8, "a: b"), reserveClass)
	run(t, map[string]admission{
		"a new request's is its templates'": {policies: list(showDemand), stored: fourGPUs, object: newRequest, mutated: recorded, want: eight},
		"a stored one's is its record":      {policies: list(showDemand), stored: list(template("", gpus(1))), old: recorded, object: edited, want: eight},
		"even without its templates":        {policies: list(showDemand), old: recorded, object: edited, want: eight},
		"and when it is deleted":            {policies: list(showDemand), old: recorded, want: eight},
		"with no record it is its templates'": {
			policies: list(showDemand), stored: fourGPUs, old: newRequest, object: request(annotations("a: b"), reserveClass), want: eight,
		},
		"with neither it has none": {
			policies: list(showDemand), old: newRequest, object: request(annotations("a: b"), reserveClass),
			want: list(`Deny could not be evaluated: PodTemplate "t" no longer exists (policy a, rule r)`),
		},
	})
}

func TestAnAuditTakesARequestsDemandFromItsRecord(t *testing.T) {
	reviewer := newReviewer(t, options{policies: list(showDemand), caps: reserve.Caps{MaxPods: 1}}, fixture.NewView(t), nil)
	verdict := reviewer.Audit(t.Context(), fixture.Request(t, recorded, ""), reviewer.Policies())
	if diff := cmp.Diff(list("Deny 8 GPUs (policy a, rule r)"), fixture.Lines(verdict)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRequestDefaults(t *testing.T) {
	leftOut := func(path string) string {
		return "mutation: warning " + path + ": a policy's mutation was left out, because this update cannot make that change"
	}
	const (
		booking   = reserveClass + ", parameters: {BookingSeconds: '60'}"
		defaulted = `usher.dev/defaulted: '["metadata.annotations.note","metadata.labels.tier","spec.parameters.BookingSeconds"]'`
	)
	defaults := list(`defaults: [{path: spec.parameters.BookingSeconds, value: "60"}, {path: metadata.labels.tier, value: low}, {path: metadata.annotations.note, value: hi}]`)
	stored := request("labels: {tier: low}, "+annotations(recordOf8, defaulted, "note: hi"), booking)
	run(t, map[string]admission{
		"what is added is recorded": {policies: defaults, stored: fourGPUs, object: newRequest, mutated: stored},
		"what the user wrote is not": {
			policies: defaults, stored: fourGPUs, object: request("labels: {tier: high}, "+annotations("note: mine"), reserveClass),
			mutated: request("labels: {tier: high}, "+annotations(recordOf8, "note: mine", `usher.dev/defaulted: '["spec.parameters.BookingSeconds"]'`), booking),
		},
		"a replace gets everything back, with the policy gone": {old: stored, object: newRequest, mutated: stored},
		"an edit may remove a label, but not a parameter": {
			old: stored, object: request(annotations(recordOf8, defaulted), reserveClass), mutated: request(annotations(recordOf8, defaulted), booking),
		},
		"an edit cannot change the record": {
			old: stored, object: request("labels: {tier: low}, "+annotations(recordOf8, "usher.dev/defaulted: '[]'", "note: hi"), booking), mutated: stored,
		},
		"the user's own parameter does not come back": {old: request(annotations(recordOf8), booking), object: recorded},
		"a later policy adds nothing to a stored request": {
			policies: defaults, old: recorded, object: request(annotations(recordOf8, "a: b"), reserveClass),
			want: list(leftOut("metadata.annotations.note"), leftOut("metadata.labels.tier"), leftOut("spec.parameters.BookingSeconds")),
		},
		"the demand is recorded after the policies": {
			policies: list(fixture.JSONPatch("JSONPatch{op: 'replace', path: '/spec/podSets/0/count', value: 2}")), stored: fourGPUs,
			object: strings.Replace(newRequest, "count: 2", "count: 9", 1), mutated: recorded,
		},
	})
}

func TestRequestRecord(t *testing.T) {
	const (
		forgery = `usher.dev/demand: '{"resources":{"pods":"1"}}'`
	)
	forged := request(annotations(forgery), reserveClass)
	fixed := list("Deny metadata.annotations['usher.dev/demand']: is Usher's record of the demand at admission, and cannot be changed; leave it out")
	stale := list("Deny metadata.annotations['usher.dev/demand']: does not match the request's templates, which changed while it was being admitted; try again")
	run(t, map[string]admission{
		"a forged one is replaced":                                      {stored: fourGPUs, object: forged, mutated: recorded},
		"or refused, with no ledger":                                    {stored: fourGPUs, object: forged, unmutated: true, want: stale},
		"as is a new request without one":                               {stored: fourGPUs, object: newRequest, unmutated: true, want: stale},
		"an update that omits it keeps it":                              {budgets: oneBudget, old: recorded, object: newRequest, mutated: recorded},
		"an update cannot remove it":                                    {stored: fourGPUs, old: recorded, object: newRequest, unmutated: true, want: fixed},
		"nor change it":                                                 {stored: fourGPUs, old: recorded, object: forged, want: fixed},
		"even to what is true today":                                    {stored: fourGPUs, old: forged, object: recorded, want: fixed},
		"an older request may get a true one, and is not charged again": {stored: fourGPUs, budgets: oneBudget, old: newRequest, object: recorded},
		"but no false one":                                              {stored: fourGPUs, old: newRequest, object: forged, want: fixed},
		"nor one without a template":                                    {old: newRequest, object: recorded, want: fixed},
	})
}

func TestRequestCharge(t *testing.T) {
	const (
		charge  = " write provisioningrequests team/r; resources nvidia.com/gpu=8 pods=2; templates t=" + digestOf4
		changed = " spec.podSets: a template changed while the request was being admitted; try again"
	)
	committed, asked, released := list("commit"+charge), list("ask"+charge), list("commit"+charge, "release write")
	larger := list(template("", gpus(8)))
	run(t, map[string]admission{
		"admitted": {stored: fourGPUs, budgets: oneBudget, object: recorded, charges: committed},
		"with its UID": {
			stored: fourGPUs, budgets: oneBudget, object: request("uid: u, "+annotations(recordOf8), reserveClass),
			charges: list(strings.Replace("commit"+charge, "team/r", "team/r; uid u", 1)),
		},
		"in an exempt namespace too": {exempt: list("team"), stored: fourGPUs, budgets: oneBudget, object: recorded, charges: committed},
		"a dry run only asks":        {stored: fourGPUs, budgets: oneBudget, object: recorded, dryRun: true, charges: asked},
		"so does what a policy refuses, and the budget has the last word": {
			policies: list(refuseAll), stored: fourGPUs, budgets: oneBudget, objection: "full", object: recorded,
			want: list(refusedByAll, "Deny spec.podSets: full (budget hard)"), charges: asked,
		},
		"and what is undecided": {
			policies: list(`validations: [{name: r, expression: "authorizer.path('/').check('get').allowed()"}]`),
			stored:   fourGPUs, budgets: oneBudget, object: recorded, want: list("undecided policy a, rule r: rights are not known"), charges: asked,
		},
		"and a stale record": {
			stored: fourGPUs, budgets: oneBudget, object: newRequest, unmutated: true, charges: asked,
			want: list("Deny metadata.annotations['usher.dev/demand']: does not match the request's templates, which changed while it was being admitted; try again"),
		},
		"each budget objects with its own action": {
			stored: fourGPUs, budgets: list(denyingBudget, warningBudget), objection: "full", object: recorded,
			want: list("Warn spec.podSets: full (budget easy)", "Deny spec.podSets: full (budget hard)"), charges: committed,
		},
		"a ledger that fails": {
			stored: fourGPUs, budgets: oneBudget, ledgerErr: fixture.ErrAway, object: recorded,
			want: list("undecided budgets: the API server is away"), charges: committed,
		},
		"a template that changes meanwhile releases the charge": {
			stored: fourGPUs, meanwhile: larger, budgets: list(warningBudget, denyingBudget), object: recorded,
			want: list("Deny" + changed + " (budget hard)"), charges: released,
		},
		"so does one that goes": {
			stored: fourGPUs, meanwhile: []string{}, budgets: oneBudget, object: recorded, want: list("Deny" + changed + " (budget hard)"), charges: released,
		},
		"a budget that only warns keeps the charge": {
			stored: fourGPUs, meanwhile: larger, budgets: list(warningBudget), object: recorded,
			want: list("Warn" + changed + " (budget easy)"), charges: committed,
		},
		"with no budget the change does not matter": {stored: fourGPUs, meanwhile: larger, budgets: noBudget, object: recorded, charges: committed},
	})
}

func TestARequestIsReleasedIfItsTemplatesCannotBeReadAgain(t *testing.T) {
	cluster := fixture.NewView(t, fourGPUs...)
	_, ledger := admission{budgets: oneBudget}.start(t)
	ledger.AfterCommit = func() { cluster.Errors = away("PodTemplate") }
	verdict := newReviewer(t, options{}, cluster, ledger).Validate(t.Context(), fixture.Request(t, recorded, ""))
	want := list("undecided budgets: reading PodTemplate team/t: the API server is away", "release write")
	if diff := cmp.Diff(want, append(fixture.Lines(verdict), ledger.Calls[1:]...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
