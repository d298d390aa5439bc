package parallel

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// openWrites is how many calls to the API server one reconcile has open at a time.
const openWrites = 16

// WriteAll calls write for each item, and returns the first error. It goes on after one: a tenant's
// object that cannot be written must not hold up the rest.
func WriteAll[T any](items []T, write func(T) error) error {
	var group errgroup.Group
	group.SetLimit(openWrites)
	for _, item := range items {
		group.Go(func() error { return write(item) })
	}
	return group.Wait()
}

// WriteUntilError is like WriteAll, but after an error it starts no more calls. It lets the open
// ones finish, so that their outcome is known.
func WriteUntilError[T any](items []T, write func(T) error) error {
	var failed atomic.Bool
	return WriteAll(items, func(item T) error {
		if failed.Load() {
			return nil
		}
		err := write(item)
		if err != nil {
			failed.Store(true)
		}
		return err
	})
}
