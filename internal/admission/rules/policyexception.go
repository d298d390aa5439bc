package rules

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// policyExceptions only warns, since an exception may be applied before its policy or rule is.
var policyExceptions = review.Kind{
	Resource:   kinds.PolicyExceptions,
	Type:       v1alpha1.GroupVersion.WithKind("PolicyException"),
	Validating: []review.Match{{Optional: true}},
	Validate:   onNewSpec(validateException),
}

func validateException(ctx context.Context, r *review.Review, e *v1alpha1.PolicyException) error {
	if !r.Now.Before(e.Spec.ExpiresAt.Time) {
		r.Warn("spec.expiresAt is in the past, so this exception waives nothing")
	}
	source := &v1alpha1.Policy{}
	if err := r.View.Get(ctx, client.ObjectKey{Name: e.Spec.Policy}, source); apierrors.IsNotFound(err) {
		var names []string
		for _, p := range r.Policies.All() {
			names = append(names, p.Name)
		}
		r.Warn("spec.policy: there is no Policy %q%s", e.Spec.Policy, suggest.Hint(e.Spec.Policy, names))
		return nil
	} else if err != nil {
		return fmt.Errorf("reading Policy %s: %w", e.Spec.Policy, err)
	}
	var rules []string
	for _, validation := range source.Spec.Validations {
		rules = append(rules, validation.Name)
	}
	for _, rule := range e.Spec.Rules {
		if !slices.Contains(rules, rule) {
			r.Warn("spec.rules: Policy %s has no rule named %q%s", source.Name, rule, suggest.Hint(rule, rules))
		}
	}
	return nil
}
