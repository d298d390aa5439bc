package reservation

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// From a nomination until the room is vacated, the scheduler counts that room twice. A neighbour that it tried
// just then would not fit, and would lose its own nomination. So on one node, nominating and scheduling take
// turns, whichever requests the pods belong to. Whose turn it is follows from the pods, so a restart keeps it.

// turn is what a pass does on a node. Passes may share a node if they do the same.
type turn int

const (
	nominating turn = 1
	ungating   turn = -1
)

// turnRetry is when a pass looks again at a node whose turn it did not get, unless an event comes first.
const turnRetry = 200 * time.Millisecond

// turns covers the writes that are under way, of which the cache cannot know.
type turns struct {
	mu sync.Mutex
	// taken sums the turns that passes have on each node.
	taken map[string]turn
}

// take returns nil while the node has the other turn.
func (t *turns) take(node string, kind turn) (end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.taken[node]*kind < 0 {
		return nil
	}
	if t.taken == nil {
		t.taken = map[string]turn{}
	}
	t.taken[node] += kind
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.taken[node] -= kind; t.taken[node] == 0 {
			delete(t.taken, node)
		}
	}
}

// nominationOn is that of a placeholder for a node.
func nominationOn(node string) write { return write{name: "node/" + node} }

// turnToNominate returns nil while a consumer on the node waits for the scheduler.
func (r *reconciler) turnToNominate(node string) (end func()) {
	if end = r.turns.take(node, nominating); end == nil {
		return nil
	}
	for _, pod := range r.consumers.ByIndex(byNode, node) {
		if !r.isStillGated(pod) && r.clock.Since(r.inFlight.since(ungatingOf(pod))) < bindTimeout {
			end()
			return nil
		}
	}
	return end
}

// turnToUngate returns nil while some room on the node is counted twice. vacating remembers what it has read for the next call.
func (r *reconciler) turnToUngate(ctx context.Context, node string, vacating map[types.NamespacedName]map[types.UID]string) (end func()) {
	if end = r.turns.take(node, ungating); end == nil {
		return nil
	}
	twice, present := r.inFlight.has(nominationOn(node)), sets.New[string]()
	for _, pod := range r.placeholders.ByIndex(byNode, node) {
		twice = twice || isNominated(pod)
		present.Insert(pod.Name)
	}
	for _, pod := range r.consumers.ByIndex(byNode, node) {
		key := requestOf(pod)
		if vacating[key] == nil {
			vacating[key] = r.placeholdersByConsumer(ctx, key)
		}
		twice = twice || present.Has(vacating[key][pod.UID])
	}
	if twice {
		end()
		return nil
	}
	return end
}

// placeholdersByConsumer maps the consumer of each open hand-over of a request to the name of its placeholder.
func (r *reconciler) placeholdersByConsumer(ctx context.Context, key types.NamespacedName) map[types.UID]string {
	names := map[types.UID]string{}
	if pr, _ := readRequest(ctx, r.cached, key); pr != nil {
		open := handOverRecordOf(pr).open
		for slot := range slotsOf(pr) {
			if uid, ok := open[slot.index]; ok {
				names[uid] = slot.name
			}
		}
	}
	return names
}

// nominatePlaceholder does nothing if it is not the node's turn. An empty node withdraws the nomination.
func (r *reconciler) nominatePlaceholder(ctx context.Context, pod *corev1.Pod, node string) error {
	if node == "" {
		_, err := r.nominate(ctx, pod, node)
		return err
	}
	end := r.turnToNominate(node)
	if end == nil {
		return nil
	}
	defer end()
	r.inFlight.begin(nominationOn(node))
	done, err := r.nominate(ctx, pod, node)
	if !done {
		r.inFlight.end(nominationOn(node))
	}
	return err
}

// enqueueNeighbours wakes the requests that may be waiting for their turn on a node.
func (r *reconciler) enqueueNeighbours(q queue, node string) {
	if node == "" {
		return
	}
	for _, o := range r.occupants.ByIndex(byNode, node) {
		enqueueSoon(q, o.request)
	}
	for _, pod := range r.placeholders.ByIndex(byNode, node) {
		enqueueSoon(q, ownerOf(pod))
	}
}
