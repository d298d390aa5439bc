// Package footprint estimates the memory that objects take, so that a cache can be bounded by bytes.
package footprint

import (
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// nodeBytes is about what a field or an element takes once it is decoded, beside its text.
const nodeBytes = 96

// Size is that of decoded JSON.
type Size struct{ text, nodes int64 }

// Of measures decoded JSON.
func Of(value any) (size Size) {
	size.add(value)
	return size
}

func (s *Size) add(value any) {
	s.nodes++
	switch value := value.(type) {
	case string:
		s.text += int64(len(value))
	case []any:
		for _, element := range value {
			s.add(element)
		}
	case map[string]any:
		for key, child := range value {
			s.text += int64(len(key))
			s.add(child)
		}
	}
}

// Encoded is about the length of the JSON.
func (s Size) Encoded() int64 { return s.text + 6*s.nodes }

// InMemory is about the heap that the decoded value holds.
func (s Size) InMemory() int64 { return s.text + nodeBytes*s.nodes }

// Allowance is memory that several caches share. It is safe for concurrent use.
type Allowance struct {
	// Bytes is the most that they may hold together.
	Bytes int64
	used  atomic.Int64
}

// Account is one cache's part of an Allowance. It is safe for concurrent use.
type Account struct {
	allowance *Allowance

	mu sync.Mutex
	// held is nil once the account is closed.
	held              map[types.UID]Size
	encoded, inMemory int64
}

// Open returns an empty account, which must be closed.
func (a *Allowance) Open() *Account { return &Account{allowance: a, held: map[types.UID]Size{}} }

// Hold puts an object on the account in place of its earlier version, and reports whether there was room.
func (a *Account) Hold(uid types.UID, size Size) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.held == nil {
		return false
	}
	a.release(uid)
	if a.allowance.used.Add(size.InMemory()) > a.allowance.Bytes {
		a.allowance.used.Add(-size.InMemory())
		return false
	}
	a.held[uid] = size
	a.encoded, a.inMemory = a.encoded+size.Encoded(), a.inMemory+size.InMemory()
	return true
}

// Release takes an object off the account.
func (a *Account) Release(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.release(uid)
}

// Forget is Release for what an informer passes on a deletion.
func (a *Account) Forget(deleted any) {
	if tombstone, ok := deleted.(cache.DeletedFinalStateUnknown); ok {
		deleted = tombstone.Obj
	}
	if object, ok := deleted.(metav1.Object); ok {
		a.Release(object.GetUID())
	}
}

func (a *Account) release(uid types.UID) {
	a.allowance.used.Add(-a.held[uid].InMemory())
	a.encoded, a.inMemory = a.encoded-a.held[uid].Encoded(), a.inMemory-a.held[uid].InMemory()
	delete(a.held, uid)
}

// Encoded is the sum of that size of the objects on the account.
func (a *Account) Encoded() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.encoded
}

// InMemory is the sum of that size of the objects on the account.
func (a *Account) InMemory() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.inMemory
}

// Retain releases all but the kept objects.
func (a *Account) Retain(kept map[types.UID]bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for uid := range a.held {
		if !kept[uid] {
			a.release(uid)
		}
	}
}

// Close releases every object, and refuses any further one.
func (a *Account) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for uid := range a.held {
		a.release(uid)
	}
	a.held = nil
}
