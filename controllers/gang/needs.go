package gang

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/gang"
)

// podSet is a gang.Set with what Usher expects its template to become.
type podSet struct {
	gang.Set
	shape      gang.Shape
	charge     budget.Charge
	containers map[string]corev1.ResourceList
}

// need is a number of places for the pods of one set.
type need struct {
	set   *podSet
	shape gang.Shape
	count int64
	// sample is a real pod of the shape, if that is not what the set was expected to have.
	sample *member
}

// remainingFunc says how many pods of a set are to run at once, now that some have succeeded.
type remainingFunc func(atOnce, succeeded int64) int64

// needsOf returns the places for each of a gang's pods that has not started. The real pods have the last
// word on their shape, since operators and other webhooks add to them.
func needsOf(sets []podSet, members []*member, remaining remainingFunc) (needs []need) {
	for i, own := range membersBySet(sets, members) {
		set := &sets[i]
		first := len(needs)
		add := func(like *member, count int64) {
			n := need{set: set, shape: set.shape, count: count}
			if like != nil && like.shape != set.shape {
				n.shape, n.sample = like.shape, like
			}
			if same := slices.IndexFunc(needs[first:], func(other need) bool { return other.shape == n.shape }); same >= 0 {
				needs[first+same].count += count
			} else if count > 0 {
				needs = append(needs, n)
			}
		}
		var newest *member
		var done int64
		for _, m := range own {
			switch newest = m; m.phase {
			case waiting:
				add(m, 1)
			case succeeded:
				done++
			}
		}
		// The rest are yet to be created.
		add(newest, max(remaining(set.Count, done)-(int64(len(own))-done), 0))
	}
	return needs
}

// membersBySet returns the members of each set. No operator says which template a pod is from, so each goes
// to the set that it is most like, and among equals to one that lacks a pod.
func membersBySet(sets []podSet, members []*member) [][]*member {
	divided := make([][]*member, len(sets))
	for _, m := range members {
		best, bestScore := -1, -1
		for i := range sets {
			score := 2 * sets[i].similarity(m)
			if int64(len(divided[i])) < sets[i].Count {
				score++
			}
			if score > bestScore {
				best, bestScore = i, score
			}
		}
		if best >= 0 {
			divided[best] = append(divided[best], m)
		}
	}
	return divided
}

// similarity weighs labels above containers, and those above sizes, which an edit is likeliest to change.
func (s *podSet) similarity(m *member) (score int) {
	named, sized := true, true
	for name, requests := range s.containers {
		own, found := m.containers[name]
		named, sized = named && found, sized && quota.Equals(own, requests)
	}
	for _, like := range []bool{labels.SelectorFromValidatedSet(s.Template.Labels).Matches(m.labels), named, sized, s.shape == m.shape} {
		if score *= 2; like {
			score++
		}
	}
	return score
}

func total(needs []need) (count int64) {
	for _, n := range needs {
		count += n.count
	}
	return count
}
