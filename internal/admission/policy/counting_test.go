package policy

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/google/cel-go/common/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
)

// crowded has the same objects for every look-up.
type crowded struct {
	view.View
	objects *lookup.Objects
}

func (c crowded) Lookup(context.Context, lookup.Query) (*lookup.Objects, error) {
	return c.objects, nil
}

// amongIngresses is a run of one rule, with no time limit, for which lookups.all has 10,000 Ingresses of two hosts each.
func amongIngresses(t *testing.T, expression string) *run {
	ingresses := make([]map[string]any, 10_000)
	for i := range ingresses {
		rules := []any{map[string]any{"host": fmt.Sprint("a", i)}, map[string]any{"host": fmt.Sprint("b", i)}}
		ingresses[i] = map[string]any{"metadata": map[string]any{"namespace": fmt.Sprint("team", i), "name": "web"}, "spec": map[string]any{"rules": rules}}
	}
	source := policyFor("p", "ingresses")
	source.Spec.Lookups = []v1alpha1.Lookup{{Name: "all", APIVersion: "networking.k8s.io/v1", Kind: "Ingress"}}
	source.Spec.Validations = []v1alpha1.Validation{{Expression: expression}}
	cluster := crowded{objects: &lookup.Objects{Table: lookup.NewTable(ingresses...), Namespaced: true}}
	return Compile(source).newRun(t.Context(), NewInput(Request{Object: map[string]any{"namespace": "team", "host": "b9999"}}, cluster, nil), nil)
}

func TestALoopOverTenThousandObjectsIsCountedInLinearTime(t *testing.T) {
	for _, expression := range []string{
		"!lookups.all.list().all(i, i.metadata.namespace == object.namespace || !i.spec.rules.exists(r, r.host == object.host))",
		"size(lookups.all.list().filter(i, i.metadata.namespace.endsWith('999'))) == 10",
	} {
		r := amongIngresses(t, expression)
		value, details, err := r.evalCounted(r.policy.rules[0].expression.full)
		if value != types.True {
			t.Fatalf("%s: got %v, %v; want true", expression, value, err)
		}
		// Each step searches this stack, so its depth tells what a clock on a busy machine would not.
		depth := reflect.ValueOf(details).Elem().FieldByName("costTracker").Elem().FieldByName("stack").Cap()
		if cost := *details.ActualCost(); depth > 100 || cost < 50_000 || cost > 400_000 {
			t.Errorf("%s: the tracker's stack grew to %d, and the cost is %d; want a flat one, and 5 to 40 for each object", expression, depth, cost)
		}
	}
}

func TestAListCostsByItsLength(t *testing.T) {
	r := amongIngresses(t, "lookups.all.list().all(i, size(lookups.all.list()) > 0)")
	if _, err := r.eval(r.policy.rules[0].expression); !errors.Is(err, ErrCost) {
		t.Errorf("got %v, want ErrCost", err)
	}
}
