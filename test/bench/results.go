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
	Check      []check     `json:"check"`
	LargePods  []admission `json:"admission_large_pods"`
	Requests   []admission `json:"admission_requests"`
	CheckLarge []check     `json:"check_large_pods"`
	Start      []start     `json:"start"`
	Suites     []suite     `json:"suites"`
}

type admission struct {
	Engine   string  `json:"engine"`
	Policies int     `json:"policies"`
	P50      float64 `json:"p50_ms"`
	P99      float64 `json:"p99_ms"`
	Rate     float64 `json:"rps"`
	Memory   float64 `json:"rss_mib"`
}

type check struct {
	Objects   int     `json:"objects"`
	Seconds   float64 `json:"seconds"`
	ParseOnly float64 `json:"parse_only_seconds"`
	Version   float64 `json:"version_seconds"`
	Memory    float64 `json:"rss_mib"`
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
	const speed = "\tpolicies\tp50 ms\tp99 ms\tcreates/s"
	table(w, "PODS"+speed+"\tMiB", r.Admission, func(a admission) string { return fmt.Sprintf("%s\t%.0f", a.speed(), a.Memory) })
	table(w, "LARGE PODS"+speed, r.LargePods, admission.speed)
	table(w, "REQUESTS"+speed, r.Requests, admission.speed)
	table(w, "POLICIES AT START\tready after s", r.Start, func(s start) string { return fmt.Sprintf("%d\t%.2f", s.Policies, s.Ready) })
	const times = "\tcheck s\tparsing only s\tusher version s\tMiB"
	table(w, "PODS CHECKED"+times, r.Check, check.times)
	table(w, "LARGE PODS CHECKED"+times, r.CheckLarge, check.times)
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

func (a admission) speed() string {
	return fmt.Sprintf("%s\t%d\t%.2f\t%.1f\t%.0f", a.Engine, a.Policies, a.P50, a.P99, a.Rate)
}

func (c check) times() string {
	return fmt.Sprintf("%d\t%.3f\t%.3f\t%.3f\t%.0f", c.Objects, c.Seconds, c.ParseOnly, c.Version, c.Memory)
}

func (s suite) figures() string {
	line := s.Name + "\t"
	for _, unit := range slices.Sorted(maps.Keys(s.Figures)) {
		line += fmt.Sprintf("%g %s  ", s.Figures[unit], unit)
	}
	return line
}
