package main

import "fmt"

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
