package check

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/usher-k8s/usher/internal/offline/report"
)

// pairing finds the base's version of each object.
type pairing struct {
	// left has the base's objects that have no partner yet.
	left map[pairKey][]*item
	// now and before have the scopes by their names.
	now, before map[string]*checker
	// moves counts the objects that went from a scope of the base to one of the input.
	moves map[[2]*checker]int
}

// pairKey has the prefix of an object whose name is yet to be generated.
type pairKey struct {
	identity
	prefix string
}

func keyOf(it *item) pairKey {
	if it.key.Name == "" {
		return pairKey{it.id(), it.source.GenerateName}
	}
	return pairKey{identity: it.id()}
}

func scopesByName(r *run) map[string]*checker {
	scopes := map[string]*checker{}
	for _, c := range r.scopes {
		scopes[c.name] = c
	}
	return scopes
}

// pair says of each item what the change does to it, and finds what it removes. The surest pairs are made first.
func (r *run) pair(items []*item) {
	if !r.isChange() {
		return
	}
	earlier := r.comparison.earlier
	p := &pairing{left: map[pairKey][]*item{}, now: scopesByName(r), before: scopesByName(earlier), moves: map[[2]*checker]int{}}
	// Most objects stay in their scope, and are found there without a look at every other.
	inScope := map[string]map[pairKey][]*item{}
	for _, c := range earlier.scopes {
		inScope[c.name] = map[pairKey][]*item{}
		for _, old := range c.items {
			inScope[c.name][keyOf(old)] = append(inScope[c.name][keyOf(old)], old)
		}
	}
	hasName := func(it, _ *item) bool { return it.key.Name != "" }
	for _, fits := range []func(it, old *item) bool{saysTheSame, hasName} {
		for _, it := range items {
			p.take(inScope[it.scope.name], it, fits)
		}
	}
	for _, c := range earlier.scopes {
		for key, left := range inScope[c.name] {
			p.left[key] = append(p.left[key], left...)
		}
	}
	followsOthers := func(it, old *item) bool { return hasName(it, old) && p.moves[[2]*checker{old.scope, it.scope}] > 0 }
	for _, fits := range []func(it, old *item) bool{saysTheSame, followsOthers, hasName} {
		for _, it := range items {
			p.take(p.left, it, func(it, old *item) bool { return fits(it, old) && p.mayMove(old.scope, it.scope) })
		}
	}
	for _, it := range items {
		switch {
		case it.earlier == nil:
			it.result.Change = report.Added
		case saysTheSame(it, it.earlier) && it.source.UnrenderedInputs == it.earlier.source.UnrenderedInputs:
			it.result.Change = report.Unchanged
		default:
			it.result.Change = report.Changed
		}
	}
	r.findSuccessors(p)
	r.findRemoved(p)
}

func (p *pairing) take(from map[pairKey][]*item, it *item, fits func(it, old *item) bool) {
	if it.earlier != nil {
		return
	}
	key := keyOf(it)
	if i := slices.IndexFunc(from[key], func(old *item) bool { return fits(it, old) }); i >= 0 {
		it.earlier = from[key][i]
		if i == 0 {
			from[key] = from[key][1:]
		} else {
			from[key] = slices.Delete(from[key], i, i+1)
		}
		p.moves[[2]*checker{it.earlier.scope, it.scope}]++
	}
}

func saysTheSame(it, old *item) bool {
	if bytes.Equal(it.source.JSON, old.source.JSON) {
		return true
	}
	var now, before any
	return decodeExactly(it.source.JSON, &now) && decodeExactly(old.source.JSON, &before) && digestOf(now) == digestOf(before)
}

func decodeExactly(data []byte, into *any) bool {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into) == nil
}

// mayMove is false between scopes that are for different clusters. What leaves staging is new to production.
func (p *pairing) mayMove(from, to *checker) bool {
	if then := p.before[to.name]; then != nil && then != from && from.files.isAlternativeTo(then.files) {
		return false
	}
	now := p.now[from.name]
	return now == nil || now == to || !now.files.isAlternativeTo(to.files)
}

// findSuccessors gives a scope that is gone the new one that took most of its objects, or else an empty one.
func (r *run) findSuccessors(p *pairing) {
	successors, most := map[*checker]*checker{}, map[*checker]int{}
	for move, count := range p.moves {
		from, to := move[0], move[1]
		if p.before[to.name] == nil && (count > most[from] || count == most[from] && to.name < successors[from].name) {
			successors[from], most[from] = to, count
		}
	}
	for _, from := range r.comparison.earlier.scopes {
		if now := p.now[from.name]; now != nil {
			successors[from] = now
		} else if successors[from] == nil {
			successors[from] = r.newChecker(from.name, r.schemas.serverFor(from.name))
			r.scopes = append(r.scopes, successors[from])
		}
		successors[from].predecessors = append(successors[from].predecessors, from)
	}
	r.comparison.successors = successors
}

// findRemoved leaves out an object that the base had twice, and that its cluster still gets.
func (r *run) findRemoved(p *pairing) {
	for _, from := range r.comparison.earlier.scopes {
		successor := r.comparison.successors[from]
		stays := func(it *item) bool {
			return it.scope == successor || it.earlier != nil && it.earlier.scope != from && !from.files.isAlternativeTo(it.earlier.scope.files)
		}
		for _, old := range from.items {
			if old.err == nil && old.key.Name != "" && slices.Contains(p.left[keyOf(old)], old) && !slices.ContainsFunc(r.input.items[old.id()], stays) {
				r.comparison.removed = append(r.comparison.removed, old)
			}
		}
	}
}
