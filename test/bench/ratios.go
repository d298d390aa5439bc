package main

import (
	"fmt"
	"slices"
)

// spread is how many Budgets share the clients, where one is compared with several.
const spread = 4

// ratiosOf divides each row that has a Budget by the row that it is measured against.
func ratiosOf(rows []limited) (ratios []ratio) {
	type key struct {
		object, limit string
		namespaces    int
	}
	speeds := map[key]speed{}
	for _, row := range rows {
		speeds[key{row.Object, row.Limit, row.Namespaces}] = row.speed
	}
	quotaPod, budgetPod, budgetRequest := key{gpuPod, quota, 1}, key{gpuPod, budget, 1}, key{gpuRequest, budget, 1}
	for _, pair := range []struct {
		name   string
		of, to key
	}{
		{"GPU pod: Budget to ResourceQuota", budgetPod, quotaPod},
		{"controller's pod: Budget to ResourceQuota", key{controlledPod, budget, 1}, quotaPod},
		{"request: Budget to ResourceQuota", budgetRequest, key{gpuRequest, quota, 1}},
		// Usher reviews every request, also one under a ResourceQuota. It never sees this pod.
		{"request under a Budget to pod under a ResourceQuota", budgetRequest, quotaPod},
		{"pod without a GPU: Budget to no limit", key{cpuPod, budget, 1}, key{gpuPod, noLimit, 1}},
		{fmt.Sprintf("GPU pod: %d Budgets to one", spread), key{gpuPod, budget, spread}, budgetPod},
	} {
		of, to := speeds[pair.of], speeds[pair.to]
		ratios = append(ratios, ratio{Name: pair.name, P50: of.P50 / to.P50, Rate: of.Rate / to.Rate})
	}
	return ratios
}

// targetsOf compares Usher's rows with those of the engines that it means to match.
func targetsOf(rows []admission) []target {
	row := func(kind string, policies int) admission {
		return rows[slices.IndexFunc(rows, func(a admission) bool { return a.Engine == kind && a.Policies == policies })]
	}
	atMost := func(name string, ratio, bound float64) target {
		return target{name, ratio, fmt.Sprint("at most ", bound), ratio <= bound}
	}
	atLeast := func(name string, ratio, bound float64) target {
		return target{name, ratio, fmt.Sprint("at least ", bound), ratio >= bound}
	}
	few, many, nativeFew, nativeMany := row(usher, 16), row(usher, 160), row(native, 16), row(native, 160)
	return []target{
		atMost("p50 to native, 16 policies", few.P50/nativeFew.P50, 1),
		atMost("p50 to native, 160", many.P50/nativeMany.P50, 0.45),
		atLeast("creates/s to native, 16", few.Rate/nativeFew.Rate, 1.1),
		atLeast("creates/s to native, 160", many.Rate/nativeMany.Rate, 2.5),
		atMost("p50 unscreened to a no-op webhook, 16", row(unscreened, 16).P50/row(noop, 0).P50, 1.2),
		atMost("p50 unscreened to native, 160", row(unscreened, 160).P50/nativeMany.P50, 0.58),
		atMost("API server's memory to native, 160", many.ServerMemory/nativeMany.ServerMemory, 1),
		atMost("API server's CPU to native, 160", many.ServerCPU/nativeMany.ServerCPU, 1),
	}
}
