package reservation

import (
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
)

// inFlightTTL is how long a write is trusted to show up in the cache. It may
// never: a broken watch can miss the whole life of a pod.
const inFlightTTL = time.Minute

// write is the creation of a name, or the deletion, ungating or annotating of a UID.
type write struct {
	name              string
	uid               types.UID
	gate, annotations bool
}

func creationOf(name string) write     { return write{name: name} }
func deletionOf(pod *corev1.Pod) write { return write{uid: pod.UID} }
func ungatingOf(pod *corev1.Pod) write { return write{uid: pod.UID, gate: true} }
func renamingOn(pod *corev1.Pod) write { return write{uid: pod.UID, annotations: true} }

// inFlight remembers writes that the cache may not show yet, so that a pass
// neither repeats them nor counts a pod that it has already deleted.
type inFlight struct {
	clock clock.PassiveClock

	mu     sync.Mutex
	began  map[write]time.Time
	pruned time.Time
}

func newInFlight(c clock.PassiveClock) *inFlight {
	return &inFlight{clock: c, began: map[write]time.Time{}}
}

func (f *inFlight) begin(w write) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.clock.Now()
	if now.Sub(f.pruned) >= inFlightTTL {
		f.pruned = now
		maps.DeleteFunc(f.began, func(_ write, began time.Time) bool { return now.Sub(began) >= inFlightTTL })
	}
	f.began[w] = now
}

// since returns when w began. For a write from before a restart, that is the first time of asking.
func (f *inFlight) since(w write) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, ok := f.began[w]; !ok {
		f.began[w] = f.clock.Now()
	}
	return f.began[w]
}

func (f *inFlight) end(w write) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.began, w)
}

func (f *inFlight) has(w write) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	began, ok := f.began[w]
	return ok && f.clock.Since(began) < inFlightTTL
}
