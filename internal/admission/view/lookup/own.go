package lookup

import "slices"

// Finder answers the calls of a look-up. A Table is one.
type Finder interface {
	Get(namespace, name string) map[string]any
	List(namespace string) []any
	Where(path, value string) ([]any, error)
}

// Replacing returns the table with another object under one name, or with nil, none. The table stays as it is.
func (t *Table) Replacing(namespace, name string, object map[string]any) Finder {
	replacement := NewTable()
	replacement.set(key{namespace, name}, object)
	return replaced{t, key{namespace, name}, replacement}
}

type replaced struct {
	all *Table
	key key
	// replacement has one object at most.
	replacement *Table
}

func (r replaced) Get(namespace, name string) map[string]any {
	if r.key == (key{namespace, name}) {
		return r.replacement.Get(namespace, name)
	}
	return r.all.Get(namespace, name)
}

func (r replaced) List(namespace string) []any {
	return r.merge(r.all.List(namespace), r.replacement.List(namespace))
}

func (r replaced) Where(path, value string) ([]any, error) {
	found, err := r.all.Where(path, value)
	if err != nil {
		return nil, err
	}
	replacement, err := r.replacement.Where(path, value)
	return r.merge(found, replacement), err
}

func (r replaced) merge(found, replacement []any) []any {
	at, has := slices.BinarySearchFunc(found, r.key, func(object any, k key) int { return keyOf(object.(map[string]any)).compare(k) })
	if has {
		return slices.Replace(found, at, at+1, replacement...)
	}
	return slices.Insert(found, at, replacement...)
}
