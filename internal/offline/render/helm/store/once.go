package store

import "sync"

// Once computes a value once for each key. Callers with the same key wait for the first. The zero value is ready.
type Once[K comparable, V, E any] struct {
	results sync.Map
}

// Do returns what compute returned when it was first called for key.
func (o *Once[K, V, E]) Do(key K, compute func() (V, E)) (V, E) {
	result, _ := o.results.LoadOrStore(key, sync.OnceValues(compute))
	return result.(func() (V, E))()
}
