package kyverno

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

// maxLoopPaths is half of what a rule's forEach takes, as a Policy for workloads has each path twice.
const maxLoopPaths = 8

// objectLists matches a list of the object, or several of one parent, as in request.object.spec.[a, b][].
var objectLists = regexp.MustCompile(`^request\.object((?:\.\w+)*)\.(?:(\w+)(?:\[\*?\])?|\[([\w, ]+)\]\[\])(?: *\|\| *` + "`\\[\\]`)?$")

// asForEach makes a rule with forEach, whose findings name their elements. That takes a foreach
// whose entries all ask the same of lists in the object.
func (t *translator) asForEach(c check, text string) (converted v1alpha1.Validation, ok bool) {
	if !c.isLoop() || t.object().Value().Line() != "object" {
		return converted, false
	}
	var paths []string
	for _, entry := range c.ForEach {
		lists := t.listsOf(entry)
		if len(lists) == 0 {
			return converted, false
		}
		for _, list := range lists {
			item := value{Field: expr.At(expr.Name("item")), valueType: list.element}
			each := t.checkElement(entry, item, text)
			one := v1alpha1.Validation{Expression: t.bounded(each.holds).String(), Message: text}
			if each.isDynamic {
				one.MessageExpression = t.bounded(each.message).String()
			}
			if entry.Pattern != nil && entry.isAbout(item) {
				one.FieldPath = commonPath(item, []any{entry.Pattern}).String()
			}
			differs := one.Expression != converted.Expression || one.MessageExpression != converted.MessageExpression || one.FieldPath != converted.FieldPath
			if len(paths) > 0 && differs || len(paths) == maxLoopPaths || slices.Contains(paths, list.path) {
				return converted, false
			}
			converted, paths = one, append(paths, list.path)
		}
	}
	converted.ForEach = paths
	return converted, len(paths) > 0
}

// objectList is a list in the object, by the path of its elements.
type objectList struct {
	path    string
	element valueType
}

// listsOf returns nothing unless the entry loops over whole lists that the object's schema has.
func (t *translator) listsOf(entry forEach) (lists []objectList) {
	found := objectLists.FindStringSubmatch(entry.query())
	if found == nil {
		return nil
	}
	for name := range strings.SplitSeq(found[2]+found[3], ",") {
		path, list := strings.TrimPrefix(found[1]+"."+strings.TrimSpace(name), "."), t.object()
		for field := range strings.SplitSeq(path, ".") {
			list = list.field(field)
		}
		if list.sort != listSort || list.child("").sort == listSort {
			return nil
		}
		lists = append(lists, objectList{path + "[*]", list.child("")})
	}
	return lists
}

func (f forEach) query() string {
	query := strings.TrimSpace(f.List)
	if strings.HasPrefix(query, "{{") {
		query = strings.TrimSuffix(strings.TrimPrefix(query, "{{"), "}}")
	}
	return strings.TrimSpace(query)
}

// isAbout reports whether the entry's patterns apply to the element, and not to the whole object.
func (f forEach) isAbout(element value) bool {
	return (f.ElementScope == nil || *f.ElementScope) && (element.sort == mapSort || element.sort == anySort)
}

func (t *translator) checkElement(entry forEach, element value, text string) translated {
	defer t.withContext(nil)()
	t.names["element"], t.names["element"+strconv.Itoa(t.loops)] = element, element
	t.loops++
	defer func() { t.loops-- }()
	t.withContext(entry.Context)
	subject := element
	if !entry.isAbout(element) {
		subject = t.object()
	}
	applies := t.conditions(entry.Preconditions)
	each := t.check(entry.check, subject, text)
	each.holds = expr.Or(expr.Not(applies), each.holds)
	return each
}

// forEachEntry has the message of the first entry that does not hold.
func (t *translator) forEachEntry(entries []forEach, text string) translated {
	result := translated{holds: expr.True, message: expr.String(text)}
	if len(entries) == 0 || !t.enter() {
		result.holds = t.fail("it has nothing to validate; give it a pattern, anyPattern, deny, foreach, podSecurity or cel")
		return result
	}
	defer t.leave()
	for i, entry := range slices.Backward(entries) {
		one := t.forEach(entry, text)
		if i < len(entries)-1 && one.message.Line() != result.message.Line() {
			one.message = expr.If(one.holds, result.message, one.message)
		}
		result = translated{t.bounded(expr.And(one.holds, result.holds)), t.bounded(one.message), one.isDynamic || result.isDynamic}
	}
	return result
}

func (t *translator) forEach(entry forEach, text string) translated {
	list := t.bareQuery(entry.query())
	if list.sort != listSort {
		list.Field = expr.At(expr.If(list.Has(), asList(list).Value(), expr.List()))
		list.valueType = listOf(list.valueType)
	}
	var each translated
	variable := t.eachOf(list, func(element value) { each = t.checkElement(entry, element, text) })
	// Kyverno skips an entry whose list it cannot compute.
	elements := expr.If(expr.And(list.needs...), list.OrValue(expr.List()), expr.List())
	if expr.Mentions(each.message.Line(), variable) {
		each.message = expr.Name(elements.Macro("filter", variable, expr.Not(each.holds)).Macro("map", variable, each.message).String() + "[0]")
	}
	each.holds = elements.All(variable, each.holds)
	return each
}
