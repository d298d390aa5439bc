// Package usage reports who used how many resource-hours, from the records that Usher keeps.
package usage

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The groupings of a report.
const (
	ByBudget    = "budget"
	ByNamespace = "namespace"
	ByClass     = "class"
	ByWorkload  = "workload"
)

// Groupings lists the values of Options.By.
var Groupings = []string{ByBudget, ByNamespace, ByClass, ByWorkload}

// Report is read by programs as JSON, which may gain fields but never changes one. No list is null.
type Report struct {
	Version int    `json:"version"`
	By      string `json:"by"`
	// Namespace limits the lines and the totals. Empty is all namespaces.
	Namespace  string      `json:"namespace"`
	Budgets    []*Budget   `json:"budgets"`
	Allowances []Allowance `json:"allowances"`
	Lines      []Line      `json:"lines"`
	Totals     []Total     `json:"totals"`
	// Forbidden has the resources that the user may not list.
	Forbidden []string `json:"forbidden"`
	// Notes say what is left out or assumed.
	Notes []string `json:"notes"`

	now     time.Time
	catalog *catalog
}

// Budget says what the report covers of one budget.
type Budget struct {
	Name string `json:"name"`
	// From and To are the first and the last date.
	From     string `json:"from"`
	To       string `json:"to"`
	TimeZone string `json:"timeZone"`
	// Through is how far its records reach within those. It is nil if there are none.
	Through *time.Time `json:"through"`
	Gaps    []Gap      `json:"gaps"`
	Deleted bool       `json:"deleted"`

	since, until time.Time
	// byName has its whole usage under each name that it limits, and inNamespace says whether the report has any of it.
	byName      map[corev1.ResourceName]days
	inNamespace bool
}

// Gap is a time in which Usher was not watching.
type Gap struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Hours are resource-hours. Idle ones were reserved, and no pod had them.
type Hours struct {
	Used Decimal `json:"used"`
	Idle Decimal `json:"idle"`
}

func (h Hours) spent() Decimal { return h.Used.plus(h.Idle) }
func (h Hours) plus(other Hours) Hours {
	return Hours{h.Used.plus(other.Used), h.Idle.plus(other.Idle)}
}

// Day is the hours of one date.
type Day struct {
	Date string `json:"date"`
	Hours
}

// Allowance is one limit on hours, and what the whole budget has spent of it.
type Allowance struct {
	Budget   string              `json:"budget"`
	Resource corev1.ResourceName `json:"resource"`
	Limit    Decimal             `json:"limit"`
	// Spent is nil if nothing says how much. Idle is the part of it that was, and is nil for a tenant.
	Spent *Decimal `json:"spent"`
	Idle  *Decimal `json:"idle"`
	Days  []Day    `json:"days"`
}

// Owner has the fields that a report is grouped by. One of those is empty for the rows that a record has folded.
type Owner struct {
	Budget    string `json:"budget"`
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	// Shared means that a narrower budget has the same hours, so no total has this line.
	Shared bool `json:"shared"`
}

// Line is what one owner used of one item.
type Line struct {
	Owner
	Item
	From string `json:"from"`
	To   string `json:"to"`
	Hours
	// Cost is nil if the item has no price.
	Cost *Cost `json:"cost"`
	Days []Day `json:"days"`
}

// Cost is that of the used and the idle hours.
type Cost struct {
	Currency string `json:"currency"`
	Hours
}

// Total adds up the lines of one resource. It has a Cost for each currency.
type Total struct {
	Resource corev1.ResourceName `json:"resource"`
	Hours
	Costs []Cost `json:"costs"`
}
