package celcompile_test

import (
	"strings"
	"testing"

	"github.com/google/cel-go/cel"

	"github.com/usher-k8s/usher/internal/kube/celcompile"
)

func TestAnUntypedOptionalEntryIsAnIssue(t *testing.T) {
	env, err := cel.NewEnv(cel.Variable("object", cel.DynType), cel.OptionalTypes(), cel.HomogeneousAggregateLiterals())
	if err != nil {
		t.Fatal(err)
	}
	for text, compiles := range map[string]bool{"[?object.a]": false, "{?'a': object.a}": false, "[?object.?a]": true} {
		if _, issues := celcompile.In(env, text); (issues.Err() == nil) != compiles || !compiles && !strings.Contains(issues.String(), "needs an optional") {
			t.Errorf("%s: got %v; want it to compile: %v", text, issues.Err(), compiles)
		}
	}
}
