package work

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// The bounds, in bytes, of what comes back from a member: for one manifest, and for a whole Work.
const (
	maxMessage, maxMessages = 32 << 10, 128 << 10
	maxStatus, maxStatuses  = 16 << 10, 128 << 10
)

// fairShare returns the highest limit, up to each, under which sizes add up to at most total.
// So only the largest are cut, and no manifest's status depends on its place in the list.
func fairShare(sizes []int, each, total int) int {
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		size = min(size, each)
		if share := total / (len(sizes) - i); size > share {
			return share
		}
		total -= size
	}
	return each
}

// fields is a status whose top-level fields are encoded.
type fields map[string]json.RawMessage

func encodeFields(status map[string]any) fields {
	encoded := fields{}
	for name, value := range status {
		// Package health returns only what JSON can hold.
		encoded[name], _ = json.Marshal(value)
	}
	return encoded
}

func (f fields) sizeOf(name string) int {
	key, _ := json.Marshal(name)
	return len(key) + len(":,") + len(f[name])
}

func (f fields) size() int {
	size := len("{")
	for name := range f {
		size += f.sizeOf(name)
	}
	return size
}

// within returns as many whole fields as fit in limit, the smallest first.
func (f fields) within(limit int) fields {
	smallestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(f.sizeOf(a), f.sizeOf(b)), cmp.Compare(a, b)) }
	kept, size := fields{}, len("{")
	for _, name := range slices.SortedFunc(maps.Keys(f), smallestFirst) {
		size += f.sizeOf(name)
		if size <= limit {
			kept[name] = f[name]
		}
	}
	return kept
}

func (f fields) raw() *runtime.RawExtension {
	if len(f) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(f)
	return &runtime.RawExtension{Raw: encoded}
}
