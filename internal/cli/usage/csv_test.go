package usage

import (
	"encoding/csv"
	"math/big"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCSV(t *testing.T) {
	var got strings.Builder
	if err := (query{}).mustRead(t, company).WriteCSV(&got); err != nil {
		t.Fatal(err)
	}
	const want = `budget,namespace,kind,name,resource,class,shared,from,to,used_hours,idle_hours,used_cost,idle_cost,currency
team,,,,nvidia.com/gpu,h100,false,2027-02-01,2027-02-28,40,10,99.6,24.9,USD
team,,,,nvidia.com/gpu,t4,false,2027-02-01,2027-02-28,3,0,0.3,0,EUR
all,,,,nvidia.com/gpu,,false,2027-02-01,2027-02-28,2,0,,,
all,,,,nvidia.com/gpu,h100,true,2027-02-01,2027-02-28,30,10,74.7,24.9,USD
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNamesStayText(t *testing.T) {
	for _, name := range []string{"=1+1", "+1", "-1", "@SUM(A1)", " =1", "'a", "007", "1e5", "1.10", "2027-01", "1-2", "mar-1", "sept1", "1-dec", "10am", "true", "FALSE", "$5"} {
		if got := asText(name); got != "'"+name {
			t.Errorf("%q becomes %q", name, got)
		}
	}
	for name, want := range map[string]string{
		"": "", "team-a": "team-a", "h100": "h100", "3d-render": "3d-render", "marketing-1": "marketing-1", "may": "may", "t4": "t4", "e2e": "e2e",
		"a;=1+1": "a;'=1+1", "\t=1": "' =1", "a\r\n=1": "a  =1",
	} {
		if got := asText(name); got != want {
			t.Errorf("%q becomes %q, want %q", name, got, want)
		}
	}

	// A tenant writes the kind and the name of a pod's owner.
	r := query{Options: Options{By: ByWorkload, Itemized: true}}.mustRead(t, []string{record("", "b.2027-02.x", `timeZone: UTC, through: '2027-02-02T00:00:00Z',
		days: [{date: '2027-02-01', rows: [{namespace: '007', kind: '=A1', name: "@b\e[2J\n\t", used: {cpu: 1}}]}]`)})
	var text, cells strings.Builder
	for _, err := range []error{r.WriteText(&text, false), r.WriteCSV(&cells), r.WriteFOCUS(&cells)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if !strings.Contains(text.String(), "=A1 007/@b [2J    cpu") {
		t.Errorf("the text is %q", &text)
	}
	for _, bad := range []string{",007", ",=", ",@", "\x1b", "\t"} {
		if strings.Contains(cells.String(), bad) {
			t.Errorf("%q is in\n%s", bad, &cells)
		}
	}
}

func focusRows(t *testing.T, q query, documents []string) (rows []map[string]string) {
	t.Helper()
	q.Itemized = true
	var text strings.Builder
	if err := q.mustRead(t, documents).WriteFOCUS(&text); err != nil {
		t.Fatal(err)
	}
	all, err := csv.NewReader(strings.NewReader(text.String())).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, cells := range all[1:] {
		row := map[string]string{}
		for i, name := range all[0] {
			row[name] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func TestFOCUS(t *testing.T) {
	// One second of an hour has no exact decimal, and the 28th of March has 23 hours in Berlin.
	march := record("", "team.2027-03.x", `timeZone: Europe/Berlin, through: '2027-03-29T00:00:00Z',
		days: [{date: '2027-03-28', rows: [{namespace: a1, kind: Pod, name: p, used: {nvidia.com/gpu: 1, gpuclass.usher.dev/h100: 1}}]}]`)
	var got []string
	for _, row := range focusRows(t, query{period: "2027-01..2027-03"}, append([]string{march}, company...)) {
		for _, name := range strings.Fields(`BilledCost BillingAccountId BillingCurrency BillingPeriodEnd BillingPeriodStart ChargeCategory ChargePeriodEnd ChargePeriodStart
			ContractedCost EffectiveCost HostProviderName InvoiceIssuerName ListCost PricingQuantity PricingUnit ServiceCategory ServiceName ServiceProviderName SkuId SkuPriceId`) {
			if row[name] == "" {
				t.Errorf("%s is null in %v", name, row)
			}
		}
		number := func(name string) *big.Rat { n, _ := new(big.Rat).SetString(row[name]); return n }
		if new(big.Rat).Mul(number("ListUnitPrice"), number("PricingQuantity")).Cmp(number("ListCost")) != 0 {
			t.Errorf("the cost is not the price times the quantity in %v", row)
		}
		if _, hasClass := row["ChargeClass"]; !hasClass || (row["ResourceId"] == "") != (row["ResourceType"] == "") ||
			row["ChargePeriodStart"] < row["BillingPeriodStart"] || row["ChargePeriodEnd"] > row["BillingPeriodEnd"] {
			t.Errorf("a rule of FOCUS is broken in %v", row)
		}
		var cells []string
		for _, name := range strings.Fields("BillingAccountId ResourceId ChargePeriodStart ChargePeriodEnd ConsumedQuantity ConsumedUnit BilledCost BillingCurrency x_Idle x_Priced") {
			cells = append(cells, row[name])
		}
		got = append(got, strings.Join(cells, " "))
	}
	want := []string{
		"budget/team namespace/a1/Job/train 2027-01-31T23:00:00Z 2027-02-01T23:00:00Z 30 Device-Hours 74.7 USD false true",
		"budget/team namespace/a1/Job/train 2027-01-31T23:00:00Z 2027-02-01T23:00:00Z 10 Device-Hours 24.9 USD true true",
		"budget/team namespace/a1/Job/train 2027-02-02T23:00:00Z 2027-02-03T23:00:00Z 10 Device-Hours 24.9 USD false true",
		"budget/team namespace/a1/Job/old 2027-01-30T23:00:00Z 2027-01-31T23:00:00Z 7 Device-Hours 17.43 USD false true",
		"budget/team  2027-02-02T23:00:00Z 2027-02-03T23:00:00Z 3 Device-Hours 0.3 EUR false true",
		"budget/all  2027-02-01T00:00:00Z 2027-02-02T00:00:00Z 2 Device-Hours 0 USD false false",
		"budget/team namespace/a1/Pod/p 2027-03-27T23:00:00Z 2027-03-28T22:00:00Z 0.000278 Device-Hours 0.00069222 USD false true",
		"budget/gone namespace/b/ProxyPool/crawl 2027-01-08T15:00:00Z 2027-01-09T15:00:00Z 1.5 Proxy-Hours 0 USD false false",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFOCUSShowsNoMissingRightAsNoCost(t *testing.T) {
	var text strings.Builder
	err := query{Options: Options{Namespace: "a1", Itemized: true}, denied: bareTenant}.mustRead(t, company).WriteFOCUS(&text)
	if err == nil || !strings.Contains(err.Error(), "you may not list GPUClasses") || text.Len() > 0 {
		t.Errorf("got %v, and %q", err, &text)
	}
}
