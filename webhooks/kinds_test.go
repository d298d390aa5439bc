package webhooks

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
)

func TestWebhooksFollowTheGovernedKinds(t *testing.T) {
	widgets := schema.GroupResource{Group: "example.com", Resource: "widgets"}
	validate := func(context.Context, *review.Review) error { return nil }
	mutate := func(_ context.Context, _ *review.Review, object map[string]any) (map[string]any, error) {
		return object, nil
	}
	budgets := budgetSet{"a": {Spec: v1alpha1.BudgetSpec{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}}}}
	for name, tc := range map[string]struct {
		kind review.Kind
		want []string
	}{
		"nothing to do": {review.Kind{Resource: widgets}, nil},
		"rules":         {review.Kind{Resource: widgets, Validate: validate}, []string{"validating Fail [CREATE UPDATE] [widgets] in <none>"}},
		"defaults":      {review.Kind{Resource: widgets, Mutate: mutate}, []string{"mutating Fail [CREATE UPDATE] [widgets] in <none>"}},
		"a warning on a subresource": {
			review.Kind{Resource: widgets, Validate: validate, Validating: []review.Match{{Subresource: "scale", Optional: true}}},
			[]string{"validating Ignore [CREATE UPDATE] [widgets/scale] in <none>"},
		},
		"a charge": {
			review.Kind{Resource: widgets, Charge: validate, Validating: []review.Match{{PerBudget: func(*v1alpha1.Budget) string { return "" }}}},
			[]string{"validating Fail [CREATE UPDATE] [widgets] in team=a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := configurer{admissionregistrationv1.WebhookClientConfig{URL: new("https://127.0.0.1")}, review.Settings{Kinds: []review.Kind{tc.kind}}}
			desired := c.configurations(policy.NewSet(), &budgets, nil)
			var got []string
			for phase, configured := range map[string]configuration{"mutating": desired.mutating, "validating": desired.validating} {
				for _, w := range configured.webhooks {
					for _, rule := range w.Rules {
						got = append(got, fmt.Sprintf("%s %s %v %v in %s", phase, *w.FailurePolicy, rule.Operations, rule.Resources, metav1.FormatLabelSelector(w.NamespaceSelector)))
					}
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
