package expr

import (
	"cmp"
	"strings"
	"testing"
)

func TestWriting(t *testing.T) {
	a, b, object := Name("a"), Name("b"), At(Name("object"))
	outer, inner := object.Child("spec"), object.Child("spec", "x/y")
	for want, e := range map[string]Expr{
		"a":                                  And(True, a, Or(False, a)),
		"false":                              And(a, False),
		"!a || !b":                           Not(And(a, b)),
		"a.exists(x, x != b)":                Not(a.All("x", Binary(Name("x"), "==", b))),
		"!(a // why\n) && b":                 And(Not(Verbatim("a // why")), b),
		"(a ? b : a).size()":                 If(a, b, a).Method("size"),
		"object.?spec[?'x/y'].hasValue()":    And(outer.Has(), inner.Has()),
		"!object.?spec[?'x/y'].hasValue()":   Or(Not(outer.Has()), Not(inner.Has())),
		"has(object.spec) && has(object.sp)": And(outer.Has(), object.Child("sp").Has()),
		"object.?spec[?0].orValue(a)":        outer.Element(0).OrValue(a),
		"a in ['x', 'y'] || a.endsWith('z')": Matches(a, "x", "*z", "y"),
		`a.matches('(?s)^.\\..*x$')`:         Matches(a, "?.*x"),
		`["it's", '"\n']`:                    Strings([]string{"it's", "\"\n"}),
		"[dyn(1), dyn(1.0), dyn({'a': []})]": JSON([]any{int64(1), 1.0, map[string]any{"a": []any{}}}),
	} {
		if got := e.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRewriteTouchesOnlyVariables(t *testing.T) {
	replace := func(use Use) (string, int) {
		switch {
		case use.Path[0] != "a":
			return "", 0
		case use.IsCall:
			return "call(" + strings.Join(use.Args, "|") + ")", len(use.Path)
		}
		return "z", 1
	}
	for text, want := range map[string]string{
		"a.b + x.a + x.?a + aa":         "z.b + x.a + x.?a + aa",
		`'a' + "\"a" + r'\' + a // a`:   `'a' + "\"a" + r'\' + z // a`,
		"'''a\n'a''' + a":               "'''a\n'a''' + z",
		"a.f([1, 2], a.f(a), ',').size": "call([1, 2]|call(z)|',').size",
		"a.f(":                          "call()",
	} {
		if got := Rewrite(text, replace); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestCompleteOptionals(t *testing.T) {
	for text, want := range map[string]string{
		"a.b.c.orValue({}).d.orValue(1)":   "a.b.?c.orValue({}).?d.orValue(1)",
		"a.b[c[0]].orValue(1)":             "a.b[?c[0]].orValue(1)",
		"x ? variables.a.b.orValue(1) : 2": "x ? variables.a.?b.orValue(1) : 2",
		"a.?b.c.orValue(1)":                "",
		"a[?0].c.orValue(1)":               "",
		"a.orValue(f(b).orValue(1))":       "",
		"variables.a.orValue(1)":           "",
		"'a.b.orValue(1)'":                 "",
	} {
		if got := CompleteOptionals(text); got != cmp.Or(want, text) {
			t.Errorf("%q: got %q", text, got)
		}
	}
}
