package policy

import (
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/cel/mutation"
)

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	From  string `json:"from,omitempty"`
	Value any    `json:"value"`
}

func (r *run) operations(e *expression) ([]operation, error) {
	value, err := r.eval(e)
	if err != nil {
		return nil, err
	}
	errType := errors.New("it must give a list of JSONPatch")
	list, ok := value.(traits.Lister)
	if !ok {
		return nil, errType
	}
	var operations []operation
	room := jsonRoom(maxValueSize)
	for elements := list.Iterator(); elements.HasNext() == types.True; {
		patch, ok := elements.Next().(*mutation.JSONPatchVal)
		if !ok {
			return nil, errType
		}
		op := operation{Op: patch.Op, Path: patch.Path, From: patch.From}
		if patch.Val != nil {
			if op.Value, err = room.convert(patch.Val); err != nil {
				return nil, fmt.Errorf("value for %s: %w", patch.Path, err)
			}
		}
		operations = append(operations, op)
	}
	return operations, nil
}

// applyOperations leaves the object as it is if one of the operations is a test that fails.
func applyOperations(operations []operation, object map[string]any, options jsonpatch.ApplyOptions) (map[string]any, error) {
	if len(operations) == 0 {
		return object, nil
	}
	encoded, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	document, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	options.SupportNegativeIndices, options.EscapeHTML, options.AccumulatedCopySizeLimit = true, true, maxValueSize
	document, err = patch.ApplyWithOptions(document, &options)
	if errors.Is(err, jsonpatch.ErrTestFailed) {
		return object, nil
	} else if err != nil {
		return nil, err
	}
	var patched map[string]any
	err = json.Unmarshal(document, &patched)
	return patched, err
}
