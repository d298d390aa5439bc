package policy

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// identity is what no mutation may change.
var identity = []fieldpath.Path{
	fieldpath.MustParse("apiVersion"), fieldpath.MustParse("kind"),
	fieldpath.MustParse("metadata.namespace"), fieldpath.MustParse("metadata.uid"),
}

// Mutate applies the defaults and mutations of a policy that Matches the request: all of them,
// or none if there is an error. It returns in itself when nothing changes.
func (p *Policy) Mutate(ctx context.Context, in *Input) (*Input, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, TimeLimit, ErrTime)
	defer cancel()

	params, err := p.params(ctx, in)
	if err != nil {
		return in, err
	}
	mutated := in
	for _, param := range params {
		r := p.newRun(ctx, mutated, param)
		ok, err := r.applies()
		if ok {
			err = r.mutate()
		}
		if err != nil {
			return in, err
		}
		mutated = r.in
	}
	if mutated == in || reflect.DeepEqual(mutated.Object, in.Object) {
		return in, nil
	}
	for _, path := range identity {
		if !reflect.DeepEqual(path.Get(mutated.Object), path.Get(in.Object)) {
			return in, fmt.Errorf("it changes %s, which no mutation may", path)
		}
	}
	// The API server would answer a wrong type with an internal error, whatever the failure policy.
	kind := schema.GroupVersionKind(in.Kind)
	if err := kinds.CheckTypes(kind, mutated.Object); err != nil && kinds.CheckTypes(kind, in.Object) == nil {
		return in, fmt.Errorf("it sets a value of the wrong type: %w", err)
	}
	return mutated, nil
}

func (r *run) mutate() error {
	for _, d := range r.policy.defaults {
		if err := r.setDefault(d); err != nil && !errors.Is(err, ErrNoDemand) {
			return fmt.Errorf("default for %s: %w", d.path, err)
		}
	}
	defaulted := r.in
	if err := r.applyMutations(); err != nil || r.in == defaulted || r.policy.Native {
		return err
	}

	// An error in the second round, such as from moving what is gone, changes nothing either.
	again := r.policy.newRun(r.ctx, r.in, r.param)
	if ok, _ := again.applies(); ok && again.applyMutations() == nil && !reflect.DeepEqual(again.in.Object, r.in.Object) {
		return errors.New("its mutations change their own result, and would on every update; add a match condition that is false once they are done")
	}
	return nil
}

func (r *run) applyMutations() error {
	for i, m := range r.policy.mutations {
		apply := r.applyConfiguration
		if m.patchType == admissionregistrationv1.PatchTypeJSONPatch {
			apply = r.applyJSONPatch
		}
		object, err := apply(m.expression)
		if err != nil && r.policy.Native && r.policy.IgnoresFailure() && !view.IsUnknown(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("mutations[%d]: %w", i, err)
		}
		if !reflect.DeepEqual(object, r.in.Object) {
			r.update(object)
		}
	}
	return nil
}

// update makes later expressions, and the variables that they use, see object.
func (r *run) update(object map[string]any) {
	r.in, r.variables = r.in.With(object), nil
}

func (r *run) setDefault(d defaulter) error {
	var value lazy[any]
	object, changed, err := d.path.Edit(r.in.Object, func(current any) (any, bool, error) {
		if current != nil {
			return nil, false, nil
		}
		if d.expression == nil {
			return d.value, d.value != nil, nil
		}
		result, err := value.get(r.ctx, func() (any, error) { return r.evalJSON(d.expression) })
		return result, result != nil, err
	})
	if changed {
		r.update(object)
	}
	return err
}

func (r *run) evalJSON(e *expression) (any, error) {
	value, err := r.eval(e)
	if err != nil {
		return nil, err
	}
	return toJSON(value)
}

func (r *run) applyConfiguration(e *expression) (map[string]any, error) {
	value, err := r.evalJSON(e)
	if err != nil {
		return nil, err
	}
	patch, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("it must give an Object")
	}
	s, err := r.in.view.Schema(r.ctx, schema.GroupVersionKind(r.in.Kind))
	if err != nil {
		return nil, err
	}
	if s == nil {
		return nil, fmt.Errorf("the API server publishes no schema for %s to merge by; use a JSONPatch", r.in.Kind.Kind)
	}
	if r.policy.Native {
		if err := refuseAtomic(nil, s.Root(), patch); err != nil {
			return nil, err
		}
	}
	return s.Merge(r.in.Object, patch)
}
