package policy

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

const itemVarName = "item"

// maxFindings bounds what one rule reports of each sort. All further elements are judged too, and counted.
const maxFindings = 100

// element is what one evaluation of a rule is about. Without forEach it is the zero value, and means the object.
type element struct {
	path fieldpath.Path
	// value is an error where the path is barred.
	value any
}

// forEach compiles a rule's paths. It returns the shapes of their elements too, if spelling is being checked.
func (c *compiler) forEach(at *field.Path, texts []string) (paths []fieldpath.Path, items union) {
	for i, text := range texts {
		path := c.path(at.Index(i), text)
		paths = append(paths, path)
		c.uses[volumesWord] = c.uses[volumesWord] || strings.Contains(text, volumesWord)
		if c.spelling == nil {
			continue
		}
		shapes, _ := c.spelling.object.follow(path)
		if shapes.form() == kinds.List && path != nil && !path[len(path)-1].IsEach() {
			c.fail(at.Index(i), "%s is a list; write %s for each of its elements", path, path.Each())
		}
		if path == nil || len(shapes) == 0 {
			shapes = union{{}}
		}
		items = append(items, shapes...)
	}
	return paths, items
}

// elements yields what a rule is to be evaluated for. An element's path holds only until the next one.
func (r *run) elements(rule *rule) iter.Seq[element] {
	return func(yield func(element) bool) {
		if rule.forEach == nil {
			yield(element{})
			return
		}
		for _, path := range rule.forEach {
			for at, value := range path.Walk(r.in.visibleObject()) {
				if !yield(element{at, value}) {
					return
				}
			}
		}
	}
}

// testElement evaluates a rule for one element.
func (r *run) testElement(rule *rule, e element) (bool, error) {
	r.item, r.reads.object = e.value, r.reads.object || rule.forEach != nil
	if err, barred := e.value.(error); barred {
		return false, err
	}
	return r.test(rule.expression)
}

// isAboutTheInput is for the errors that stand for a part of the input that is not known.
func isAboutTheInput(err error) bool {
	_, isGap := errors.AsType[*pod.Gap](err)
	return isGap || view.IsUnknown(err) || errors.Is(err, ErrNoDemand)
}

// findingSort is the same for findings that do the same to a request.
type findingSort struct{ existing, failed, unknown, aboutTheInput bool }

// ruleFindings keeps the findings of one rule within maxFindings of each sort, so that none hides one that does more.
type ruleFindings struct {
	kept   []Finding
	counts map[findingSort]int
	// last has the index of the latest that was kept of each sort.
	last map[findingSort]int
}

// add calls message only for a broken rule whose finding is kept.
func (f *ruleFindings) add(finding Finding, message func() string) {
	if f.counts == nil {
		f.counts, f.last = map[findingSort]int{}, map[findingSort]int{}
	}
	sort := findingSort{finding.Existing, finding.Err != nil, view.IsUnknown(finding.Err), isAboutTheInput(finding.Err)}
	if f.counts[sort]++; f.counts[sort] > maxFindings {
		return
	}
	if finding.Err == nil {
		finding.Message = message()
	}
	f.last[sort], f.kept = len(f.kept), append(f.kept, finding)
}

func (f *ruleFindings) all() []Finding {
	for sort, count := range f.counts {
		if count > maxFindings && !sort.failed {
			f.kept[f.last[sort]].Message += fmt.Sprintf("; %d more elements break this rule", count-maxFindings)
		}
	}
	return f.kept
}

func nameOf(element any) (name string, named bool) {
	object, _ := element.(map[string]any)
	name, named = object["name"].(string)
	return name, named
}

// Relocate returns the path in one version of an object, to, of what is at path in another. Mutations and controllers add
// elements to lists, and so move the others. Where to lacks the element, the path ends at its list.
func Relocate(path fieldpath.Path, from, to map[string]any) fieldpath.Path {
	var moved fieldpath.Path
	for depth, step := range path {
		index, isIndex := step.Index()
		if !isIndex {
			moved = append(moved, step)
			continue
		}
		source, _ := path[:depth].Get(from).([]any)
		target, _ := moved.Get(to).([]any)
		if index >= len(source) {
			return append(moved, path[depth:]...)
		}
		if index = indexIn(target, source, index); index < 0 {
			return moved
		}
		moved = moved.At(index)
	}
	return moved
}

// indexIn finds source[index] in target, by its name if it has one. It may have gained fields.
func indexIn(target, source []any, index int) int {
	name, named := nameOf(source[index])
	isSame := func(element any) bool {
		if other, _ := nameOf(element); named {
			return other == name
		}
		return holds(source[index], element)
	}
	if index < len(target) && isSame(target[index]) {
		return index
	}
	if found := slices.IndexFunc(target, isSame); found >= 0 || len(target) != len(source) {
		return found
	}
	// It was changed where it stands.
	return index
}
