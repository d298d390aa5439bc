package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}"

// east takes the Works of the namespace team.
var east = list(member("matchLabels: {tier: gold}"))

func work(metadata string, manifests []string, rest ...string) string {
	return usher("Work", "w", metadata, "cluster: east, manifests: ["+strings.Join(manifests, ", ")+"]", rest...)
}

func workOf(manifests ...string) string { return work("", manifests) }

func TestWorkPlacement(t *testing.T) {
	const notAllowed = `MemberCluster "east" does not allow the namespace "team"; ask an administrator to add it to the cluster's namespaceSelector`
	w, closed := workOf(configMap), list(member("matchLabels: {tier: platinum}"))
	const selector, placed = "Deny spec.placement.clusterSelector: ", "status: {cluster: east}"
	selecting := func(selector string, rest ...string) string {
		return usher("Work", "w", "", "placement: {clusterSelector: "+selector+"}", rest...)
	}
	unknownNamespace := list("undecided built-in rules for Work: it is not in the input")
	run(t, map[string]admission{
		"allowed":                       {stored: east, object: w},
		"no such cluster":               {object: w, want: list(`Deny spec.cluster: MemberCluster "east" does not exist; name one from kubectl get memberclusters`)},
		"not for this namespace":        {stored: closed, object: w, want: list("Deny spec.cluster: " + notAllowed)},
		"not any more":                  {stored: closed, old: workOf(), object: w, want: list("warning spec.cluster: already broken before this update: " + notAllowed)},
		"a stale cache never refuses":   {stored: east, cached: closed, object: w},
		"but may admit":                 {stored: closed, cached: east, object: w},
		"a name needs no Namespace":     {stored: list(member("matchLabels: {kubernetes.io/metadata.name: team}")), failing: unknown("Namespace"), object: w},
		"a label does":                  {stored: east, failing: unknown("Namespace"), object: w, want: unknownNamespace},
		"also in an expression":         {stored: list(member("matchExpressions: [{key: tier, operator: Exists}]")), failing: unknown("Namespace"), object: w, want: unknownNamespace},
		"clusters that cannot be read":  {failing: away("MemberCluster"), object: w, want: list("undecided built-in rules for Work: listing MemberClusters: the API server is away")},
		"an unchanged spec is not read": {failing: away("MemberCluster"), old: w, object: work("labels: {a: b}", list(configMap))},
		"a selector":                    {stored: east, object: selecting("{}")},
		"that selects none":             {stored: east, object: selecting("{matchLabels: {a: b}}"), want: list(selector + "selects no MemberCluster; see kubectl get memberclusters --show-labels")},
		"or none for the namespace": {
			stored: closed, object: selecting("{}"),
			want: list(selector + `no MemberCluster that it selects allows the namespace "team"; ask an administrator to add it to a namespaceSelector`),
		},
		"no longer matters once it is placed": {stored: east, old: selecting("{}", placed), object: selecting("{matchLabels: {a: b}}", placed)},
		"the Work's own rules, its manifests, its cluster, and then its policies": {
			policies: list(refuseAll), object: workOf(configMap, configMap, workOf()),
			want: list(
				`Deny spec.manifests[1]: ConfigMap "c" is also spec.manifests[0]; remove one`,
				"Deny spec.manifests[2].kind: a Work cannot carry a Work; put its manifests in one of their own",
				`Deny spec.cluster: MemberCluster "east" does not exist; name one from kubectl get memberclusters`,
				"Deny spec.manifests[0]: m (policy a, rule r)", "Deny spec.manifests[1]: m (policy a, rule r)", refusedByAll),
		},
		"a Work that does not fit its kind": {
			object: usher("Work", "w", "", "cluster: [a]"), want: list("undecided built-in rules for Work: the object does not fit its kind: unrecognized type: string"),
		},
	})
}

func TestWorkRecordAndCharge(t *testing.T) {
	const (
		proxyShare = `"Proxy/team/p":{"resources":{"usher.dev/proxies":"1"}}`
		onMember   = "status: {inventory: [{group: usher.dev, version: v1alpha1, kind: Proxy, namespace: team, name: p}]}"
		charge     = " write works team/w; resources usher.dev/proxies=1"
	)
	record := func(json string) string { return annotations("usher.dev/demand: '{" + json + "}'") }
	requestRecord := func(gpus int, more string) string {
		return record(fmt.Sprintf(`"listed":{"ProvisioningRequest/team/r":{"resources":{"nvidia.com/gpu":"%d","pods":"2"}%s}}`, gpus, more))
	}
	listed, leaving := record(`"listed":{`+proxyShare+`}`), record(`"leaving":{`+proxyShare+`}`)
	oneProxy, job := list(proxy("provider: far")), request("", otherClass)
	mismatch := list("Deny metadata.annotations['usher.dev/demand']: is Usher's record of what the manifests demand, and does not match them; " +
		"leave it out, and check that no other webhook changes the manifests after Usher")
	run(t, map[string]admission{
		"nothing that counts": {budgets: oneBudget, stored: east, object: workOf(configMap, proxy(external))},
		"a proxy":             {budgets: oneBudget, stored: east, object: work("", oneProxy), mutated: work(listed, oneProxy), charges: list("commit" + charge)},
		"with no ledger":      {stored: east, object: work("", oneProxy), mutated: work(listed, oneProxy)},
		"where it is exempt":  {exempt: list("team"), budgets: oneBudget, stored: east, object: work(listed, oneProxy), charges: list("commit" + charge)},
		"on a dry run":        {budgets: oneBudget, stored: east, object: work(listed, oneProxy), dryRun: true, charges: list("ask" + charge)},
		"a full budget": {
			budgets: oneBudget, objection: "full", stored: east, object: work(listed, oneProxy),
			want: list("Deny spec.manifests: full (budget hard)"), charges: list("commit" + charge),
		},
		"a ledger that fails": {
			budgets: oneBudget, ledgerErr: fixture.ErrAway, stored: east, object: work(listed, oneProxy),
			want: list("undecided budgets: the API server is away"), charges: list("commit" + charge),
		},
		"what a policy adds is recorded": {
			policies: list(`{matchConditions: [{name: c, expression: "object.kind == 'Work'"}], defaults: [{path: spec.manifests, value: [` + oneProxy[0] + `]}]}`),
			stored:   east, object: usher("Work", "w", "", "cluster: east"), mutated: work(listed, oneProxy),
		},
		"an update is charged its growth": {
			budgets: oneBudget, stored: east, old: work("resourceVersion: '7', "+requestRecord(2, ""), list(job, template("", gpus(1)))),
			object: workOf(job, template("", gpus(4))), mutated: work(requestRecord(8, ""), list(job, template("", gpus(4)))),
			charges: list("commit write works team/w; after 7; before nvidia.com/gpu=2 pods=2; resources nvidia.com/gpu=8 pods=2"),
		},
		"new DRA claims cannot be counted": {
			budgets: oneBudget, stored: east, object: work(requestRecord(8, `,"claims":true`), list(job, template("", gpus(4), "resourceClaims: [{name: c, resourceClaimTemplateName: c}]"))),
			charges: list("commit write works team/w; resources nvidia.com/gpu=8 pods=2; uncountable spec.manifests[0]"),
		},
		"what the member still has keeps its share": {
			budgets: oneBudget, stored: east, old: work(listed, oneProxy, onMember), object: workOf(configMap), mutated: work(leaving, list(configMap)),
		},
		"what it never got does not": {
			budgets: oneBudget, stored: east, old: work(listed, oneProxy), object: work(listed, list(configMap)), mutated: work(annotations(), list(configMap)),
		},
		"the same manifests keep their record": {
			budgets: oneBudget, stored: east, old: work(leaving, oneProxy), object: work("labels: {a: b}", oneProxy), mutated: work("labels: {a: b}, "+leaving, oneProxy),
		},
		"a forged record is replaced": {stored: east, object: work(leaving, oneProxy), mutated: work(listed, oneProxy)},
		"or refused":                  {budgets: oneBudget, stored: east, object: work(leaving, oneProxy), unmutated: true, want: mismatch},
		"as is a missing one":         {stored: east, object: work("", oneProxy), unmutated: true, want: mismatch},
		"and one that is not needed":  {stored: east, object: work(annotations("usher.dev/demand: x"), nil), unmutated: true, want: mismatch},
	})
}
