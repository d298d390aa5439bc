package helm

import (
	"cmp"
	"errors"
	"reflect"
	"strings"
)

const (
	maxSteps = 2_000_000
	// maxAllocated bounds the sum of all that templates make, whether or not they keep it.
	maxAllocated  = 256 << 20
	maxValueBytes = 32 << 20
	// nodeBytes is what an element or a field counts, beside its text.
	nodeBytes    = 16
	nodesPerStep = 16
	// maxYAMLNodes is for one text that is parsed or written as YAML, where each takes up to a kilobyte.
	maxYAMLNodes = 250_000
)

var (
	errTooLong  = errors.New("the templates take too many steps; look for a loop that is too long")
	errTooLarge = errors.New("the templates make too much text or data; look for a value that is repeated or keeps growing")
	errTooDeep  = errors.New("templates or values are nested too deeply; look for one that includes itself")
)

// meter bounds one rendering. It counts, so that the same chart is always refused at the same place.
type meter struct {
	done             <-chan struct{}
	steps, allocated int
	// err is the first limit that was passed.
	err error
}

func (m *meter) refuse(err error) error {
	m.err = cmp.Or(m.err, err)
	return m.err
}

func (m *meter) step(count int) error {
	select {
	case <-m.done:
		return m.refuse(errTooLong)
	default:
	}
	m.steps += count
	if m.steps > maxSteps {
		return m.refuse(errTooLong)
	}
	return m.err
}

func (m *meter) allocate(bytes int) error {
	m.allocated += min(max(bytes, 0), maxAllocated+1)
	if m.allocated > maxAllocated {
		return m.refuse(errTooLarge)
	}
	return m.err
}

// yamlNodes estimates how many values a YAML or JSON text has, by what can separate them.
func yamlNodes(text string) int {
	return strings.Count(text, "\n") + strings.Count(text, ",") + strings.Count(text, "[") + strings.Count(text, "{") + strings.Count(text, "- ")
}

// convert meters the parsing or writing of YAML.
func (m *meter) convert(nodes, bytes int) error {
	if nodes > maxYAMLNodes {
		return m.refuse(errTooLarge)
	}
	_ = m.step(nodes / 4) // It stays in m.err.
	return m.allocate(bytes)
}

// size is that of a value when it is written out, so a part that it holds twice counts twice.
type size struct {
	nodes, bytes int
}

// measure walks a value. It sets m.err if that is too large or contains itself, which would exhaust
// the memory or the stack of a function that walks it.
func (m *meter) measure(value reflect.Value) (total size) {
	m.walk(value, 0, &total)
	_ = m.step(total.nodes / nodesPerStep) // It stays in m.err.
	return total
}

func (m *meter) walk(value reflect.Value, depth int, total *size) {
	for value.Kind() == reflect.Interface || value.Kind() == reflect.Pointer {
		value = value.Elem()
	}
	total.nodes++
	total.bytes += nodeBytes + 2*depth
	switch kind := value.Kind(); {
	case kind == reflect.String, kind == reflect.Slice && value.Type().Elem().Kind() == reflect.Uint8:
		total.bytes += value.Len()
	case kind == reflect.Slice:
		for i := 0; i < value.Len() && m.err == nil; i++ {
			m.walk(value.Index(i), depth+1, total)
		}
	case kind == reflect.Map && depth <= maxNesting:
		for entries := value.MapRange(); entries.Next() && m.err == nil; {
			m.walk(entries.Key(), depth, total)
			m.walk(entries.Value(), depth+1, total)
		}
	}
	switch {
	case depth > maxNesting:
		_ = m.refuse(errTooDeep) // It stays in m.err.
	case total.bytes > maxValueBytes:
		_ = m.refuse(errTooLarge)
	}
}
