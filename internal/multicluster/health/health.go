// Package health reads the status and health of an object, by built-in rules or by a Work's CEL.
package health

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Verdict is an object's health, and why.
type Verdict struct {
	Health  v1alpha1.Health
	Message string
	// Ended means that the object has finished for good. No interpreter can say so, since a share would come back.
	Ended bool
	// Until, if set, is when the verdict changes although the object does not.
	Until time.Time
}

func healthy(message string) Verdict {
	return Verdict{Health: v1alpha1.HealthHealthy, Message: message}
}
func unhealthy(message string) Verdict {
	return Verdict{Health: v1alpha1.HealthUnhealthy, Message: message}
}
func unknown(message string) Verdict {
	return Verdict{Health: v1alpha1.HealthUnknown, Message: message}
}

// Rules judge one of a Work's objects.
type Rules struct {
	Interpreters []v1alpha1.Interpreter
	// Workload is the object's kind, if that runs once.
	Workload Workload
	Now      time.Time
}

// Read returns an object's status, which may share memory with the object, and its health. The
// interpreter for its kind overrides either, and stops when ctx ends. One that fails makes the
// health Unknown. Of an object that has ended, it can only say whether that succeeded or failed.
func (r Rules) Read(ctx context.Context, object *unstructured.Unstructured) (map[string]any, Verdict) {
	builtIn := r.builtIn(ctx, object)
	status, interpreted := r.interpret(ctx, object)
	switch {
	case interpreted == nil:
		return status, builtIn
	case !builtIn.Ended:
		return status, *interpreted
	case interpreted.Health == v1alpha1.HealthSucceeded || interpreted.Health == v1alpha1.HealthFailed:
		return status, ended(interpreted.Health, interpreted.Message)
	}
	return status, builtIn
}

// interpret has no verdict where the built-in one holds.
func (r Rules) interpret(ctx context.Context, object *unstructured.Unstructured) (map[string]any, *Verdict) {
	var in v1alpha1.Interpreter
	for _, candidate := range r.Interpreters {
		if kind := object.GroupVersionKind(); candidate.Group == kind.Group && candidate.Kind == kind.Kind {
			in = candidate
		}
	}
	status, err := readStatus(ctx, object, in.Status)
	if err != nil {
		return nil, new(unknown("the interpreter's status failed: " + err.Error()))
	} else if in.Health == "" {
		return status, nil
	}
	value, err := evaluate(ctx, in.Health, object)
	var health v1alpha1.Health
	if err == nil {
		health, err = toHealth(value)
	}
	if err != nil {
		return status, new(unknown("the interpreter's health failed: " + err.Error()))
	}
	return status, &Verdict{Health: health, Message: fmt.Sprintf("the interpreter says %s", health)}
}

func readStatus(ctx context.Context, object *unstructured.Unstructured, expression string) (map[string]any, error) {
	if expression == "" {
		status, _ := object.Object["status"].(map[string]any)
		return status, nil
	}
	value, err := evaluate(ctx, expression, object)
	if err != nil {
		return nil, err
	}
	fields, ok := value.(traits.Mapper)
	if !ok {
		return nil, fmt.Errorf("gives %s, but must give a map", value.Type().TypeName())
	}
	status, err := mapToJSON(fields, new(maxResult))
	if err != nil {
		return nil, err
	}
	if _, err := json.Marshal(status); err != nil {
		return nil, errors.New("gives a number that is not finite; check the divisor")
	}
	return status, nil
}
