package rules_test

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/test/fixture"
)

// notInstalled makes reading requests fail as it does in a cluster without their CRD.
var notInstalled = map[string]error{"ProvisioningRequest": &meta.NoKindMatchError{}}

func TestTemplatesAreFrozen(t *testing.T) {
	const (
		charge = " write podtemplates team/t; after 7; templates t=" + digestOf8
		frozen = " template.spec: ProvisioningRequest r was admitted with another pod spec under this name, and still counts; delete it first, or use a new name"
	)
	old, larger := template("resourceVersion: '7'", gpus(4)), template("", gpus(8))
	committed, released := list("commit"+charge), list("commit"+charge, "release write")
	denied := list("Deny" + frozen + " (budget hard)")
	run(t, map[string]admission{
		"with no request":       {budgets: oneBudget, old: old, object: larger, charges: committed},
		"by one that counts":    {budgets: oneBudget, stored: list(recorded), old: old, object: larger, want: denied, charges: released},
		"or has no record":      {budgets: oneBudget, stored: list(newRequest), old: old, object: larger, want: denied, charges: released},
		"or is stored just now": {budgets: oneBudget, meanwhile: list(recorded), old: old, object: larger, want: denied, charges: released},
		"only the first is named": {
			budgets: oneBudget, stored: list(recorded, strings.Replace(recorded, "name: r", "name: s", 1)), old: old, object: larger, want: denied, charges: released,
		},
		"even against a new template": {
			budgets: oneBudget, stored: list(recorded), object: template("", gpus(1)), want: denied,
			charges: list("commit write podtemplates team/t; templates t="+digestOf1, "release write"),
		},
		"but not against the one it was admitted with": {
			budgets: oneBudget, stored: list(recorded), object: template("", gpus(4)), charges: list("commit write podtemplates team/t; templates t=" + digestOf4),
		},
		"not by one that failed": {
			budgets: oneBudget, stored: list(request(annotations(recordOf8), reserveClass, condition("Failed"))), old: old, object: larger, charges: committed,
		},
		"nor by another namespace's": {
			budgets: oneBudget, stored: list(request("namespace: other", reserveClass)), old: old, object: larger, charges: committed,
		},
		"a budget that warns": {
			budgets: list(warningBudget), stored: list(recorded), old: old, object: larger, want: list("Warn" + frozen + " (budget easy)"), charges: committed,
		},
		"a dry run has nothing to release": {
			budgets: oneBudget, stored: list(recorded), old: old, object: larger, dryRun: true, want: denied, charges: list("ask" + charge),
		},
		"a request in flight": {
			budgets: oneBudget, objection: "wait", old: old, object: larger, want: list("Deny template.spec: wait (budget hard)"), charges: released,
		},

		"metadata may change":    {budgets: oneBudget, stored: list(newRequest), old: old, object: template("labels: {a: b}", gpus(4))},
		"it may be deleted":      {budgets: oneBudget, stored: list(recorded), old: old},
		"not without a ledger":   {stored: list(recorded), old: old, object: larger},
		"nor without a budget":   {budgets: noBudget, stored: list(recorded), old: old, object: larger, charges: committed},
		"nor where it is exempt": {exempt: list("team"), budgets: oneBudget, stored: list(recorded), old: old, object: larger},
		"nor without the CRD":    {budgets: oneBudget, failing: notInstalled, old: old, object: larger, charges: committed},

		"metadata may change after an edit of the GPUClass": {
			budgets: oneBudget, stored: append(list(recorded), h100...), old: template(inH100, gpus(4)), object: template(inH100+", "+annotations("a: b"), gpus(4)),
		},
		"nor once it is deleted": {
			budgets: oneBudget, failing: map[string]error{"ProvisioningRequest": apierrors.NewNotFound(schema.GroupResource{}, "")}, old: old, object: larger, charges: committed,
		},

		"requests that cannot be read": {
			budgets: oneBudget, failing: away("ProvisioningRequest"), old: old, object: larger,
			want: list("undecided budgets: the API server is away"), charges: released,
		},
		"a ledger that fails": {
			budgets: oneBudget, ledgerErr: fixture.ErrAway, old: old, object: larger, want: list("undecided budgets: the API server is away"), charges: committed,
		},
		"unknown budgets do not matter without a conflict": {budgets: oneBudget, ledgerErr: fixture.ErrUnknown, old: old, object: larger, charges: committed},
		"and leave a conflict undecided": {
			budgets: oneBudget, ledgerErr: fixture.ErrUnknown, stored: list(recorded), old: old, object: larger,
			want: list("undecided budgets: it is not in the input"), charges: released,
		},
		"a template that does not fit its kind": {
			budgets: oneBudget, object: template("", "hostname: [a]"), want: list("undecided budgets: the object does not fit its kind: unrecognized type: string"),
		},
	})
}
