package lookup

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// maxIndexes bounds the paths that Where keeps an index for. Edited policies leave unused ones behind.
const maxIndexes = 16

// Table has the objects of one kind, in the order of their namespaces and names. It is safe for concurrent use. The
// objects are shared, and must not be changed.
type Table struct {
	mu      sync.RWMutex
	rows    []row
	indexes map[string]*index
}

type key struct{ namespace, name string }

type row struct {
	key
	object map[string]any
}

func keyOf(object map[string]any) key {
	u := unstructured.Unstructured{Object: object}
	return key{u.GetNamespace(), u.GetName()}
}

func (k key) compare(other key) int {
	return cmp.Or(cmp.Compare(k.namespace, other.namespace), cmp.Compare(k.name, other.name))
}

// NewTable takes objects of different names, in any order.
func NewTable(objects ...map[string]any) *Table {
	t := &Table{rows: make([]row, len(objects)), indexes: map[string]*index{}}
	for i, object := range objects {
		t.rows[i] = row{keyOf(object), object}
	}
	slices.SortFunc(t.rows, func(a, b row) int { return a.compare(b.key) })
	return t
}

func (t *Table) find(k key) (int, bool) {
	return slices.BinarySearchFunc(t.rows, k, func(r row, k key) int { return r.compare(k) })
}

// Get returns nil if there is no such object.
func (t *Table) Get(namespace, name string) map[string]any {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if i, found := t.find(key{namespace, name}); found {
		return t.rows[i].object
	}
	return nil
}

// List returns the objects in a namespace, or with none, in all.
func (t *Table) List(namespace string) []any {
	t.mu.RLock()
	defer t.mu.RUnlock()
	rows := t.rows
	if namespace != "" {
		first, _ := t.find(key{namespace: namespace})
		end, _ := t.find(key{namespace: namespace + "\x00"})
		rows = rows[first:end]
	}
	objects := make([]any, len(rows))
	for i := range rows {
		objects[i] = rows[i].object
	}
	return objects
}

// Where returns the objects that have a string at a path. Only the first call for a path reads them all.
func (t *Table) Where(path, value string) ([]any, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	x, err := t.indexOf(path)
	if err != nil {
		return nil, err
	}
	if len(x.unreadable) > 0 {
		return nil, x.unreadable[slices.MinFunc(slices.Collect(maps.Keys(x.unreadable)), key.compare)]
	}
	objects := []any{}
	for _, k := range slices.SortedFunc(maps.Keys(x.keys[value]), key.compare) {
		i, _ := t.find(k)
		objects = append(objects, t.rows[i].object)
	}
	return objects, nil
}

func (t *Table) indexOf(text string) (*index, error) {
	if x := t.indexes[text]; x != nil {
		return x, nil
	}
	path, err := fieldpath.Parse(text)
	if err != nil {
		return nil, err
	}
	if len(t.indexes) == maxIndexes {
		clear(t.indexes)
	}
	x := &index{path: path, keys: map[string]sets.Set[key]{}, unreadable: map[key]error{}}
	for _, r := range t.rows {
		x.add(r)
	}
	t.indexes[text] = x
	return x, nil
}

// set replaces the object of a name. Nil removes it.
func (t *Table) set(k key, object map[string]any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i, found := t.find(k)
	for _, x := range t.indexes {
		if found {
			x.remove(t.rows[i])
		}
		x.add(row{k, object})
	}
	switch {
	case found && object != nil:
		t.rows[i].object = object
	case found:
		t.rows = slices.Delete(t.rows, i, i+1)
	case object != nil:
		t.rows = slices.Insert(t.rows, i, row{k, object})
	}
}

// index finds objects by the strings at one path.
type index struct {
	path fieldpath.Path
	keys map[string]sets.Set[key]
	// unreadable has the objects with an error there in place of a value. Any of them could be one that is sought.
	unreadable map[key]error
}

func (x *index) add(r row) {
	for _, value := range x.path.Walk(r.object) {
		switch value := value.(type) {
		case string:
			if x.keys[value] == nil {
				x.keys[value] = sets.Set[key]{}
			}
			x.keys[value].Insert(r.key)
		case error:
			if _, misshapen := errors.AsType[fieldpath.ShapeError](value); !misshapen {
				x.unreadable[r.key] = value
			}
		}
	}
}

func (x *index) remove(r row) {
	delete(x.unreadable, r.key)
	for _, value := range x.path.Walk(r.object) {
		if text, ok := value.(string); ok && x.keys[text].Delete(r.key).Len() == 0 {
			delete(x.keys, text)
		}
	}
}
