package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/text/clip"
)

const maxText = 512

// summary collects the result of one policy's audit.
type summary struct {
	source *v1alpha1.Policy
	result v1alpha1.PolicyAudit
	// byRule counts the objects that break each rule.
	byRule map[string]int64
}

func (t *summary) add(verdict *review.Verdict) {
	t.result.Checked++
	name := t.source.Name
	if slices.ContainsFunc(verdict.Failures, func(f review.Failure) bool { return f.Policy.Name == name }) || slices.Contains(verdict.Unjudged, name) {
		t.result.Undecided++
	}
	broken := map[string]bool{}
	for _, v := range verdict.Violations {
		if v.Policy == name {
			broken[v.Rule] = true
		}
	}
	if len(broken) > 0 {
		t.result.Violations++
	}
	for rule := range broken {
		t.byRule[rule]++
	}
}

func (t *summary) markIncomplete(err error) {
	if t.result.Incomplete == "" {
		t.result.Incomplete = clip.To(maxText, err.Error())
	}
}

// publish writes the status only if the result differs from the one that it has.
func (t *summary) publish(ctx context.Context, c client.Client, now time.Time) error {
	exportMetrics(t.source.Name, &t.result)
	t.result.Generation = t.source.Generation
	for _, rule := range slices.Sorted(maps.Keys(t.byRule)) {
		t.result.Rules = append(t.result.Rules, v1alpha1.RuleAudit{Name: rule, Violations: t.byRule[rule]})
	}
	if before := t.source.Status.Audit; before != nil {
		t.result.Since = before.Since
		if equality.Semantic.DeepEqual(before, &t.result) {
			return nil
		}
	}
	t.result.Since = metav1.NewTime(now)

	updated := t.source.DeepCopy()
	updated.Status.Audit = &t.result
	if err := c.Status().Patch(ctx, updated, client.MergeFrom(t.source)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing the audit of policy %s: %w", t.source.Name, err)
	}
	return nil
}
