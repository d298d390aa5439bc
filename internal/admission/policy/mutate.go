package policy

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// identity is what no mutation may change.
var identity = []fieldpath.Path{
	fieldpath.MustParse("apiVersion"), fieldpath.MustParse("kind"),
	fieldpath.MustParse("metadata.namespace"), fieldpath.MustParse("metadata.uid"),
}

// Mutate applies the defaults and mutations of a policy, if it Matches the request: all of them,
// or none if there is an error. It returns in itself when nothing changes.
func (p *Policy) Mutate(ctx context.Context, in *Input) (*Input, error) {
	if matches, err := p.Matches(ctx, in); !matches {
		return in, err
	}
	ctx, cancel := p.start(ctx, in)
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
	return r.policy.engine.applyMutations(r)
}

func (r *run) eachMutation(apply func(*run, mutator) (map[string]any, error)) error {
	for i, m := range r.policy.mutations {
		object, err := apply(r, m)
		if err != nil {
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

// configuration evaluates an ApplyConfiguration, and returns it with the schema to merge it by.
func (r *run) configuration(e *expression) (map[string]any, *kinds.Schema, error) {
	value, err := r.evalJSON(e)
	if err != nil {
		return nil, nil, err
	}
	patch, ok := value.(map[string]any)
	if !ok {
		return nil, nil, errors.New("it must give an Object")
	}
	s, err := r.in.view.Schema(r.ctx, schema.GroupVersionKind(r.in.Kind))
	if s == nil && err == nil {
		err = fmt.Errorf("the API server publishes no schema for %s to merge by; use a JSONPatch", r.in.Kind.Kind)
	}
	return patch, s, err
}
