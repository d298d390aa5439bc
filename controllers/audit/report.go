package audit

import (
	"encoding/json"
	"strings"
	"time"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/managed"
)

const (
	// source names Usher in a report, and is the report's own name.
	source = review.ReportName
	// omittedAnnotation counts, by kind and result, the findings that did not fit.
	omittedAnnotation = "usher.dev/omitted"
	// outdatedAnnotation names the kinds that have findings from an earlier audit.
	outdatedAnnotation = "usher.dev/outdated"
)

func isOwn(report metav1.Object) bool {
	return report.GetName() == source && managed.Is(report)
}

func newReport(namespace string) *openreports.Report {
	return &openreports.Report{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: source, Labels: managed.Labels()}}
}

// revise returns a stored report as the audit leaves it, or nil if it has nothing to say. A finding keeps the
// time at which it was first reported, so the same findings give the same report.
func (c *collection) revise(stored *openreports.Report, now time.Time) *openreports.Report {
	p := c.take(stored.Namespace)
	outdated := c.keepMissed(p, stored)
	if p.isEmpty() {
		return nil
	}
	since := map[finding]metav1.Timestamp{}
	for i := range stored.Results {
		if f, ok := findingIn(&stored.Results[i]); ok {
			since[f] = stored.Results[i].Timestamp
		}
	}
	// It has no scope, by which Policy Reporter would take all results to be about one object.
	report := &openreports.Report{
		TypeMeta: stored.TypeMeta, ObjectMeta: *stored.ObjectMeta.DeepCopy(), Source: source, Summary: p.summary(),
		Configuration: &openreports.ReportConfiguration{Limits: openreports.Limits{MaxResults: maxResults}},
	}
	for _, result := range resultOrder {
		report.Configuration.Limits.StatusFilter = append(report.Configuration.Limits.StatusFilter, openreports.StatusFilter(result))
	}
	for _, f := range p.listed {
		first, known := since[*f.finding]
		if !known {
			first.Seconds = now.Unix()
		}
		report.Results = append(report.Results, f.asResult(stored.Namespace, first))
	}
	annotate(&report.ObjectMeta, omittedAnnotation, p.omitted.String())
	annotate(&report.ObjectMeta, outdatedAnnotation, strings.Join(sets.List(outdated), ","))
	return report
}

// keepMissed adds to a page what a stored report says that the audit could not tell, and returns the names of those kinds.
func (c *collection) keepMissed(p *page, stored *openreports.Report) sets.Set[string] {
	kept := sets.New[string]()
	for i := range stored.Results {
		if f, ok := findingIn(&stored.Results[i]); ok && c.isUnknown(&f) && c.policies.Has(f.policy) {
			p.add(f, c.pageBytes)
			kept.Insert(f.kind.String())
		}
	}
	var omitted map[string]map[openreports.Result]int
	_ = json.Unmarshal([]byte(stored.Annotations[omittedAnnotation]), &omitted) // Without it, nothing was omitted.
	for name, byResult := range omitted {
		for _, result := range resultOrder {
			if kind := schema.ParseGroupKind(name); c.isMissed(kind) && byResult[result] > 0 {
				p.omitted.add(kind, result, byResult[result])
				kept.Insert(name)
			}
		}
	}
	return kept
}

func (p *page) summary() openreports.ReportSummary {
	total := map[openreports.Result]int{}
	for _, f := range p.listed {
		total[f.result]++
	}
	for _, byResult := range p.omitted {
		for result, n := range byResult {
			total[result] += n
		}
	}
	return openreports.ReportSummary{Fail: total[failed], Error: total[errored], Warn: total[warned]}
}

// String is the counts in JSON, or empty if there are none.
func (c counts) String() string {
	if len(c) == 0 {
		return ""
	}
	named := map[string]map[openreports.Result]int{}
	for kind, byResult := range c {
		named[kind.String()] = byResult
	}
	encoded, _ := json.Marshal(named) // It has only strings and numbers.
	return string(encoded)
}

// annotate removes the annotation if value is empty.
func annotate(object *metav1.ObjectMeta, key, value string) {
	if value == "" {
		delete(object.Annotations, key)
	} else {
		metav1.SetMetaDataAnnotation(object, key, value)
	}
}
