package policy

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy/cost"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// forms make expressions from smaller ones: each $ is any value, and each ? a test. Every priced
// function has one.
var (
	valueForms = []string{
		"$.a", "$.list", "$.text", "$.?list.orValue($)", "$.?a.or($.?text).orValue([])", "$.orValue($)", "$.or($)", "$[?'text'].value()", "$['list']", "$[$]", "$[0]",
		"$ + $", "$ - $", "$ * $", "$ / $", "$ % $", "-$", "? ? $ : $", "[$, $]", "[? $.?a]", "{'a': $, 'list': $}", "{string($): $}", "size($)",
		"$.map(x, @)", "$.filter(x, #)", "$.map(x, #, @)", "$.transformList(k, x, [k, @])", "$.?a.optMap(x, @).orValue($)",
		"$.?list.optMap(x, #).orValue($)",
		"string($) + string($)", "'ab' + $.lowerAscii() + $.upperAscii()", "$.trim()", "$.substring(1)", "$.split('a')", "$.split('')", "[$] + $",
		"int($)", "uint($)", "double($)", "bool($)", "type($)", "duration($)", "timestamp($)",
		"optional.of($).value()", "optional.ofNonZeroValue($).or(optional.none()).orValue($)",
		"sign(quantity($).add(1).sub(2))", "quantity($).asInteger()", "quantity($).asApproximateFloat()", "quantity($).compareTo(quantity('1'))",
		"image($).registry() + image($).repository()", "parseImageReference($).identifier()", "image($).tag() + image($).digest()", "parseServiceAccount($).Name",
	}
	testForms = []string{
		"$ == $", "$ != $", "$ < $", "string($) <= string($)", "$ > $", "$ >= $", "$ in $", "$ in [$, $]", "$ in ['a', 'b']",
		"? && ?", "? || ?", "!?", "has($.a)", "$.?text.hasValue()", "type($) == list",
		"$.all(x, #)", "$.exists(x, #)", "$.exists_one(x, #)", "$.all(k, x, k == x || #)", "$.all(object, size(object) > 0 || ?)",
		"$.startsWith($)", "$.endsWith($)", "$.contains($)", "$.matches('^(a|b)+[0-9]*$')", "matches($, $)",
		"isQuantity($)", "quantity($).isInteger()", "quantity($).isGreaterThan(quantity('1'))", "quantity($).isLessThan(quantity('1'))",
		"isImage($)", "image($).containsDigest()",
	}
	leaves = []string{"object", "object.a", "object.list", "object.text", "oldObject.list", "params.list", "params.text", "'a'", "1", "null"}
)

type writer struct {
	*rand.Rand
	// names are the leaves that may be used.
	names []string
}

func (w writer) pick(choices []string) string { return choices[w.IntN(len(choices))] }

// expand fills a form in. In a loop's body, @ is a value and # a test.
func (w writer) expand(form string, depth int) string {
	body := writer{w.Rand, slices.Concat(w.names, slices.Repeat([]string{"x", "x.list", "x.text"}, 3))}
	var text strings.Builder
	for i, char := range form {
		optional := i > 0 && strings.ContainsRune(".[", rune(form[i-1])) || strings.HasPrefix(form[i:], "? $ :")
		switch {
		case char == '$' && !strings.HasPrefix(form[i:], "$')"):
			text.WriteString(w.value(depth - 1))
		case char == '?' && !optional:
			text.WriteString(w.test(depth - 1))
		case char == '@':
			text.WriteString(body.value(depth - 1))
		case char == '#':
			text.WriteString(body.test(depth - 1))
		default:
			text.WriteRune(char)
		}
	}
	return text.String()
}

func (w writer) value(depth int) string {
	if depth <= 0 || w.IntN(2) == 0 {
		return "dyn(" + w.pick(w.names) + ")"
	}
	return "dyn(" + w.expand(w.pick(valueForms), depth) + ")"
}

func (w writer) test(depth int) string {
	if depth < 0 {
		return w.pick([]string{"true", "false"})
	}
	return "(" + w.expand(w.pick(testForms), depth) + ")"
}

func (w writer) object(depth int) map[string]any {
	object := map[string]any{"text": strings.Repeat("ab", w.IntN(400)), strings.Repeat("k", w.IntN(300)): int64(1)}
	if depth == 0 {
		return object
	}
	list := make([]any, w.IntN(12))
	for i := range list {
		list[i] = []any{w.object(depth - 1), strings.Repeat("a", w.IntN(900)), list[:i:i], "12"}[w.IntN(4)]
	}
	object["list"], object["a"] = list[:min(len(list), 3+3*depth)], w.object(depth-1)
	return object
}

func compileRule(variable, expression string) *Policy {
	source := policyFor("p", "pods")
	source.Spec.Variables = []v1alpha1.Variable{{Name: "v", Expression: variable}}
	source.Spec.Validations = []v1alpha1.Validation{{Expression: expression}}
	return Compile(source)
}

// counted returns what a counted run finds, and what CEL charged for it.
func counted(ctx context.Context, p *Policy, in *Input, param map[string]any) (Result, float64) {
	r := p.newRun(ctx, in, param)
	result := r.judge()
	return result, float64(celconfig.RuntimeCELCostBudget - r.budget)
}

func TestTheShortcutBoundsTheCostAndAgreesWithTheCountedRun(t *testing.T) {
	w := writer{rand.New(rand.NewPCG(1, 2)), leaves}
	inRule := writer{w.Rand, append(slices.Clip(leaves), "variables.v", "variables.v")}
	results := map[bool]int{}
	for range 10 {
		forms := slices.Clone(testForms)
		for _, form := range valueForms {
			// The loop makes the cost depend on the size of the value, and of what is in it.
			forms = append(forms, "dyn("+form+").all(x, x == x) || true", "string(dyn("+form+")) != '' || ?")
		}
		for _, form := range forms {
			variable, expression := w.value(1), inRule.expand(form, 1+w.IntN(2))
			p := compileRule(variable, expression)
			for i := 0; i < 4 && p.maxCost != nil; i++ {
				in, param := NewInput(Request{Object: w.object(2), OldObject: w.object(1)}, nil, nil), w.object(1)
				want, cost := counted(t.Context(), p, in, param)
				bound := in.maxCost(p.maxCost, param)
				if cost > bound {
					t.Fatalf("with v = %s\n%s\ncosts %.0f, over its bound of %.0f", variable, expression, cost, bound)
				}
				got, taken := p.takeShortcut(t.Context(), in, param)
				if taken != (bound <= maxShortcutCost) || taken && fmt.Sprint(got) != fmt.Sprint(want) {
					t.Fatalf("with v = %s\n%s\nthe shortcut gives %v, %v; want %v", variable, expression, got, taken, want)
				}
				if taken {
					results[len(got.Findings) == 0]++
				}
			}
		}
	}
	if results[true] < 500 || results[false] < 500 {
		t.Errorf("too few cases took the shortcut: %v", results)
	}
}

// Random expressions seldom come near their bound. These do, so each price is tried in earnest.
func TestTheBoundIsCloseWhereAllIsAsLargeAsItMayBe(t *testing.T) {
	text := strings.Repeat("a", 2000)
	list := slices.Repeat([]any{map[string]any{"text": text, "list": slices.Repeat([]any{"a"}, 20)}}, 20)
	in := NewInput(Request{Object: map[string]any{"text": text, "list": list, "texts": []any{text}, "keys": map[string]any{text: true}}}, nil, nil)
	for _, expression := range []string{
		"object.text == object.text", "string(object.list[0].text) == '' || object.text.lowerAscii() < object.text.upperAscii()",
		"object.text.trim() + object.text.substring(0) != ''", "object.text.split('').all(x, x == 'a')",
		"object.text.startsWith(object.text)", "object.text.endsWith(object.text)", "object.text.contains(object.text)",
		"object.text.matches('^a+$|^b+$|^c+$')", "isQuantity(object.text)", "isImage(object.text)", "object.texts.all(x, x == x)", "object.keys.all(x, x == x)",
		"object.list.all(x, x.list.all(y, object.text == x.text))", "object.list.all(x, !('b' in object.list.map(y, 'a')))",
		"(object.list + object.list).filter(x, true).map(x, x).all(x, x.text == x.text)", "variables.v.all(x, x.text == x['text'])",
		"{'a': object.text.trim() + object.text.trim()}.a.contains('" + text + "')", "[object.text].all(x, x == x)",
		"object.?list.optMap(x, x.all(y, y.?text.orValue('') == object.text)).value()", "(true ? object.text : '') == object.text",
	} {
		p := compileRule("object.list", expression)
		_, cost := counted(t.Context(), p, in, nil)
		if bound := in.maxCost(p.maxCost, nil); cost > bound || bound > 20*cost {
			t.Errorf("%.100s costs %.0f, and its bound is %.0f; errors: %v", expression, cost, bound, p.Errors)
		}
	}
}

func TestEveryPricedFunctionIsTried(t *testing.T) {
	untried := sets.New(cost.Functions()...)
	w := writer{rand.New(rand.NewPCG(1, 2)), leaves}
	for _, form := range slices.Concat(valueForms, testForms) {
		checked, issues := runEnv().Compile(w.expand(form, 0))
		if issues.Err() != nil {
			t.Fatalf("%s: %v", form, issues.Err())
		}
		ast.PostOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) { delete(untried, e.AsCall().FunctionName()) }))
	}
	if len(untried) > 0 {
		t.Errorf("no form calls %q", sets.List(untried))
	}
}

func TestWhatCannotBeBoundedIsCounted(t *testing.T) {
	for expression, want := range map[string]bool{
		"request.operation == 'CREATE' && variables.v": true,
		"request.userInfo.username.startsWith('a')":    true,

		"request.userInfo.groups.all(g, g != 'a')":     false,
		"namespaceObject.metadata.name.contains('a')":  false,
		"authorizer.path('/').check('get').allowed()":  false,
		"object.list.distinct() == []":                 false,
		"dyn(variables).v":                             false,
		"variables.?v.orValue(true)":                   false,
		"[1].all(variables, .variables.v)":             false,
		"Object{a: 1} == null":                         false,
		"{'a': request.name}.a.matches('^a')":          false,
		"[request].all(r, r.name.matches('^a'))":       false,
		"object.list.transformMap(i, x, x).size() > 0": false,

		"object.?empty.optMap(x, x.all(y, true)).value()":                        true,
		"object.?empty.optMap(x, size(x + object.list) > 0 && x == x).value()":   false,
		"object.?empty.optMap(x, [x]).value().all(y, size(y + object.list) > 0)": false,
	} {
		if p := compileRule("true", expression); (p.maxCost != nil) != want || len(p.Errors) > 0 {
			t.Errorf("%s: bound %v and errors %v; want a bound: %v", expression, p.maxCost, p.Errors, want)
		}
	}
}

func TestTheCostLimitHoldsForAnInputThatOutgrowsTheBound(t *testing.T) {
	p := compileRule("object.list", "variables.v.all(x, object.text.contains(object.text))")
	for size, want := range map[int]string{10: "[]", 200: "[]", 5000: fmt.Sprint([]error{ErrCost})} {
		var errs []error
		object := map[string]any{"list": make([]any, size), "text": strings.Repeat("a", 300)}
		for _, finding := range p.Validate(t.Context(), NewInput(Request{Object: object}, nil, nil)).Findings {
			errs = append(errs, finding.Err)
		}
		if diff := cmp.Diff(want, fmt.Sprint(errs)); diff != "" {
			t.Errorf("%d elements (-want +got):\n%s", size, diff)
		}
	}
}

// CEL charges little for comparing two objects, however large they are.
func TestTheShortcutEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := compileRule("demand.resources", "object.list.all(x, has(variables.v.cpu) || true)")
	in := NewInput(Request{Object: map[string]any{"list": make([]any, 1000)}}, nil, func(context.Context, *Request) (pod.Demand, error) {
		cancel()
		return pod.Demand{}, nil
	})
	if got, taken := p.takeShortcut(ctx, in, nil); !taken || len(got.Findings) != 1 || !errors.Is(got.Findings[0].Err, ErrDeadline) {
		t.Errorf("got %v, %v; want the shortcut to stop with ErrDeadline", got, taken)
	}
}

func TestMessagesThatNearlyUseUpTheBudgetAreAllBuilt(t *testing.T) {
	source := policyFor("p", "pods")
	// Each costs 998 × 998 and a little, so ten fit in the budget, but not beside the shortcut's charge.
	rule := v1alpha1.Validation{Expression: "false", MessageExpression: "string(string(object.text).contains(string(object.text)))"}
	source.Spec.Validations = slices.Repeat([]v1alpha1.Validation{rule}, 10)
	in := NewInput(Request{Object: map[string]any{"text": strings.Repeat("a", 9980)}}, nil, nil)
	var got []string
	for _, finding := range Compile(source).Validate(t.Context(), in).Findings {
		got = append(got, finding.Message)
	}
	if diff := cmp.Diff(slices.Repeat([]string{"true"}, 10), got); diff != "" {
		t.Errorf("messages (-want +got):\n%s", diff)
	}
}

func TestAnObjectCanBeLookedForInAList(t *testing.T) {
	r := compileRule("true", "object in ['a']").newRun(t.Context(), NewInput(Request{Object: map[string]any{}}, nil, nil), nil)
	if value, err := r.eval(r.policy.rules[0].expression); value != types.False {
		t.Errorf("got %v, %v; want false", value, err)
	}
}

func TestBothRunsGiveTheSame(t *testing.T) {
	unknown := errors.New("not known")
	object := map[string]any{"args": []any{unknown}, "maps": []any{map[string]any{"a": 1, "b": 1, "c": 1, "image": unknown}}}
	for expression, want := range map[string]error{
		"object.args.all(i, arg, arg != 'x')":          unknown,
		"object.maps.all(i, m, m.image == 'x')":        unknown,
		"object.maps.all(i, m, m.map(k, k)[0] == 'a')": nil,
		"[].all(x, bytes('a') == b'a')":                nil,
	} {
		p, in := compileRule("true", expression), NewInput(Request{Object: object}, nil, nil)
		slow, _ := counted(t.Context(), p, in, nil)
		quick, taken := p.takeShortcut(t.Context(), in, nil)
		for _, found := range [][]Finding{slow.Findings, quick.Findings} {
			if !taken || (len(found) == 0) != (want == nil) || want != nil && !errors.Is(found[0].Err, want) {
				t.Errorf("%s: got %v, want %v; shortcut taken: %v", expression, found, want, taken)
			}
		}
	}
}
