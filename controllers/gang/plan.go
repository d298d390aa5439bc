package gang

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

type request = provreqv1.ProvisioningRequest

// plan is the next step for one gang. A gang has one request as a rule, and gets another when it grows.
type plan struct {
	// release are the requests to delete.
	release []*request
	// start gives each waiting member its request. It is empty unless there is a place for every pod.
	start map[*member]*request
	// missing are the places that the gang lacks. pending asks for just those, or is nil.
	missing []need
	pending *request
	// ended is the last request that came to nothing, while places are missing.
	ended *request
	// otherGate is a scheduling gate on a waiting member. Until it is lifted, the gang neither asks nor starts.
	otherGate string
}

// places counts places by their shape.
type places map[gang.Shape]int64

func (p places) total() (count int64) {
	for _, n := range p {
		count += n
	}
	return count
}

func placesIn(r *request) places {
	all := places{}
	for i, shape := range gang.RecordOf(r).Shapes {
		if i < len(r.Spec.PodSets) {
			all[shape] += int64(r.Spec.PodSets[i].Count)
		}
	}
	return all
}

func placesFor(needs []need) places {
	all := places{}
	for _, n := range needs {
		all[n.shape] += n.count
	}
	return all
}

// holding is a request that has places, and those of them that no pod has.
type holding struct {
	*request
	spare places
	// handingOver means that one of its pods has yet to get its node.
	handingOver bool
}

func holdingOf(r *request, members []*member) holding {
	h := holding{request: r, spare: placesIn(r)}
	reuses := r.Spec.Parameters[reserve.KeepPlaces] == reserve.KeepAlways
	var resized int64
	for _, m := range members {
		if m.request != r.Name || m.phase == waiting || m.phase == succeeded && reuses {
			continue
		}
		h.handingOver = h.handingOver || m.phase == starting
		if h.spare[m.shape] > 0 {
			h.spare[m.shape]--
		} else {
			resized++
		}
	}
	for _, shape := range slices.Sorted(maps.Keys(h.spare)) {
		taken := min(h.spare[shape], resized)
		h.spare[shape], resized = h.spare[shape]-taken, resized-taken
	}
	return h
}

// planFor takes a gang's requests oldest first.
func planFor(needs []need, members []*member, requests []*request) (p plan) {
	var held []holding
	var others []*request
	for _, r := range requests {
		if gang.HasPlaces(r) {
			held = append(held, holdingOf(r, members))
		} else {
			others = append(others, r)
		}
	}
	gated := waitingOf(members)
	for i := surplus(needs, held, len(gated) > 0); i >= 0; i = surplus(needs, held, len(gated) > 0) {
		p.release, held = append(p.release, held[i].request), slices.Delete(held, i, i+1)
	}

	p.missing, _ = subtract(needs, held)
	for _, r := range slices.Backward(others) {
		switch over := reserve.IsOver(r); {
		case !over && p.pending == nil && len(p.missing) > 0 && maps.Equal(placesIn(r), placesFor(p.missing)):
			p.pending = r
		case over && p.pending == nil && p.ended == nil && len(p.missing) > 0:
			p.ended = r
		default:
			p.release = append(p.release, r)
		}
	}
	if i := slices.IndexFunc(gated, func(m *member) bool { return m.otherGate != "" }); i >= 0 {
		p.otherGate = gated[i].otherGate
	}
	if len(p.missing) > 0 || p.otherGate != "" {
		return p
	}
	p.start = map[*member]*request{}
	for _, m := range gated {
		if i := slices.IndexFunc(held, func(h holding) bool { return h.spare[m.shape] > 0 }); i >= 0 {
			p.start[m] = held[i].request
			held[i].spare[m.shape]--
		}
	}
	return p
}

// subtract returns the needs that no spare place meets, and how many of its own each holding has left.
func subtract(needs []need, held []holding) (missing []need, left []int64) {
	missing = slices.Clone(needs)
	for _, h := range held {
		spare := maps.Clone(h.spare)
		for i := range missing {
			n := &missing[i]
			taken := min(n.count, spare[n.shape])
			n.count, spare[n.shape] = n.count-taken, spare[n.shape]-taken
		}
		left = append(left, spare.total())
	}
	return slices.DeleteFunc(missing, func(n need) bool { return n.count == 0 }), left
}

// surplus returns the index of a holding with places that no pod will take, or -1. A request cannot
// shrink, so it goes whole, and its running pods then hold their own.
func surplus(needs []need, held []holding, anyWaiting bool) int {
	missing, left := subtract(needs, held)
	var unused int64
	for _, n := range left {
		unused += n
	}
	// The pods that wait can start first. With none to go by, the shapes that are needed are a guess.
	if anyWaiting && len(missing) == 0 || !anyWaiting && unused <= total(missing) {
		return -1
	}
	for i, h := range held {
		if left[i] > 0 && !h.handingOver {
			return i
		}
	}
	return -1
}

func olderFirst(a, b *request) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(gang.RecordOf(a).Attempt, gang.RecordOf(b).Attempt), cmp.Compare(a.Name, b.Name))
}
