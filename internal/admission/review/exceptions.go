package review

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
)

// exceptionsAnnotation lists, in the audit event, the exceptions that a request needed.
const exceptionsAnnotation = "exceptions"

// exceptions are read only once a policy has found something, and then kept for the request.
type exceptions struct {
	items       []v1alpha1.PolicyException
	read, fresh bool
}

// nameOrPrefix is the object's, or while that is yet to be generated, its prefix.
func (r *Review) nameOrPrefix() string {
	return cmp.Or(r.Name, (&unstructured.Unstructured{Object: r.Object}).GetGenerateName())
}

// isWaived reports whether an exception waives a rule, or with no rule, the whole policy. Before
// a denial it asks the API server, so that an exception holds from the moment it is applied.
func (r *Review) isWaived(ctx context.Context, p *policy.Policy, rule string, denies bool, name string) bool {
	if !p.HasExceptions() {
		return false
	}
	if known := r.exceptions; !known.read || denies && !known.fresh {
		var list v1alpha1.PolicyExceptionList
		var opts []client.ListOption
		if denies {
			opts = append(opts, view.Fresh)
		}
		if err := r.View.List(ctx, &list, opts...); err == nil {
			known.items = list.Items
		} else {
			r.Warn("PolicyExceptions could not be read: %v", err)
		}
		known.read, known.fresh = true, denies
	}

	for i := range r.exceptions.items {
		e := &r.exceptions.items[i]
		if e.Spec.Policy == p.Name && r.Now.Before(e.Spec.ExpiresAt.Time) && matchesAny(e.Spec.Rules, rule) &&
			matchesAny(e.Spec.Namespaces, r.Namespace) && matchesAny(e.Spec.Names, name) {
			r.annotate(exceptionsAnnotation, e.Name)
			r.Waivers = appendNew(r.Waivers, Waiver{e.Name, p.Name, rule})
			return true
		}
	}
	return false
}

// matchesAny is true if there are no patterns.
func matchesAny(patterns []string, value string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wildcard := strings.CutSuffix(pattern, "*")
		return value == pattern || wildcard && strings.HasPrefix(value, prefix)
	})
}
