package rules_test

import (
	"strings"
	"testing"
)

// runRecorded runs cases on east whose Works, old and new, have the records that mutation gives them.
func runRecorded(t *testing.T, cases map[string]admission) {
	t.Helper()
	for name, c := range cases {
		c.stored = east
		if c.old != "" {
			c.old = withRecord(t, c, c.old, "")
		}
		if c.object != "" {
			c.object = withRecord(t, c, c.object, c.old)
		}
		t.Run(name, c.run)
	}
}

func TestAWorksWorkloadsAreCharged(t *testing.T) {
	const write = " write works team/w; resources "
	daemonSet := func(spec string) string {
		return strings.Replace(deployment("", spec), "Deployment", "DaemonSet", 1)
	}
	noMaximum := " spec.manifests[0].kind: has no maximum to charge: a DaemonSet has a pod on each node; use a Deployment (budget "
	onMember := func(kind, more string) string {
		return "status: {inventory: [{namespace: team, " + kind + more + "}]}"
	}
	const theJob, theDeployment = "group: batch, kind: Job, name: j", "group: apps, kind: Deployment, name: d"
	runRecorded(t, map[string]admission{
		"a Job": {
			budgets: oneBudget, objection: "full", object: workOf(carriedJob("", "", gpus(8))),
			want: list("Deny spec.manifests: full (budget hard)"), charges: list("commit" + write + "nvidia.com/gpu=8 pods=1"),
		},
		"no maximum": {
			budgets: oneBudget, object: workOf(daemonSet(gpus(1))), want: list("Deny" + noMaximum + "hard)"), charges: list("ask" + write + "nvidia.com/gpu=1 pods=1"),
		},
		"under a budget that warns": {
			budgets: list(warningBudget), object: workOf(daemonSet(gpus(1))), want: list("Warn" + noMaximum + "easy)"), charges: list("commit" + write + "nvidia.com/gpu=1 pods=1"),
		},
		"of nothing that is limited":    {budgets: list(warningBudget), object: workOf(daemonSet(good)), charges: list("commit" + write + "pods=1")},
		"an old one that grows no more": {budgets: oneBudget, old: workOf(daemonSet(gpus(2))), object: workOf(daemonSet(gpus(1)))},
		"a rolling update says how to do without its extra pod": {
			budgets: oneBudget, objection: "full", old: work("", list(deployment("", gpus(8))), onMember(theDeployment, "")), object: workOf(deployment("", gpus(8)+", hostname: a")),
			want: list("Deny spec.manifests: full; the update of spec.manifests[0] adds pods before it removes any, " +
				"unless you set spec.strategy.rollingUpdate.maxSurge to 0 (budget hard)"),
			charges: list("commit write works team/w; before nvidia.com/gpu=8 pods=1; resources nvidia.com/gpu=16 pods=2"),
		},
		"a finished Job is not charged again": {
			budgets: oneBudget, old: work("", list(carriedJob("", "", gpus(1))), onMember(theJob, ", ending: {health: Failed}")), object: workOf(carriedJob("", "", gpus(8))),
			want: list("warning spec.manifests[0]: this Job has finished, and is neither changed nor run again; give it a new name"),
		},
		"a time to live that never comes": {
			object: strings.Replace(workOf(deployment("", good)), "cluster: east", "cluster: east, ttlSecondsAfterFinished: 1", 1),
			want:   list("warning spec.ttlSecondsAfterFinished: the Work never finishes, since it has nothing that ends, or a workload that runs until changed"),
		},
	})
}

func TestOnlyAnAdministratorLetsGoOfWhatIsCharged(t *testing.T) {
	job, larger := carriedJob("", "", gpus(4)), carriedJob("", "", gpus(8))
	orphan := func(manifests ...string) string {
		return strings.Replace(workOf(manifests...), "cluster: east", "cluster: east, deletionPolicy: Orphan", 1)
	}
	const onlyAdministrator = ": under a Deny budget only an administrator may "
	refused := list("Deny spec.deletionPolicy" + onlyAdministrator + "orphan what it charges; use Delete (budget hard)")
	finalized := work("finalizers: [usher.dev/work-objects]", list(job))
	withoutFinalizer := withRecord(t, admission{}, workOf(job), "")
	runRecorded(t, map[string]admission{
		"a tenant's create": {budgets: oneBudget, access: tenant, object: orphan(job), want: refused, charges: list("ask write works team/w; resources nvidia.com/gpu=4 pods=1")},
		"or edit":           {budgets: oneBudget, access: tenant, old: workOf(job), object: orphan(job), want: refused},
		"or growth": {
			budgets: oneBudget, access: tenant, old: orphan(job), object: orphan(larger), want: refused,
			charges: list("ask write works team/w; before nvidia.com/gpu=4 pods=1; resources nvidia.com/gpu=8 pods=1"),
		},
		"or deletion": {
			budgets: oneBudget, access: tenant, old: orphan(job),
			want: list("Deny spec.deletionPolicy" + onlyAdministrator + "orphan what it charges; set Delete first (budget hard)"),
		},
		"or a time to live": {
			budgets: oneBudget, access: tenant, old: orphan(job), object: strings.Replace(orphan(job), "Orphan", "Orphan, ttlSecondsAfterFinished: 0", 1), want: refused,
		},
		"an edit that adds nothing": {budgets: oneBudget, access: tenant, old: orphan(job), object: orphan(job, configMap)},
		"an administrator's":        {budgets: oneBudget, access: administrator, old: workOf(job), object: orphan(job)},
		"what is not charged":       {budgets: oneBudget, access: tenant, old: workOf(configMap), object: orphan(configMap)},
		"a budget that warns":       {budgets: list(warningBudget), access: tenant, old: workOf(job), object: orphan(job)},
		"a plain deletion":          {budgets: oneBudget, access: tenant, old: workOf(job)},
		"the finalizer": {
			budgets: oneBudget, access: tenant, old: finalized, object: withoutFinalizer,
			want: list("Deny metadata.finalizers" + onlyAdministrator + "remove usher.dev/work-objects; delete the Work, and Usher removes it once the member has let go (budget hard)"),
		},
		"by an administrator": {budgets: oneBudget, access: administrator, old: finalized, object: withoutFinalizer},
		"with no budget":      {budgets: noBudget, access: tenant, old: finalized, object: withoutFinalizer},
	})
}
