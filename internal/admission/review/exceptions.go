package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// exceptionsAnnotation lists, in the audit event, the exceptions that a request needed.
const exceptionsAnnotation = "exceptions"

// exceptions are read only once a policy has found something, and then kept for the request.
type exceptions struct {
	items       []v1alpha1.PolicyException
	read, fresh bool
}

// name is the object's, or while that is yet to be generated, its prefix.
func (v *review) name() string {
	return cmp.Or(v.in.Name, (&unstructured.Unstructured{Object: v.in.Object}).GetGenerateName())
}

// excepted reports whether an exception waives a rule, or with no rule, the whole policy. Before
// a denial it asks the API server, so that an exception holds from the moment it is applied.
func (v *review) excepted(ctx context.Context, p *policy.Policy, rule string, denies bool, name string) bool {
	if p.Native {
		return false
	}
	if known := v.exceptions; !known.read || denies && !known.fresh {
		var list v1alpha1.PolicyExceptionList
		var opts []client.ListOption
		if denies {
			opts = append(opts, view.Fresh)
		}
		if err := v.View.List(ctx, &list, opts...); err == nil {
			known.items = list.Items
		} else {
			v.verdict.warn("PolicyExceptions could not be read: %v", err)
		}
		known.read, known.fresh = true, denies
	}

	now := time.Now()
	for i := range v.exceptions.items {
		e := &v.exceptions.items[i]
		if e.Spec.Policy == p.Name && now.Before(e.Spec.ExpiresAt.Time) && unlimitedOr(e.Spec.Rules, rule) &&
			unlimitedOr(e.Spec.Namespaces, v.in.Namespace) && unlimitedOr(e.Spec.Names, name) {
			v.verdict.annotate(exceptionsAnnotation, e.Name)
			return true
		}
	}
	return false
}

func unlimitedOr(patterns []string, value string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wildcard := strings.CutSuffix(pattern, "*")
		return value == pattern || wildcard && strings.HasPrefix(value, prefix)
	})
}

// checkException only warns, since an exception may be applied before its policy or rule is.
func (v *review) checkException(ctx context.Context) error {
	e, err := decode[v1alpha1.PolicyException](v.in.Object)
	if err != nil {
		return err
	}
	if !time.Now().Before(e.Spec.ExpiresAt.Time) {
		v.verdict.warn("spec.expiresAt is in the past, so this exception waives nothing")
	}
	source := &v1alpha1.Policy{}
	if err := v.View.Get(ctx, client.ObjectKey{Name: e.Spec.Policy}, source); apierrors.IsNotFound(err) {
		var names []string
		for _, p := range v.policies.All() {
			names = append(names, p.Name)
		}
		v.verdict.warn("spec.policy: there is no Policy %q%s", e.Spec.Policy, suggest.Hint(e.Spec.Policy, names))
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
			v.verdict.warn("spec.rules: Policy %s has no rule named %q%s", source.Name, rule, suggest.Hint(rule, rules))
		}
	}
	return nil
}
