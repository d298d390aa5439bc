package usage

import (
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
)

// WriteFOCUS writes an itemized report as a Cost and Usage dataset of FOCUS, the FinOps Foundation's format. A row is
// one day of a line's used or idle hours.
func (r *Report) WriteFOCUS(w io.Writer) error {
	if slices.Contains(r.Forbidden, gpuClassesResource) {
		return errors.New("FOCUS needs the prices, and you may not list GPUClasses; use -o csv, or ask for a ClusterRoleBinding to usher-rules-reader")
	}
	zones := map[string]*time.Location{}
	for _, b := range r.Budgets {
		zones[b.Name] = b.since.Location()
	}
	out, usualCurrency := csv.NewWriter(w), r.usualCurrency()
	write := func(c *charge, part int) {
		var row []string
		for _, column := range c.columns() {
			row = append(row, column[part])
		}
		_ = out.Write(row) // Error returns it.
	}
	write(&charge{Line: &Line{}}, 0)
	for i := range r.Lines {
		c := charge{Line: &r.Lines[i]}
		c.price, c.currency = r.catalog.price(c.Item)
		c.currency = cmp.Or(c.currency, usualCurrency)
		for _, day := range c.Days {
			date, _ := time.Parse(time.DateOnly, day.Date)
			c.start = midnight(date, 0, zones[c.Budget])
			for j, amount := range []Decimal{day.Used, day.Idle} {
				if c.amount, c.idle = amount, j == 1; !amount.isZero() {
					write(&c, 1)
				}
			}
		}
	}
	out.Flush()
	return out.Error()
}

// usualCurrency is for what has no price, since FOCUS wants a currency in every row.
func (r *Report) usualCurrency() string {
	currencies := sets.New[string]()
	for class := range r.catalog.gpuClasses {
		_, currency := r.catalog.price(Item{Class: class})
		currencies.Insert(currency)
	}
	if only := sets.List(currencies.Delete("")); len(only) == 1 {
		return only[0]
	}
	return defaultCurrency
}

// charge is one row of FOCUS.
type charge struct {
	*Line
	start         time.Time
	amount, price Decimal
	currency      string
	idle          bool
}

// columns pairs each column's name with its value. An empty value is null. An ID begins with a word, so that no
// spreadsheet converts it and it needs no apostrophe.
func (c *charge) columns() [][2]string {
	const provider = "Usher"
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	_, end := budget.PeriodAt(v1alpha1.PeriodDay, c.start)
	monthStart, monthEnd := budget.PeriodAt(v1alpha1.PeriodMonth, c.start)
	cost, amount, price := c.amount.times(c.price).String(), c.amount.String(), c.price.String()
	category, service, unit := describeItem(c.Item)
	sku, description := "resource/"+string(c.Resource), "Hours of "+string(c.Resource)
	if c.Class != "" {
		sku, description = sku+"/"+c.Class, description+" ("+c.Class+")"
	}
	if c.idle {
		description += ", reserved and idle"
	}
	var namespace, workload, name string
	if c.Namespace != "" {
		namespace = "namespace/" + c.Namespace
	}
	if c.Kind != "" {
		workload, name = namespace+"/"+c.Kind+"/"+c.Name, c.Name
	}
	return [][2]string{
		{"BilledCost", cost}, {"BillingAccountId", asText("budget/" + c.Budget)}, {"BillingAccountName", asText(c.Budget)},
		{"BillingCurrency", asText(c.currency)}, {"BillingPeriodEnd", stamp(monthEnd)}, {"BillingPeriodStart", stamp(monthStart)},
		{"ChargeCategory", "Usage"}, {"ChargeClass", ""}, {"ChargeDescription", asText(description)}, {"ChargeFrequency", "Usage-Based"},
		{"ChargePeriodEnd", stamp(end)}, {"ChargePeriodStart", stamp(c.start)}, {"ConsumedQuantity", amount}, {"ConsumedUnit", unit},
		{"ContractedCost", cost}, {"ContractedUnitPrice", price}, {"EffectiveCost", cost},
		{"HostProviderName", provider}, {"InvoiceIssuerName", provider}, {"ListCost", cost}, {"ListUnitPrice", price},
		{"PricingQuantity", amount}, {"PricingUnit", unit}, {"ProviderName", provider}, {"PublisherName", provider},
		{"ResourceId", asText(workload)}, {"ResourceName", asText(name)}, {"ResourceType", asText(c.Kind)},
		{"ServiceCategory", category}, {"ServiceName", service}, {"ServiceProviderName", provider},
		{"SkuId", asText(sku)}, {"SkuMeter", unit}, {"SkuPriceDetails", ""}, {"SkuPriceId", asText(sku)},
		{"SubAccountId", asText(namespace)}, {"SubAccountName", asText(c.Namespace)},
		{"x_Class", asText(c.Class)}, {"x_Idle", strconv.FormatBool(c.idle)}, {"x_Priced", strconv.FormatBool(c.Cost != nil)}, {"x_Resource", asText(string(c.Resource))},
	}
}

// describeItem returns an item's ServiceCategory, ServiceName and unit.
func describeItem(item Item) (category, service, unit string) {
	switch name := item.Resource; {
	case name == v1alpha1.ResourceProxies:
		return "Networking", "Proxies", "Proxy-Hours"
	case device.Is(name):
		unit = "Device-Hours"
	case budget.IsBytes(name):
		unit = "B-Hours"
	case name == corev1.ResourceCPU:
		unit = "Core-Hours"
	default:
		unit = "Unit-Hours"
	}
	return "Compute", "Pods", unit
}
