package policy

import (
	"errors"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
)

// engine is whatever evaluates a policy in a cluster: Usher, or the API server itself. It has all
// that differs between the two.
type engine interface {
	// sees reports whether a request reaches the engine at all.
	sees(*Request) bool
	// hasExceptions reports whether a PolicyException can waive the engine's policies.
	hasExceptions() bool
	// knowsExistingViolations reports whether an update may keep what the stored object breaks.
	knowsExistingViolations() bool
	// deniesUnconfigured reports whether a policy that does not compile, or lacks its parameters,
	// denies whatever its validation actions are.
	deniesUnconfigured() bool
	// hidesNamespaceFromConditions reports whether namespaceObject is null in a match condition.
	hidesNamespaceFromConditions() bool
	// applyMutations runs a policy's mutations.
	applyMutations(*run) error
}

// usherEngine makes every mutation safe to run on its own result.
type usherEngine struct{}

func (usherEngine) sees(r *Request) bool               { return !r.Exempt }
func (usherEngine) hasExceptions() bool                { return true }
func (usherEngine) knowsExistingViolations() bool      { return true }
func (usherEngine) deniesUnconfigured() bool           { return false }
func (usherEngine) hidesNamespaceFromConditions() bool { return false }

func (e usherEngine) applyMutations(r *run) error {
	before := r.in
	if err := r.eachMutation(e.apply); err != nil || r.in == before {
		return err
	}
	// An error in the second round, such as from moving what is gone, changes nothing either.
	again := r.policy.newRun(r.ctx, r.in, r.param)
	if ok, _ := again.applies(); ok && again.eachMutation(e.apply) == nil && !reflect.DeepEqual(again.in.Object, r.in.Object) {
		return errors.New("its mutations change their own result, and would on every update; add a match condition that is false once they are done")
	}
	return nil
}

func (usherEngine) apply(r *run, m mutator) (map[string]any, error) {
	if m.patchType != admissionregistrationv1.PatchTypeJSONPatch {
		patch, s, err := r.configuration(m.expression)
		if err != nil {
			return nil, err
		}
		return s.Merge(r.in.Object, patch)
	}
	operations, err := r.operations(m.expression)
	if err != nil {
		return nil, err
	}
	// What an earlier pass inserted or removed is not done again.
	return applyOperations(r.withoutRepeats(operations), r.in.Object, jsonpatch.ApplyOptions{AllowMissingPathOnRemove: true})
}
