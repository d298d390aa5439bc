package usage

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

var (
	tenant     = []string{"ClusterUsageRecord"}
	bareTenant = []string{"ClusterUsageRecord", "Budget", "GPUClass", "DeviceClass"}
)

func TestASparklineIsBlankOutsideItsPeriod(t *testing.T) {
	p := &page{first: time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC), length: 4}
	for _, test := range []struct{ from, to, want string }{
		{"2027-02-01", "2027-02-28", "····"},
		{"2027-02-04", "2027-02-04", "   ·"},
		{"2027-02-01", "2027-02-02", "··  "},
	} {
		if got := p.sparkline(nil, test.from, test.to); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestText(t *testing.T) {
	for name, test := range map[string]struct {
		query
		want string
	}{
		"by budget": {query{}, `
BUDGET  ALLOWANCE                SPENT      IDLE  DAILY
team    gpuclass.usher.dev/h100  50 of 100  10    █·▂    ██████████▓▓░░░░░░░░░░░░

BUDGET        RESOURCE        CLASS  USED  IDLE  COST                   OF IT IDLE            DAILY
team          nvidia.com/gpu  h100   40    10    124.50 USD             24.90 USD             █·▂    █████████████████▓▓▓▓▓░░
team          nvidia.com/gpu  t4     3     0     0.30 EUR               0.00 EUR              ··█    █░░░░░░░░░░░░░░░░░░░░░░░
all           nvidia.com/gpu  -      2     0     -                      -                     █··    █░░░░░░░░░░░░░░░░░░░░░░░
all (shared)  nvidia.com/gpu  h100   30    10    99.60 USD              24.90 USD             █··    █████████████▓▓▓▓░░░░░░░
(total)       nvidia.com/gpu         45    10    0.30 EUR + 124.50 USD  0.00 EUR + 24.90 USD

team: 2027-02-01 to 2027-02-28 (Europe/Berlin), recorded through 2027-02-03 12:58 CET.
all: 2027-02-01 to 2027-02-28 (UTC), recorded through 2027-02-03 11:57 UTC.
Usher was not watching for 12s, in 1 gap.
`},
		"by namespace": {query{Options: Options{By: ByNamespace}}, `
NAMESPACE           RESOURCE        CLASS  USED  IDLE  COST                   OF IT IDLE            DAILY
a1                  nvidia.com/gpu  h100   40    10    124.50 USD             24.90 USD             █·▂    █████████████████▓▓▓▓▓░░
a2                  nvidia.com/gpu  t4     3     0     0.30 EUR               0.00 EUR              ··█    █░░░░░░░░░░░░░░░░░░░░░░░
(other namespaces)  nvidia.com/gpu  -      2     0     -                      -                     █··    █░░░░░░░░░░░░░░░░░░░░░░░
(total)             nvidia.com/gpu         45    10    0.30 EUR + 124.50 USD  0.00 EUR + 24.90 USD

team: 2027-02-01 to 2027-02-28 (Europe/Berlin), recorded through 2027-02-03 12:58 CET.
all: 2027-02-01 to 2027-02-28 (UTC), recorded through 2027-02-03 11:57 UTC.
Usher was not watching for 12s, in 1 gap.
`},
		"by class, in a range": {query{Options: Options{By: ByClass}, period: "2027-01-31..2027-02-01"}, `
CLASS    RESOURCE        USED  IDLE  COST        OF IT IDLE  DAILY
h100     nvidia.com/gpu  37    10    117.03 USD  24.90 USD   ▂█     ██████████████████▓▓▓▓▓░
-        nvidia.com/gpu  2     0     -           -           ·█     █░░░░░░░░░░░░░░░░░░░░░░░
(total)  nvidia.com/gpu  39    10    117.03 USD  24.90 USD

team: 2027-01-31 to 2027-02-01 (Europe/Berlin), recorded to the end.
all: 2027-01-31 to 2027-02-01 (UTC), recorded to the end.
Usher was not watching for 12s, in 1 gap.
`},
		"by workload": {query{Options: Options{By: ByWorkload}}, `
WORKLOAD            RESOURCE        CLASS  USED  IDLE  COST                   OF IT IDLE            DAILY
Job a1/train        nvidia.com/gpu  h100   40    10    124.50 USD             24.90 USD             █·▂    █████████████████▓▓▓▓▓░░
(others in a2)      nvidia.com/gpu  t4     3     0     0.30 EUR               0.00 EUR              ··█    █░░░░░░░░░░░░░░░░░░░░░░░
(other namespaces)  nvidia.com/gpu  -      2     0     -                      -                     █··    █░░░░░░░░░░░░░░░░░░░░░░░
(total)             nvidia.com/gpu         45    10    0.30 EUR + 124.50 USD  0.00 EUR + 24.90 USD

team: 2027-02-01 to 2027-02-28 (Europe/Berlin), recorded through 2027-02-03 12:58 CET.
all: 2027-02-01 to 2027-02-28 (UTC), recorded through 2027-02-03 11:57 UTC.
Usher was not watching for 12s, in 1 gap.
`},
		"one budget has its shared rows": {query{Options: Options{By: ByNamespace, Budget: "all"}}, `
NAMESPACE           RESOURCE        CLASS  USED  IDLE  COST       OF IT IDLE  DAILY
a1                  nvidia.com/gpu  h100   30    10    99.60 USD  24.90 USD   █··    █████████████████▓▓▓▓▓▓░
(other namespaces)  nvidia.com/gpu  -      2     0     -          -           █··    █░░░░░░░░░░░░░░░░░░░░░░░
(total)             nvidia.com/gpu         32    10    99.60 USD  24.90 USD

all: 2027-02-01 to 2027-02-28 (UTC), recorded through 2027-02-03 11:57 UTC.
Usher was not watching for 12s, in 1 gap.
`},
		"one namespace, against the whole budget's allowance": {query{Options: Options{Namespace: "a2", Narrow: true}}, `
note: on some days the records of all keep the smallest namespaces as one, so this one may lack some hours
BUDGET  ALLOWANCE                SPENT      IDLE  DAILY
team    gpuclass.usher.dev/h100  50 of 100  10    █·▂    ██████████▓▓░░░░░░░░░░░░

BUDGET  RESOURCE        CLASS  USED  IDLE  COST      OF IT IDLE  DAILY
team    nvidia.com/gpu  t4     3     0     0.30 EUR  0.00 EUR    ··█    ████████████████████████

team: 2027-02-01 to 2027-02-28 (Europe/Berlin), recorded through 2027-02-03 12:58 CET.
Usher was not watching for 9s, in 1 gap.
`},
		"a namespace that the budget has nothing of": {query{Options: Options{By: ByWorkload, Budget: "team", Namespace: "c", Narrow: true}}, `
team: 2027-02-01 to 2027-02-28 (Europe/Berlin), recorded through 2027-02-03 12:58 CET.
Those records have no hours of namespace c.
Usher was not watching for 9s, in 1 gap.
`},
		"the last month, with a deleted budget": {query{period: LastMonth}, `
BUDGET  ALLOWANCE                SPENT     IDLE  DAILY
team    gpuclass.usher.dev/h100  7 of 100  0     ······························█  ██░░░░░░░░░░░░░░░░░░░░░░

BUDGET  RESOURCE           CLASS  USED  IDLE  COST       OF IT IDLE  DAILY
team    nvidia.com/gpu     h100   7     0     17.43 USD  0.00 USD    ······························█  ████████████████████████
gone    usher.dev/proxies  t4     1.5   0     -          -           ········█······················  ████████████████████████

gone: 2027-01-01 to 2027-01-31 (Asia/Tokyo), since deleted, recorded through 2027-01-10 09:00 JST.
team: 2027-01-01 to 2027-01-31 (Europe/Berlin), recorded to the end.
all: no records for that period.
Usher was not watching for 3h, in 1 gap from 2027-01-02 00:00 UTC. What was deleted in a gap lacks its part.
`},
		"a deleted budget by name, over a year": {query{Options: Options{Budget: "gone"}, period: "2026-03..2027-02"}, `
BUDGET  RESOURCE           CLASS  USED  IDLE  EVERY 6 DAYS
gone    usher.dev/proxies  t4     1.5   0     ····················································█····  ████████████████████████

gone: 2026-03-01 to 2027-02-28 (Asia/Tokyo), since deleted, recorded through 2027-01-10 09:00 JST.
Usher was not watching for 3h, in 1 gap from 2027-01-02 00:00 UTC. What was deleted in a gap lacks its part.
`},
		"a tenant": {query{Options: Options{Namespace: "a1"}, denied: tenant}, `
note: you may not list ClusterUsageRecords, so this has only the copies in namespace a1, which are some minutes behind
BUDGET  ALLOWANCE                SPENT      IDLE  DAILY
team    gpuclass.usher.dev/h100  51 of 100  -     -      ████████████░░░░░░░░░░░░

BUDGET  RESOURCE        CLASS  USED  IDLE  COST       OF IT IDLE  DAILY
team    nvidia.com/gpu  h100   30    10    99.60 USD  24.90 USD   █··    ██████████████████▓▓▓▓▓▓

team: 2027-02-01 to 2027-02-28 (Europe/Berlin), recorded through 2027-02-02 01:00 CET.
`},
		"a tenant with only view": {query{Options: Options{By: ByWorkload, Namespace: "a1"}, denied: bareTenant}, `
note: you may not list ClusterUsageRecords, so this has only the copies in namespace a1, which are some minutes behind
note: you may not list Budgets, so no allowance is shown, and the current period is taken to be the month; ask for a ClusterRoleBinding to usher-rules-reader
note: you may not list GPUClasses, so no cost is shown; ask for a ClusterRoleBinding to usher-rules-reader
note: cannot read GPUClass h100, so those hours are matched to a resource by their amounts
WORKLOAD   RESOURCE        CLASS  USED  IDLE  DAILY
Job train  nvidia.com/gpu  h100   30    10    █··    ██████████████████▓▓▓▓▓▓

team: 2027-02-01 to 2027-02-28 (Europe/Berlin), recorded through 2027-02-02 01:00 CET.
`},
		"a tenant with no copies": {query{Options: Options{Namespace: "c"}, denied: tenant}, `
note: you may not list ClusterUsageRecords, so this has only the copies in namespace c, which are some minutes behind
Found no records of namespace c for that period. Only a namespace that a Budget selects is metered.
`},
	} {
		t.Run(name, func(t *testing.T) {
			r, got := test.mustRead(t, company), &strings.Builder{}
			got.WriteString("\n")
			for _, note := range r.Notes {
				fmt.Fprintln(got, "note:", note)
			}
			if err := r.WriteText(got, false); err != nil {
				t.Fatal(err)
			}
			if got.String() != test.want {
				t.Errorf("got%s\nwant%s", got, test.want)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for want, q := range map[string]query{
		"neither ClusterUsageRecords nor the UsageRecords of namespace b;":   {Options: Options{Namespace: "b"}, denied: []string{"ClusterUsageRecord", "UsageRecord"}},
		"nor the UsageRecords of all namespaces; use -n":                     {denied: []string{"ClusterUsageRecord", "UsageRecord"}},
		`budget "teem" has no records for that period; did you mean "team"?`: {Options: Options{Budget: "teem"}},
		`that you may read have nothing of budget "all"`:                     {Options: Options{Budget: "all", Namespace: "a1"}, denied: tenant},
	} {
		if _, err := q.read(t, company); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The document is spelt out, because programs depend on its names.
func TestJSON(t *testing.T) {
	got, err := json.Marshal(query{Options: Options{Budget: "team"}, period: "2027-01"}.mustRead(t, company))
	const days = `"days":[{"date":"2027-01-31","used":"7","idle":"0"}]`
	const want = `{"version":1,"by":"budget","namespace":"",` +
		`"budgets":[{"name":"team","from":"2027-01-01","to":"2027-01-31","timeZone":"Europe/Berlin","through":"2027-01-31T23:00:00Z","gaps":[],"deleted":false}],` +
		`"allowances":[{"budget":"team","resource":"gpuclass.usher.dev/h100","limit":"100","spent":"7","idle":"0",` + days + `}],` +
		`"lines":[{"budget":"team","namespace":"","kind":"","name":"","shared":false,"resource":"nvidia.com/gpu","class":"h100","from":"2027-01-01","to":"2027-01-31",` +
		`"used":"7","idle":"0","cost":{"currency":"USD","used":"17.43","idle":"0"},` + days + `}],` +
		`"totals":[{"resource":"nvidia.com/gpu","used":"7","idle":"0","costs":[{"currency":"USD","used":"17.43","idle":"0"}]}],"forbidden":[],"notes":[]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestAWeekAcrossTwoRecords(t *testing.T) {
	day := func(date string, hours int) string {
		return fmt.Sprintf("{date: '%s', rows: [{namespace: a, used: {cpu: %d}}]}", date, hours*3600)
	}
	r := query{period: "2026-12-28..2027-01-03"}.mustRead(t, []string{
		object("Budget", "w", "spec: {hours: {period: Week, limits: {cpu: 10}}}"),
		record("", "w.2026-12.x", "timeZone: UTC, through: '2027-01-01T00:00:00Z', days: ["+day("2026-12-27", 1)+", "+day("2026-12-28", 2)+"]"),
		record("", "w.2027-01.x", "timeZone: UTC, through: '2027-02-01T00:00:00Z', days: ["+day("2027-01-03", 4)+", "+day("2027-01-04", 8)+"]"),
	})
	if len(r.Allowances) != 1 || r.Allowances[0].Spent.String() != "6" {
		t.Errorf("got %v, want 6 hours spent", r.Allowances)
	}
}

func TestPeriods(t *testing.T) {
	auckland, _ := time.LoadLocation("Pacific/Auckland")
	// It is already Friday, the first of January, in Auckland.
	now := time.Date(2026, 12, 31, 13, 0, 0, 0, time.UTC)
	for _, test := range []struct {
		text string
		own  v1alpha1.Period
		want string
	}{
		{Current, "", "2027-01-01 2027-02-01"},
		{Current, v1alpha1.PeriodWeek, "2026-12-28 2027-01-04"},
		{Current, v1alpha1.PeriodDay, "2027-01-01 2027-01-02"},
		{ThisMonth, v1alpha1.PeriodDay, "2027-01-01 2027-02-01"},
		{LastMonth, v1alpha1.PeriodWeek, "2026-12-01 2027-01-01"},
		{"2028-02", "", "2028-02-01 2028-03-01"},
		{"2026-12-31", "", "2026-12-31 2027-01-01"},
		{"2026-11-15..2027-01", "", "2026-11-15 2027-02-01"},
		{"2027-02-30", "", "is no period"},
		{"2027-01..", "", "is no period"},
		{"0001-01", "", "is no period"},
		{"", "", "is no period"},
		{"2027-02..2027-01", "", "ends before it begins"},
		{"1000-01..9999-12", "", "longer than 3 years"},
	} {
		p, err := ParsePeriod(test.text)
		got := fmt.Sprint(err)
		if err == nil {
			since, until := p.bounds(test.own, now.In(auckland))
			got = since.Format(time.DateOnly) + " " + until.Format(time.DateOnly)
			if months := p.months(now); !slices.Contains(months, got[:7]) || !slices.Contains(months, until.Add(-time.Second).Format("2006-01")) {
				t.Errorf("%q: the months %v do not cover %s", test.text, months, got)
			}
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%q: got %s, want %s", test.text, got, test.want)
		}
	}
}

func TestEachHourIsInOneItem(t *testing.T) {
	expand := strings.NewReplacer("G/", "gpuclass.usher.dev/", "D/", "deviceclass.resource.kubernetes.io/", "GPU", "nvidia.com/gpu").Replace
	classes := expand(`{
		h100: {resourceName: GPU, nodeSelector: {model: h100}}, twin: {resourceName: GPU, nodeSelector: {model: h100}}, any: {resourceName: GPU},
		east: {resourceName: GPU, nodeSelector: {zone: east}, price: {perHour: '1'}},
		dra: {resourceName: D/gpu}, fpga: {resourceName: D/fpga}}`)
	for row, want := range map[string]string{
		"GPU: 10, G/h100: 6, cpu: 3":                         "GPU h100 6, GPU 4, cpu 3",
		"GPU: 10, G/h100: 6, G/any: 10":                      "GPU any 4, GPU h100 6",
		"GPU: 10, G/h100: 6, G/twin: 6":                      "GPU h100 6, GPU 4",
		"GPU: 10, G/h100: 10, G/east: 3":                     "GPU east 3, GPU h100 7",
		"GPU: 10, D/gpu: 10, G/dra: 10":                      "GPU dra 10",
		"GPU: 10, D/fpga: 10, G/fpga: 4":                     "GPU 10, D/fpga fpga 4, D/fpga 6",
		"GPU: 8, a.example/rdma: 8, G/gone: 8, D/gone: 8":    "GPU gone 8, a.example/rdma 8",
		"GPU: 2, D/gone: 8":                                  "GPU 2, D/gone 8",
		"G/h100: 5":                                          "G/h100 h100 5",
		"usher.dev/proxies: 9, proxyprovider.usher.dev/a: 4": "usher.dev/proxies a 4, usher.dev/proxies 5",
	} {
		c := newCatalog()
		c.gpuClasses, c.extendedNames = decode[map[string]*v1alpha1.GPUClassSpec](t, classes), map[string]corev1.ResourceName{"gpu": "nvidia.com/gpu", "fpga": ""}
		var got []string
		for item, amount := range c.split(decode[corev1.ResourceList](t, "{"+expand(row)+"}")) {
			got = append(got, strings.Join(strings.Fields(fmt.Sprintf("%s %s %s", item.Resource, item.Class, &amount)), " "))
		}
		if diff := cmp.Diff(slices.Sorted(strings.SplitSeq(expand(want), ", ")), slices.Sorted(slices.Values(got))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", row, diff)
		}
	}
}
