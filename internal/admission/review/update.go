package review

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

const (
	// maxAttempts bounds how often one pass asks the server's validation about parts of a mutation.
	maxAttempts = 100
	// maxRefusedFields bounds the warnings about mutations that did not land.
	maxRefusedFields = 5
)

// frozenByOperator are the kinds whose operators have a webhook that refuses most changes to the spec.
// Nothing that a cluster publishes says so.
var frozenByOperator = []string{
	"JobSet.jobset.x-k8s.io", "MPIJob.kubeflow.org", "PyTorchJob.kubeflow.org", "RayJob.ray.io", "TrainJob.trainer.kubeflow.org",
}

// mutateUpdate returns the submitted update with as much of the policies' mutation as the API server
// would accept, and warns about the rest.
func (r *Review) mutateUpdate(ctx context.Context, submitted, mutated map[string]any) (map[string]any, error) {
	l, err := r.newLanding(ctx)
	if err != nil {
		return nil, err
	}
	for range maxPasses {
		l.land(ctx, submitted, mutated)
		if len(l.refused) == 0 && !l.restored || reflect.DeepEqual(l.object, submitted) {
			break
		}
		// The policies have not seen this object yet. Their failures were recorded the first time.
		verdict := r.Verdict
		submitted = l.object
		mutated, _ = r.settleRequest(ctx, submitted)
		r.Verdict = verdict
	}
	r.warnOfRefused(l.refused, l.object)
	return l.object, nil
}

// warnOfRefused spares a controller that leaves the refused part alone, as when it sets a label on
// each pod that is older than a policy.
func (r *Review) warnOfRefused(refused []fieldpath.Path, object map[string]any) {
	if strings.HasPrefix(r.UserInfo.Username, "system:") && r.UserInfo.Username != "system:admin" {
		refused = slices.DeleteFunc(refused, func(path fieldpath.Path) bool {
			return reflect.DeepEqual(path[:1].Get(object), path[:1].Get(r.OldObject))
		})
	}
	for _, path := range refused[:min(len(refused), maxRefusedFields)] {
		r.Warn("%s: a policy's mutation was left out, because this update cannot make that change", path)
	}
	if more := len(refused) - maxRefusedFields; more > 0 {
		r.Warn("more of the policies' mutations were left out: %d", more)
	}
}

// landing finds the parts of a mutation that an update can have.
type landing struct {
	update apiserver.Update
	// frozen are the fields that someone other than the API server keeps from changing.
	frozen []fieldpath.Path

	// object is the update so far, and refusals are what the server has against it.
	object   map[string]any
	refusals sets.Set[string]
	// restored says that stored values came back, and refused has the fields whose mutation did not land.
	restored bool
	refused  []fieldpath.Path

	attempts     int
	lastRejected map[string]any
}

func (r *Review) newLanding(ctx context.Context) (*landing, error) {
	kind := schema.GroupVersionKind(r.Kind)
	l := &landing{update: apiserver.Update{GVK: kind, Subresource: r.SubResource, Old: r.OldObject}}
	if slices.Contains(kinds.BuiltInGroups, kind.Group) {
		l.update.Release = r.View.Release(ctx)
		return l, nil
	}
	if slices.ContainsFunc(r.matchingKinds((*Kind).MutatingMatches), func(k *Kind) bool { return k.Immutable }) {
		l.frozen = []fieldpath.Path{nil}
	} else if slices.Contains(frozenByOperator, kind.GroupKind().String()) {
		l.frozen = []fieldpath.Path{fieldpath.MustParse("spec")}
	}
	var err error
	l.update.Schema, err = r.View.Schema(ctx, kind)
	if err != nil && !view.IsUnknown(err) {
		return nil, err
	}
	return l, nil
}

// land starts from the update that is nearest to the stored object, and adds each part of the
// mutation that gives the server no new reason to refuse.
func (l *landing) land(ctx context.Context, submitted, mutated map[string]any) {
	l.object, l.restored, l.refused, l.attempts, l.lastRejected = submitted, false, nil, 0, nil
	if reflect.DeepEqual(submitted, mutated) {
		return
	}
	restored, _ := restore(submitted, mutated, l.update.Old).(map[string]any)
	if l.keepsFrozen(mutated, restored) && len(l.update.Refusals(mutated)) == 0 {
		l.object = mutated
		return
	}
	l.object, l.refusals = restored, l.update.Refusals(restored)
	l.restored = !reflect.DeepEqual(restored, submitted)
	// A stored value may not go with what the update changes.
	if l.restored && len(l.refusals) > 0 && len(l.update.Refusals(submitted)) == 0 {
		l.object, l.refusals, l.restored = submitted, nil, false
	}
	l.landFields(ctx, nil, submitted, mutated)
}

// landValue tries the mutated value at path whole, and then its parts.
func (l *landing) landValue(ctx context.Context, path fieldpath.Path, submitted, mutated any) {
	current := path.Get(l.object)
	if reflect.DeepEqual(mutated, submitted) || reflect.DeepEqual(mutated, current) || l.try(ctx, path, mutated) {
		return
	}
	switch mutated := mutated.(type) {
	case map[string]any:
		if _, ok := current.(map[string]any); ok || current == nil && len(mutated) > 0 {
			fields, _ := submitted.(map[string]any)
			l.landFields(ctx, path, fields, mutated)
			return
		}
	case []any:
		// Scalars, such as a flag and its value, make sense only together.
		if list, _ := submitted.([]any); len(mutated) > 0 && len(mutated) >= len(list) {
			if _, ok := mutated[0].(map[string]any); ok {
				l.landElements(ctx, path, list, mutated)
				return
			}
		}
	}
	l.refused = append(l.refused, path)
}

func (l *landing) landFields(ctx context.Context, path fieldpath.Path, submitted, mutated map[string]any) {
	for _, key := range sets.List(sets.KeySet(submitted).Insert(slices.Collect(maps.Keys(mutated))...)) {
		l.landValue(ctx, path.Child(key), submitted[key], mutated[key])
	}
}

// landElements lands the changes to each element, and inserts a new one whole or not at all.
func (l *landing) landElements(ctx context.Context, path fieldpath.Path, submitted, mutated []any) {
	current, _ := path.Get(l.object).([]any)
	// Stored elements came back, so positions mean nothing until the policies have seen them.
	if len(current) != len(submitted) {
		l.refused = append(l.refused, path)
		return
	}
	next, at := 0, 0
	for _, element := range mutated {
		switch {
		case next < len(submitted) && corresponds(submitted[next], element, len(submitted) == len(mutated)):
			l.landValue(ctx, path.At(at), submitted[next], element)
			next, at = next+1, at+1
		case ctx.Err() == nil && l.attempts < maxAttempts && l.tryInserting(ctx, path, at, element):
			at++
		case len(l.refused) == 0 || !slices.Equal(l.refused[len(l.refused)-1], path):
			l.refused = append(l.refused, path)
		}
	}
}

func (l *landing) tryInserting(ctx context.Context, path fieldpath.Path, at int, element any) bool {
	current, _ := path.Get(l.object).([]any)
	return l.try(ctx, path, slices.Insert(slices.Clone(current), at, element))
}

// try sets a value if that gives no new reason to refuse the update.
func (l *landing) try(ctx context.Context, path fieldpath.Path, value any) bool {
	if ctx.Err() != nil || l.attempts >= maxAttempts {
		return false
	}
	candidate, err := path.Set(l.object, value)
	// A field and its only changed child give the same candidate.
	if err != nil || !l.keepsFrozen(candidate, l.object) || reflect.DeepEqual(candidate, l.lastRejected) {
		return false
	}
	l.attempts++
	refusals := l.update.Refusals(candidate)
	if !l.refusals.IsSuperset(refusals) {
		l.lastRejected = candidate
		return false
	}
	l.object, l.refusals = candidate, refusals
	return true
}

func (l *landing) keepsFrozen(candidate, base map[string]any) bool {
	return !slices.ContainsFunc(l.frozen, func(path fieldpath.Path) bool { return !reflect.DeepEqual(path.Get(candidate), path.Get(base)) })
}
