package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
)

// results are bin/bench.json.
type results struct {
	Admission  []admission `json:"admission"`
	Refused    []admission `json:"admission_refused_pods"`
	Targets    []target    `json:"admission_targets"`
	Check      []check     `json:"check"`
	LargePods  []admission `json:"admission_large_pods"`
	CheckLarge []check     `json:"check_large_pods"`
	GitOps     []gitOps    `json:"gitops"`
	Audit      []audited   `json:"audit"`
	Start      []start     `json:"start"`
	Suites     []suite     `json:"suites"`

	Lookups       []lookupRow `json:"lookups"`
	LookupTargets []target    `json:"lookup_targets"`

	Budgets      []limited     `json:"budgets"`
	BudgetRatios []ratio       `json:"budget_ratios"`
	BudgetScale  []budgetScale `json:"budget_scale"`
	BudgetMemory []footprint   `json:"budget_memory"`

	Gateway        []front  `json:"gateway"`
	GatewayTargets []target `json:"gateway_targets"`
}

type speed struct {
	P50  float64 `json:"p50_ms"`
	P99  float64 `json:"p99_ms"`
	Rate float64 `json:"rps"`
	// Retries counts the creates that were sent again after a conflict.
	Retries int64 `json:"retries"`
	// ServerCPU is the API server's processor time for each create.
	ServerCPU float64 `json:"apiserver_cpu_ms,omitempty"`
}

type admission struct {
	Engine   string `json:"engine"`
	Policies int    `json:"policies"`
	speed
	Memory float64 `json:"rss_mib"`
	// ServerMemory is the API server's peak, and Calls is how often it called Usher for each create.
	ServerMemory float64 `json:"apiserver_rss_mib"`
	Calls        float64 `json:"calls_per_create"`
}

// target is a ratio between two engines, and the bound that it is meant to keep.
type target struct {
	Name  string  `json:"name"`
	Ratio float64 `json:"ratio"`
	Want  string  `json:"want"`
	Met   bool    `json:"met"`
}

type limited struct {
	Object     string `json:"object"`
	Limit      string `json:"limit"`
	Namespaces int    `json:"namespaces"`
	speed
	// Calls is how often the API server called Usher for each create.
	Calls float64 `json:"calls_per_create"`
}

type ratio struct {
	Name string  `json:"name"`
	P50  float64 `json:"p50"`
	Rate float64 `json:"rps"`
}

type budgetScale struct {
	Budgets            int     `json:"budgets"`
	Pods               int     `json:"pods"`
	Nodes              int     `json:"nodes"`
	Ready              float64 `json:"ready_seconds"`
	Webhooks           int     `json:"validating_webhooks"`
	ConfigurationBytes int     `json:"validating_configuration_bytes"`
}

type footprint struct {
	Process string  `json:"process"`
	Peak    float64 `json:"peak_mb"`
	Settled float64 `json:"settled_mb"`
	// Binary is the part of Settled that is the mapped program.
	Binary float64 `json:"binary_mb"`
}

type check struct {
	Objects   int     `json:"objects"`
	Seconds   float64 `json:"seconds"`
	ParseOnly float64 `json:"parse_only_seconds"`
	Version   float64 `json:"version_seconds"`
	Memory    float64 `json:"rss_mib"`
}

type gitOps struct {
	Kustomizations int     `json:"kustomizations"`
	Charts         int     `json:"charts"`
	Objects        int     `json:"objects"`
	Seconds        float64 `json:"seconds"`
	Loop           float64 `json:"loop_seconds"`
	Memory         float64 `json:"rss_mib"`
}

type start struct {
	Policies int     `json:"policies"`
	Ready    float64 `json:"ready_seconds"`
}

type suite struct {
	Name    string             `json:"name"`
	Figures map[string]float64 `json:"figures"`
}

func (r *results) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	const speeds = "\tp50 ms\tp99 ms\tcreates/s"
	const costs = "\tcalls to Usher\tAPI server CPU ms"
	table(w, "PODS\tpolicies"+speeds+costs+"\tAPI server MiB\tMiB", r.Admission, func(a admission) string {
		return fmt.Sprintf("%s\t%.0f\t%.0f", a.cells(), a.ServerMemory, a.Memory)
	})
	table(w, "TARGETS\tratio\twant\tmet", r.Targets, target.cells)
	table(w, "REFUSED PODS\tpolicies"+speeds+costs, r.Refused, admission.cells)
	table(w, "LARGE PODS\tpolicies"+speeds+costs, r.LargePods, admission.cells)
	table(w, "POLICIES AT START\tready after s", r.Start, func(s start) string { return fmt.Sprintf("%d\t%.2f", s.Policies, s.Ready) })
	table(w, "AMONG 10,000 INGRESSES\treview ms\tcreate p50 ms\twebhook MiB", r.Lookups, lookupRow.cells)
	table(w, "LOOK-UP TARGET\tratio\twant\tmet", r.LookupTargets, target.cells)
	table(w, "UNDER A LIMIT\tlimit\tnamespaces"+speeds+"\tretries\tcalls to Usher", r.Budgets, limited.cells)
	table(w, "RATIOS\tp50\tcreates/s", r.BudgetRatios, func(r ratio) string { return fmt.Sprintf("%s\t%.2f\t%.2f", r.Name, r.P50, r.Rate) })
	table(w, "BUDGETS AT START\tpods\tnodes\tall Ready after s\tvalidating webhooks\tconfiguration KB", r.BudgetScale, budgetScale.cells)
	table(w, "MEMORY WITH THOSE\tpeak MB\tsettled MB\tof which the binary", r.BudgetMemory, footprint.cells)
	table(w, "OBJECTS AUDITED\tfindings\tlisted\treports\tcontrollers' peak MB\tunder 300", r.Audit, audited.cells)
	const times = "\tcheck s\tparsing only s\tusher version s\tMiB"
	table(w, "PODS CHECKED"+times, r.Check, check.times)
	table(w, "LARGE PODS CHECKED"+times, r.CheckLarge, check.times)
	table(w, "KUSTOMIZATIONS CHECKED\tcharts\tobjects\tcheck s\tshell loop s\tratio\tMiB", r.GitOps, gitOps.cells)
	table(w, "AS A GATEWAY\trequests/s\tCPU µs\ttunnels/s\tCPU µs\tMiB with 5,000 tunnels\tof which the binary", r.Gateway, front.cells)
	table(w, "GATEWAY TARGETS\tratio\twant\tmet", r.GatewayTargets, target.cells)
	table(w, "SUITES\tfigures", r.Suites, suite.figures)
	return w.Flush()
}

func table[T any](w io.Writer, heading string, rows []T, cells func(T) string) {
	if len(rows) > 0 {
		fmt.Fprintf(w, "\n%s\n", heading)
	}
	for _, row := range rows {
		fmt.Fprintln(w, cells(row))
	}
}

func (t target) cells() string {
	return fmt.Sprintf("%s\t%.2f\t%s\t%v", t.Name, t.Ratio, t.Want, t.Met)
}

func (s speed) cells() string { return fmt.Sprintf("%.2f\t%.1f\t%.0f", s.P50, s.P99, s.Rate) }

func (a admission) cells() string {
	return fmt.Sprintf("%s\t%d\t%s\t%.2f\t%.2f", a.Engine, a.Policies, a.speed.cells(), a.Calls, a.ServerCPU)
}

func (l limited) cells() string {
	return fmt.Sprintf("%s\t%s\t%d\t%s\t%d\t%.2f", l.Object, l.Limit, l.Namespaces, l.speed.cells(), l.Retries, l.Calls)
}

func (b budgetScale) cells() string {
	return fmt.Sprintf("%d\t%d\t%d\t%.1f\t%d\t%.0f", b.Budgets, b.Pods, b.Nodes, b.Ready, b.Webhooks, float64(b.ConfigurationBytes)/1e3)
}

func (f footprint) cells() string {
	return fmt.Sprintf("%s\t%.0f\t%.0f\t%.0f", f.Process, f.Peak, f.Settled, f.Binary)
}

func (c check) times() string {
	return fmt.Sprintf("%d\t%.3f\t%.3f\t%.3f\t%.0f", c.Objects, c.Seconds, c.ParseOnly, c.Version, c.Memory)
}

func (g gitOps) cells() string {
	return fmt.Sprintf("%d\t%d\t%d\t%.2f\t%.2f\t%.2f\t%.0f", g.Kustomizations, g.Charts, g.Objects, g.Seconds, g.Loop, g.Seconds/g.Loop, g.Memory)
}

func (s suite) figures() string {
	line := s.Name + "\t"
	for _, unit := range slices.Sorted(maps.Keys(s.Figures)) {
		line += fmt.Sprintf("%g %s  ", s.Figures[unit], unit)
	}
	return line
}
