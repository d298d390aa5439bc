package review

import (
	"context"
	"reflect"

	"github.com/usher-k8s/usher/internal/admission/policy"
)

// mutateWithNative does what the API server does when it has MutatingAdmissionPolicies too. Those
// run once before the webhooks, and if they ask for it, once more after a later change.
func (v *review) mutateWithNative(ctx context.Context) (map[string]any, error) {
	submitted := v.in
	defer func() { v.in = submitted }()

	results := map[*policy.Policy]map[string]any{}
	for round := range 2 {
		before := v.in
		for _, p := range v.policies.For(v.in.Resource.Resource) {
			if !p.Native || !p.Mutates() || !v.subjectTo(p) || round > 0 && (!p.Reinvoked || reflect.DeepEqual(results[p], v.in.Object)) {
				continue
			}
			var err error
			if v.in, err = mutateWith(ctx, p, v.in); err != nil {
				v.record(p, Deny, policy.Finding{Err: err})
			}
			results[p] = v.in.Object
		}
		if round > 0 && v.in == before || v.bookkeeping && v.in == submitted {
			break
		}
		object, err := v.mutate(ctx)
		if err != nil || len(results) == 0 {
			return object, err
		}
		v.in = v.in.With(object)
	}
	return v.in.Object, nil
}
