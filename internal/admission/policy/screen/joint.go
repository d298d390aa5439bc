package screen

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/utils/lru"

	"github.com/usher-k8s/usher/internal/admission/policy/cost"
)

const (
	// maxCost is what the screens of one match condition may cost. Of the 1,000,000 that an expression has, it leaves
	// enough for the condition's other tests, of which one may ask the authorizer.
	maxCost = 600_000
	// maxSizeTestLength bounds the tests of sizes in one match condition.
	maxSizeTestLength = 12 << 10

	// A limit is at most widest times the usual size. Screens share a condition only if all can have sharedRoom times that.
	widest     = 64
	sharedRoom = 2
)

// Entry is a screen, and CEL that cannot fail for the requests that it is for.
type Entry struct {
	When   string
	Screen *Screen
}

// CanShare reports whether one match condition has room for the cost of all the screens. It always has for one.
func CanShare(entries []Entry) bool {
	return len(entries) < 2 || newJoint(entries).affords(sharedRoom)
}

// Condition is CEL that is true for a request which some entry is for and does not pass. If the entries cannot
// share it, no request passes.
func Condition(entries []Entry) string {
	j := newJoint(entries)
	limits := j.limits()
	alternatives := make([]string, len(j.groups))
	for i, g := range j.groups {
		if limits == nil {
			alternatives[i] = g.when
			continue
		}
		passes := allOf(g.sizes.test(g.inputs, func(class string, _ shape) int { return limits[class] }))
		for _, s := range g.screens {
			passes = append(passes, s.passes...)
		}
		alternatives[i] = g.when + "\n && !(" + strings.Join(passes.tests(), "\n && ") + ")"
	}
	return strings.Join(alternatives, "\n || ")
}

// joint is the screens of one match condition.
type joint struct {
	groups []*group
	// usual has the usual size of each class that has a limit.
	usual map[string]int
	// depth has the most steps that lead to a place of each class.
	depth map[string]int
	// sizeTestLength is that of all the groups' tests of sizes.
	sizeTestLength int
}

// group is the screens for the same requests, which share one test of sizes.
type group struct {
	when    string
	inputs  *inputs
	screens []*Screen
	sizes   sizeTree
	// sizeCost is nil if the test of sizes is not one that an API server takes.
	sizeCost *cost.PlaceBound
}

func newJoint(entries []Entry) *joint {
	j := &joint{usual: map[string]int{}, depth: map[string]int{}}
	for _, e := range entries {
		i := slices.IndexFunc(j.groups, func(g *group) bool { return g.when == e.When && g.inputs.key == e.Screen.inputs.key })
		if i < 0 {
			i, j.groups = len(j.groups), append(j.groups, &group{when: e.When, inputs: e.Screen.inputs})
		}
		g := j.groups[i]
		g.screens = append(g.screens, e.Screen)
		for _, place := range slices.Concat(e.Screen.own.Places, e.Screen.inUsher.Places) {
			g.sizes.add(place)
			j.depth[place.Class()] = max(j.depth[place.Class()], len(place))
		}
	}
	for _, g := range j.groups {
		if g.sizes.loops() > maxLoops {
			continue
		}
		test := g.sizes.test(g.inputs, func(class string, s shape) int {
			j.usual[class] = max(j.usual[class], usualSize(s))
			return math.MaxInt16
		})
		if j.sizeTestLength += len(test); j.sizeTestLength <= maxSizeTestLength {
			g.sizeCost = sizeCostOf(test)
		}
	}
	return j
}

// sizeCosts spares most compiling, since many policies need the same sizes tested.
var sizeCosts = lru.New(256)

func sizeCostOf(test string) *cost.PlaceBound {
	if known, found := sizeCosts.Get(test); found {
		return known.(*cost.PlaceBound)
	}
	bound, _ := boundOf(test)
	sizeCosts.Add(test, bound)
	return bound
}

// cost is the most that the screens can cost together, or one of their policies in Usher.
func (j *joint) cost(limits map[string]int) float64 {
	var together, inUsher float64
	for _, g := range j.groups {
		if g.sizeCost == nil {
			return math.Inf(1)
		}
		together += g.sizeCost.At(limits)
		for _, s := range g.screens {
			together, inUsher = together+s.own.At(limits), max(inUsher, s.inUsher.At(limits))
		}
	}
	return max(together, inUsher)
}

// times gives each class a multiple of its usual size.
func (j *joint) times(factor int) map[string]int {
	limits := maps.Clone(j.usual)
	for class, usual := range limits {
		if usual > 1 {
			limits[class] *= factor
		}
	}
	return limits
}

func (j *joint) affords(factor int) bool { return j.cost(j.times(factor)) <= maxCost }

// limits starts with the usual sizes, and doubles each in turn for as long as the cost allows. The outer lists have the first
// turn, since a pod with many containers is likelier than a container with many ports. It is nil if even the usual sizes cost too much.
func (j *joint) limits() map[string]int {
	if !j.affords(1) {
		return nil
	}
	limits := j.times(1)
	growing := slices.SortedFunc(maps.Keys(j.usual), func(a, b string) int { return cmp.Or(cmp.Compare(j.depth[a], j.depth[b]), cmp.Compare(a, b)) })
	for factor := 1; factor < widest; factor *= 2 {
		var grown []string
		for _, class := range growing {
			if limits[class] *= 2; j.usual[class] > 1 && j.cost(limits) <= maxCost {
				grown = append(grown, class)
			} else {
				limits[class] /= 2
			}
		}
		growing = grown
	}
	return limits
}
