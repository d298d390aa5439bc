package budget

import (
	"slices"
	"testing"
)

func podSets(count int64, n int, more ...string) []PodSet {
	return []PodSet{{Charge: podOf("p", n, more...).Charge, Count: count, Field: "spec.template"}}
}

func TestWhatABudgetSaysOfAWorkload(t *testing.T) {
	const (
		twelve   = "needs 12 nvidia.com/gpu, more than the whole of budget a (8)"
		tooLarge = "each pod needs 9 nvidia.com/gpu, more than the whole of budget a (8), so none can start"
		partly   = "warning: " + twelve + "; only the pods that fit will start"
	)
	deployment := func(pods, before []PodSet) Workload {
		return Workload{Pods: pods, Before: before, LongRunning: true, MustFit: true}
	}
	scaled, rolling := deployment(podSets(3, 4), podSets(2, 4)), deployment(podSets(2, 4), podSets(2, 4))
	scaled.Scaled, rolling.Surges = true, true

	for name, test := range map[string]struct {
		stored   []Holder
		workload Workload
		want     string
	}{
		"one that fits":               {nil, deployment(podSets(2, 4), nil), ""},
		"a pod above the limit":       {nil, Workload{Pods: podSets(1, 9)}, tooLarge},
		"that was so before":          {nil, Workload{Pods: podSets(1, 9), Before: podSets(2, 9)}, "warning: " + tooLarge},
		"of which there are none":     {nil, deployment(podSets(0, 9), podSets(1, 9)), ""},
		"a Deployment above it":       {nil, deployment(podSets(3, 4), nil), twelve + "; lower its replicas or its requests"},
		"by an edit":                  {nil, deployment(podSets(3, 4), podSets(2, 4)), twelve + "; lower its replicas or its requests"},
		"an edit that adds nothing":   {nil, deployment(podSets(3, 4), podSets(4, 4)), partly},
		"a scale":                     {nil, scaled, partly},
		"a Job runs in waves":         {nil, Workload{Pods: podSets(3, 4)}, "warning: " + twelve + "; its pods will run in waves"},
		"beside what runs":            {[]Holder{podOf("old", 3)}, Workload{Pods: podSets(3, 4)}, "warning: " + twelve + "; its pods will run in waves, and 5 are free now; in this namespace Pod old holds 3"},
		"its request has the room":    {[]Holder{requestOf("job", 8)}, Workload{Pods: podSets(2, 4, consumesJob)}, ""},
		"a shared claim counts once":  {[]Holder{claimOf("shared", 8)}, deployment(podSets(3, 0, ofShared), nil), ""},
		"a template counts for each":  {[]Holder{claimTemplateOf(4)}, deployment(podSets(3, 0, ofTemplate), nil), twelve + "; lower its replicas or its requests"},
		"an unchanged one has room":   {[]Holder{podOf("own", 8)}, deployment(podSets(2, 4), podSets(2, 4)), ""},
		"a rollout with room to grow": {[]Holder{podOf("own", 4)}, rolling, ""},
		"one with none": {
			[]Holder{podOf("own", 8)}, rolling, "warning: the rolling update cannot start: a new pod needs 4 nvidia.com/gpu before an old one goes, " +
				"and budget a has 0 of 8 free; set spec.strategy.rollingUpdate.maxUnavailable to 1",
		},
		"one that must wait": {
			[]Holder{podOf("old", 3)}, deployment(podSets(2, 4), nil),
			"warning: some pods will wait for room: it would take a to 11 of 8 nvidia.com/gpu; 5 are free, with 3 used and 8 asked for; in this namespace Pod old holds 3",
		},
		"a gang above the limit": {
			nil, Workload{Pods: podSets(3, 4), Gangs: 1}, "the gang " + twelve + ", and cannot start in part; lower its count or its requests",
		},
		"groups that each fit": {nil, Workload{Pods: podSets(3, 4), Gangs: 3, LongRunning: true}, partly},
		"groups that do not": {
			nil, Workload{Pods: podSets(6, 4), Gangs: 2},
			"each of its 2 gangs needs an equal part of 24 nvidia.com/gpu, more than the whole of budget a (8), and cannot start in part; lower its count or its requests",
		},
		"a gang that must wait": {
			[]Holder{podOf("old", 3)}, Workload{Pods: podSets(2, 4), Gangs: 1},
			"warning: the gang will wait for room: it would take a to 11 of 8 nvidia.com/gpu; 5 are free, with 3 used and 8 asked for; in this namespace Pod old holds 3",
		},
		"every device": {
			[]Holder{holderFrom(ClaimKind, "shared", devices("allocationMode: All"))}, Workload{Pods: podSets(1, 0, ofShared)},
			"claims every device of a class with allocationMode All, and nvidia.com/gpu has a limit; give the claim a count",
		},
	} {
		u := listedUsage(slices.Concat(catalog(), test.stored)...)
		j, _ := u.judgeFor(budgetOf("a", 8))
		test.workload.Reference, test.workload.Namespace = Reference{"Deployment", "w"}, "a"
		if got := messagesOf(u.forecast(j, &test.workload).objections()); got != test.want {
			t.Errorf("%s: got\n %s\nwant\n %s", name, got, test.want)
		}
	}
}
