package screen

import (
	"slices"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

const itemName = "item"

// elements is a list, and the path that leads on from each of its elements to those of a rule.
type elements struct {
	list value
	rest fieldpath.Path
}

// eachElement is true if test is for each value that paths reach in from. Paths that end alike share one loop, so a rule
// on three lists of containers is written out once.
func (s scope) eachElement(from value, paths []fieldpath.Path, test func(scope) value) value {
	var groups []elements
	for _, path := range paths {
		next := s.firstList(from, path)
		if i := slices.IndexFunc(groups, func(g elements) bool { return slices.Equal(g.rest, next.rest) }); i >= 0 {
			groups[i].list = s.operator("+", groups[i].list, next.list)
		} else {
			groups = append(groups, next)
		}
	}
	var loops []value
	var texts []string
	var yes conjunction
	for _, g := range groups {
		v := s.loopOver(g.list, itemName, func(s scope, variable string) value {
			if len(g.rest) == 0 {
				return testEach("all", g.list, variable, test(s))
			}
			return testEach("all", g.list, variable, s.eachElement(s.name(itemName), []fieldpath.Path{g.rest}, test))
		})
		loops, texts, yes = append(loops, v), append(texts, v.text), yes.and(v.whenTrue())
	}
	all := computed(and(texts...), boolean, loops...)
	all.yes = yes
	return all
}

// firstList follows a path to its first [*]. One that has none gives a list of its one value, if that is there.
func (s scope) firstList(from value, path fieldpath.Path) elements {
	for i, step := range path {
		key, isKey := step.Key()
		switch {
		case isKey:
			_, present := from.shape.field(key)
			from = s.member(from, key, !present || !from.shape.is(mapKind))
		case !step.IsEach():
			return elements{list: s.fail("its forEach has an index")}
		case from.shape.has(optionalKind):
			return elements{s.require(s.orValue(from, value{text: "[]", shape: holding(listKind, nil)}), listKind), path[i+1:]}
		default:
			return elements{s.require(from, listKind), path[i+1:]}
		}
	}
	if from.shape.has(optionalKind) {
		return elements{list: computed("[?"+from.text+"]", holding(listKind, from.shape.contents(optionalKind)), from)}
	}
	return elements{list: computed("["+from.text+"]", holding(listKind, from.shape), from)}
}
