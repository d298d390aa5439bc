package budget

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestQueue(t *testing.T) {
	const (
		short  = "would take a to 11 of 8 nvidia.com/gpu; 5 are free, with 3 used and 8 asked for"
		holder = "; in this namespace Pod old holds 3"
		behind = "is behind Job w0, which is older and also waits for nvidia.com/gpu in budget a"
	)
	gangOf := func(namespace string, gpus int) *Workload {
		return &Workload{Namespace: namespace, Pods: podSets(2, gpus/2)}
	}
	old := []Holder{podOf("old", 3)}

	for name, test := range map[string]struct {
		budget  *v1alpha1.Budget
		stored  []Holder
		waiting []*Workload
		want    []string
	}{
		"all that fit go": {budgetOf("a", 8), nil, []*Workload{gangOf("a", 4), gangOf("a", 4)}, []string{"", ""}},
		"room is given once": {
			budgetOf("a", 8), nil, []*Workload{gangOf("a", 6), gangOf("a", 4)},
			[]string{"", "would take a to 10 of 8 nvidia.com/gpu; 2 are free, with 6 used and 4 asked for"},
		},
		"a small one does not pass a large one":  {budgetOf("a", 8), old, []*Workload{gangOf("a", 8), gangOf("a", 2)}, []string{short + holder, behind}},
		"but one that needs none of it does":     {budgetOf("a", 8), old, []*Workload{gangOf("a", 8), gangOf("a", 0)}, []string{short + holder, ""}},
		"and one under another budget":           {ofTeam("a", 8), old, []*Workload{gangOf("a", 8), gangOf("b", 2)}, []string{short + holder, ""}},
		"a budget that only warns holds up none": {onlyWarning(budgetOf("a", 8)), old, []*Workload{gangOf("a", 8)}, []string{""}},
		"nor does one that could never fit": {
			budgetOf("a", 8), nil, []*Workload{gangOf("a", 10), gangOf("a", 2)}, []string{"needs 10 nvidia.com/gpu, more than the whole of budget a (8)", ""},
		},
		"another namespace's names are not told": {
			budgetOf("a", 8), old, []*Workload{gangOf("b", 8), gangOf("a", 2)},
			[]string{short, "is behind a gang in another namespace, which is older and also waits for nvidia.com/gpu in budget a"},
		},
	} {
		for i, w := range test.waiting {
			w.Reference = Reference{"Job", fmt.Sprint("w", i)}
		}
		var got []string
		for _, wait := range listedUsage(slices.Concat(catalog(), test.stored)...).Queue([]*v1alpha1.Budget{test.budget}, test.waiting) {
			got = append(got, wait.Message)
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
