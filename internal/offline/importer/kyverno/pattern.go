package kyverno

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

// outcome is the result of a pattern, which passes, fails, or is skipped because a condition in it does not hold.
type outcome struct {
	// ok is true unless it fails, and so whenever skipped is.
	ok, skipped expr.Expr
	// global is true if it is skipped by a global anchor that is reached through plain keys alone. The next anchor above it
	// then skips its whole map, as a condition does.
	global expr.Expr
}

func plainOutcome(ok expr.Expr) outcome { return outcome{ok, expr.False, expr.False} }

func (o outcome) passes() expr.Expr { return expr.And(o.ok, expr.Not(o.skipped)) }

// inOrder is the first of the outcomes that does not pass.
func (t *translator) inOrder(outcomes []outcome) outcome {
	rest := plainOutcome(expr.True)
	for _, o := range slices.Backward(outcomes) {
		rest = outcome{
			ok:      t.bounded(expr.And(o.ok, expr.Or(o.skipped, rest.ok))),
			skipped: t.bounded(expr.Or(o.skipped, expr.And(o.ok, rest.skipped))),
			global:  t.bounded(expr.Or(o.global, expr.And(rest.global, o.passes()))),
		}
	}
	return rest
}

// The anchors, as they stand before a key in parentheses.
const (
	conditionAnchor = "("
	globalAnchor    = "<("
	equalityAnchor  = "=("
	negationAnchor  = "X("
	existenceAnchor = "^("
)

var anchored = regexp.MustCompile(`^([<=X^+]?\()(.+)\)$`)

func parseKey(key string) (anchor, name string) {
	if parts := anchored.FindStringSubmatch(strings.TrimSpace(key)); parts != nil {
		return parts[1], parts[2]
	}
	return "", key
}

func hasAnchors(pattern any) bool {
	switch pattern := pattern.(type) {
	case []any:
		return slices.ContainsFunc(pattern, hasAnchors)
	case map[string]any:
		for key, child := range pattern {
			if anchor, _ := parseKey(key); anchor != "" || hasAnchors(child) {
				return true
			}
		}
	}
	return false
}

// anyPattern is true if one of the patterns passes, or all are skipped.
func (t *translator) anyPattern(v value, patterns []any) expr.Expr {
	var passes, skipped []expr.Expr
	for _, pattern := range patterns {
		o := t.match(v, pattern)
		passes, skipped = append(passes, o.passes()), append(skipped, o.skipped)
	}
	return expr.Or(append(passes, expr.And(skipped...))...)
}

// match translates a pattern for a value that exists.
func (t *translator) match(v value, pattern any) outcome {
	if !t.enter() {
		return plainOutcome(expr.False)
	}
	defer t.leave()
	switch pattern := pattern.(type) {
	case map[string]any:
		if v.sort != mapSort && v.sort != anySort {
			return plainOutcome(expr.False)
		}
		return t.matchMap(v, pattern)
	case []any:
		return t.matchList(v, pattern)
	}
	// A scalar pattern is for each element of a list. Where a field with no schema is one after all, the rule
	// fails with an error, so the longer CEL is kept for the fields whose names are plurals.
	if v.sort == listSort || v.sort == anySort && (strings.HasSuffix(v.name, "s") || t.ignoresErrors) {
		return plainOutcome(t.all(asList(v), func(element value) expr.Expr { return t.matchScalar(element, pattern) }))
	}
	return plainOutcome(t.matchScalar(v, pattern))
}

func (t *translator) matchList(list value, patterns []any) outcome {
	switch {
	case len(patterns) == 0, literalValue(patterns[0]).sort == listSort:
		return plainOutcome(t.fail("its pattern for %s is an empty list, or a list of lists; write the rule in CEL", list.name))
	case list.sort != listSort && list.sort != anySort:
		return plainOutcome(expr.False)
	case len(patterns) > 1:
		t.conversion.Note("as in Kyverno, only the first element of the pattern for %s counts", list.name)
	}
	var each outcome
	variable := t.eachOf(list, func(element value) { each = t.match(element, patterns[0]) })
	result := plainOutcome(list.Value().All(variable, each.ok))
	if !each.skipped.IsFalse() {
		result.skipped = expr.And(expr.Binary(expr.Call("size", list.Value()), ">", expr.Name("0")), list.Value().All(variable, each.skipped))
	}
	return result
}

// matchMap keeps Kyverno's order, since a skip hides the failures that would come after it: conditions, the other
// anchors together, the keys that have anchors below them backwards, and the rest.
func (t *translator) matchMap(v value, pattern map[string]any) outcome {
	var conditions, others, nested, rest []outcome
	var othersSkipped []expr.Expr
	for _, key := range slices.Sorted(maps.Keys(pattern)) {
		anchor, name := parseKey(key)
		switch o := t.matchKey(v, anchor, name, pattern[key]); {
		case anchor == conditionAnchor:
			conditions = append(conditions, o)
		case anchor != "" && anchor != globalAnchor:
			others, othersSkipped = append(others, outcome{o.ok, o.global, o.global}), append(othersSkipped, o.skipped)
		case anchor == globalAnchor, hasAnchors(pattern[key]):
			nested = slices.Insert(nested, 0, o)
		default:
			rest = append(rest, o)
		}
	}
	anchors := t.inOrder(others)
	anchors.global = expr.False
	if len(others) > 0 && len(conditions) == 0 {
		anchors.skipped = expr.Or(anchors.skipped, expr.And(othersSkipped...))
	}
	return t.inOrder(slices.Concat(conditions, []outcome{anchors}, nested, rest))
}

func (t *translator) matchKey(parent value, anchor, name string, pattern any) outcome {
	v := parent.field(name)
	switch {
	case strings.Contains(name, "{{"):
		return plainOutcome(t.fail("the key %q of its pattern has a variable; write the rule in CEL", name))
	case expr.HasWildcard(name) && (parent.name == "labels" || parent.name == "annotations"):
		return t.matchWildcardKey(parent, anchor, name, pattern)
	case anchor == negationAnchor:
		return plainOutcome(expr.Not(v.Has()))
	case anchor == existenceAnchor:
		return plainOutcome(expr.Or(expr.Not(v.Has()), t.matchSome(v, pattern)))
	case anchor == "" && pattern == "*":
		return plainOutcome(v.Has())
	}
	return t.withAnchor(anchor, v.Has(), t.match(v, pattern), pattern)
}

// withAnchor extends the outcome for a field that exists to one that may not.
func (t *translator) withAnchor(anchor string, has expr.Expr, inner outcome, pattern any) outcome {
	skipped, global := expr.And(has, inner.skipped), expr.And(has, inner.global)
	switch {
	case anchor == conditionAnchor:
		return outcome{expr.True, expr.Not(expr.And(has, inner.passes())), expr.False}
	case anchor == globalAnchor:
		skipped = expr.And(has, expr.Not(inner.passes()))
		return outcome{expr.True, skipped, skipped}
	case anchor == equalityAnchor, anchor == "" && holdsForAbsent(pattern):
		return outcome{expr.Or(expr.Not(has), inner.ok), skipped, global}
	case anchor != "":
		t.fail("its pattern has the anchor %s), which is only for mutations", anchor)
	}
	return outcome{expr.And(has, inner.ok), skipped, global}
}

// matchSome is true if each of the patterns passes for some element.
func (t *translator) matchSome(list value, pattern any) expr.Expr {
	patterns, isList := pattern.([]any)
	if !isList {
		return t.fail("its anchor ^(%s) needs a list", list.name)
	}
	var found []expr.Expr
	for _, pattern := range patterns {
		found = append(found, t.exists(list, func(element value) expr.Expr { return t.match(element, pattern).passes() }))
	}
	return expr.And(found...)
}

// matchWildcardKey is for a map that exists. It holds every label or annotation that matches to the
// pattern, and takes any one for a condition. Kyverno picks one of them at random.
func (t *translator) matchWildcardKey(parent value, anchor, name string, pattern any) outcome {
	entries, key := parent.Value(), expr.Name("key")
	isNamed := expr.Matches(key, name)
	has := entries.Exists("key", isNamed)
	if anchor == negationAnchor {
		return plainOutcome(expr.Not(has))
	}
	matches := t.matchScalar(computed(expr.Name(parent.Value().Line()+"[key]"), textSort), pattern)
	all := entries.All("key", expr.Or(expr.Not(isNamed), matches))
	switch anchor {
	case equalityAnchor:
		return plainOutcome(all)
	case conditionAnchor, globalAnchor:
		return t.withAnchor(anchor, has, plainOutcome(entries.Exists("key", expr.And(isNamed, matches))), pattern)
	}
	return t.withAnchor(anchor, has, plainOutcome(all), pattern)
}

// sameForEach finds the pattern that a larger one applies to each element of some lists, if it asks nothing else.
// It returns the paths of those elements, and one of them as `item`.
func sameForEach(v value, at fieldpath.Path, pattern any) (paths []string, item value, each any) {
	fields, _ := pattern.(map[string]any)
	var shapes []kinds.Shape
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		anchor, name := parseKey(key)
		child := v.field(name)
		isRequiredAnyway := child.IsCertain() || name == "containers" && len(v.shapes) == 1 && strings.HasSuffix(v.shapes[0].ID(), ".PodSpec")
		list, _ := fields[key].([]any)
		switch {
		case anchor != equalityAnchor && (anchor != "" || !isRequiredAnyway):
			return nil, item, nil
		case len(fields) == 1 && child.sort == mapSort:
			return sameForEach(child, at.Child(name), fields[key])
		case child.sort != listSort || len(list) != 1 || each != nil && !reflect.DeepEqual(each, list[0]):
			return nil, item, nil
		}
		paths, shapes, each = append(paths, at.Child(name).Each().String()), append(shapes, child.child("").shapes...), list[0]
	}
	slices.Sort(paths)
	return paths, value{Field: expr.At(expr.Name("item")), valueType: typeOfShapes(shapes)}, each
}

// commonPath is the deepest field that holds all that some patterns ask for.
func commonPath(v value, patterns []any) (path fieldpath.Path) {
	for {
		names, children := map[string]bool{}, []any{}
		for _, pattern := range patterns {
			fields, isMap := pattern.(map[string]any)
			if !isMap {
				return path
			}
			for key, child := range fields {
				if anchor, name := parseKey(key); anchor != conditionAnchor && anchor != globalAnchor {
					names[name], children = true, append(children, child)
				}
			}
		}
		if len(names) != 1 {
			return path
		}
		name := slices.Collect(maps.Keys(names))[0]
		if v = v.field(name); expr.HasWildcard(name) || len(v.shapes) == 0 {
			return path
		}
		path, patterns = path.Child(name), children
	}
}
