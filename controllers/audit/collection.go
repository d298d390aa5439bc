package audit

import (
	"errors"
	"maps"
	"slices"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/audit"
	"github.com/usher-k8s/usher/internal/admission/policy"
)

const (
	// maxResults and maxReportBytes bound the results of one report, and maxTotalBytes those of all. The last is
	// what reports take of etcd, and about what an audit holds in memory.
	maxResults     = 500
	maxReportBytes = 256 << 10
	maxTotalBytes  = 32 << 20
)

// counts has the number of findings for each kind of object and each result.
type counts map[schema.GroupKind]map[openreports.Result]int

func (c counts) add(kind schema.GroupKind, result openreports.Result, n int) {
	if c[kind] == nil {
		c[kind] = map[openreports.Result]int{}
	}
	c[kind][result] += n
}

// page holds the findings of one report.
type page struct {
	namespace string
	// listed is sorted, and takes bytes. omitted counts the others.
	listed  []sizedFinding
	bytes   int
	omitted counts
}

type sizedFinding struct {
	*finding
	bytes int
}

func newPage(namespace string) *page { return &page{namespace: namespace, omitted: counts{}} }

// add keeps the first findings that fit in maxBytes.
func (p *page) add(f finding, maxBytes int) {
	added := sizedFinding{&f, f.bytes(p.namespace)}
	i, _ := slices.BinarySearchFunc(p.listed, added, func(a, b sizedFinding) int { return compareFindings(a.finding, b.finding) })
	p.listed, p.bytes = slices.Insert(p.listed, i, added), p.bytes+added.bytes
	p.trim(maxBytes)
}

func (p *page) trim(maxBytes int) {
	for n := len(p.listed); n > maxResults || p.bytes > maxBytes; n-- {
		last := p.listed[n-1]
		p.omitted.add(last.kind, last.result, 1)
		p.listed, p.bytes = slices.Delete(p.listed, n-1, n), p.bytes-last.bytes
	}
}

func (p *page) isEmpty() bool { return len(p.listed)+len(p.omitted) == 0 }

// collection holds what one audit of all policies found.
type collection struct {
	// pages has the cluster-scoped objects' under the empty name.
	pages map[string]*page
	// bytes is the sum of the pages'. pageBytes, the limit of each, falls to keep that within maxTotalBytes.
	bytes, pageBytes int
	// missed has the kinds that could not be listed. One with no Kind stands for all of its group.
	missed sets.Set[schema.GroupKind]
	// policies has the names of those that exist, and skipped those that could not be run.
	policies, skipped sets.Set[string]
}

func newCollection(policies []v1alpha1.Policy) *collection {
	c := &collection{
		pages: map[string]*page{}, pageBytes: maxReportBytes,
		missed: sets.New[schema.GroupKind](), policies: sets.New[string](), skipped: sets.New[string](),
	}
	for i := range policies {
		c.policies.Insert(policies[i].Name)
	}
	return c
}

func (c *collection) add(namespace string, findings []finding) {
	for _, f := range findings {
		if c.pages[namespace] == nil {
			c.pages[namespace] = newPage(namespace)
		}
		p := c.pages[namespace]
		c.bytes -= p.bytes
		p.add(f, c.pageBytes)
		c.bytes += p.bytes
	}
	// Only the longest reports get shorter, so one tenant's findings cannot crowd out another's few.
	for c.bytes > maxTotalBytes {
		c.bytes, c.pageBytes = 0, c.pageBytes*3/4
		for _, p := range c.pages {
			p.trim(c.pageBytes)
			c.bytes += p.bytes
		}
	}
}

// miss notes what an audit.Auditor's Missed says.
func (c *collection) miss(policies []*policy.Policy, err error) {
	if unlisted, ok := errors.AsType[*audit.UnlistedError](err); ok {
		c.missed.Insert(unlisted.GroupKind)
		return
	}
	for _, p := range policies {
		c.skipped.Insert(p.Name)
	}
}

// isUnknown reports whether the audit could not have told if a finding holds.
func (c *collection) isUnknown(f *finding) bool {
	return c.isMissed(f.kind) || c.skipped.Has(f.policy)
}

func (c *collection) isMissed(kind schema.GroupKind) bool {
	return c.missed.Has(kind) || c.missed.Has(schema.GroupKind{Group: kind.Group})
}

// take removes a namespace's page, and returns it without what a list that failed half-way found.
func (c *collection) take(namespace string) *page {
	p := c.pages[namespace]
	if p == nil {
		return newPage(namespace)
	}
	delete(c.pages, namespace)
	maps.DeleteFunc(p.omitted, func(kind schema.GroupKind, _ map[openreports.Result]int) bool { return c.isMissed(kind) })
	p.listed, p.bytes = slices.DeleteFunc(p.listed, func(f sizedFinding) bool { return c.isUnknown(f.finding) }), 0
	for _, f := range p.listed {
		p.bytes += f.bytes
	}
	return p
}
