package policy

import (
	"maps"
	"reflect"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
)

// trace records the fields that a rule reads. It comes from an evaluation that stops nowhere early,
// or the first bad container would hide a second one. Only a rule that was broken before an update
// and after it is ever traced.
type trace struct {
	// object also has what was read of oldObject.
	object, item, demand, request reading
	authorizer                    bool
	// ofObject means that the rule itself reads the object, and not only its match conditions.
	ofObject bool
	// incomplete means that the evaluation went over a limit, so that it may read anything.
	incomplete bool
}

// tracer traces one rule on the new object and on the stored one. Variables are evaluated once for all elements, so what
// was read of the object for one element counts for the later ones too.
type tracer struct {
	trace
	runs [2]*run
}

// trace evaluates the match conditions, and the rule if there is one, for both of a pair.
func (h *history) trace(p pair) *trace {
	if h.takeTurn() {
		defer h.endTurn()
	}
	if h.tracer == nil {
		h.tracer = &tracer{}
		for i, in := range []*Input{h.in, h.in.asStored()} {
			traced := h.policy.newRun(h.ctx, in, h.param)
			traced.tracing, h.tracer.runs[i] = &h.tracer.trace, traced
			// The results are known already.
			if _, _ = traced.applies(); h.rule != nil {
				traced.reads, traced.variables = reads{}, nil
			}
		}
	}
	t := &h.tracer.trace
	t.item = reading{}
	for i, e := range []element{p.now, p.then} {
		traced := h.tracer.runs[i]
		if h.rule != nil {
			_, _ = traced.testElement(h.rule, e)
		}
		t.ofObject = t.ofObject || traced.reads.object
	}
	t.incomplete = t.incomplete || h.ctx.Err() != nil
	return t
}

// ofRequester reports whether the answer can depend on who asks.
func (t *trace) ofRequester() bool {
	return t.authorizer || t.request.whole || t.request.parts["userInfo"] != nil
}

// watch returns the value of a CEL variable in a form that records what is read of it.
func (t *trace) watch(name string, value ref.Val, r *run) ref.Val {
	switch name {
	case plugincel.ObjectVarName, plugincel.OldObjectVarName:
		return t.object.watch(value)
	case itemVarName:
		return t.item.watch(r.item)
	case demandVarName:
		t.demand.reached = true
		return t.demand.watch(value)
	case plugincel.RequestVarName:
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&r.in.AdmissionRequest)
		return orError(t.request.watch(toCEL(fields)), err)
	case plugincel.AuthorizerVarName, plugincel.RequestResourceAuthorizerVarName:
		t.authorizer = true
	}
	return value
}

// reading is what was read of one JSON value.
type reading struct {
	// parts are by a map's key or a list's index.
	parts map[any]*reading
	// reached is set once an expression has got hold of the value, or has asked whether it exists.
	reached bool
	// keys is set once a map was counted or iterated over, and whole once it was used in one piece.
	keys, whole bool
}

func (r *reading) part(key any) *reading {
	if r.parts == nil {
		r.parts = map[any]*reading{}
	}
	if r.parts[key] == nil {
		r.parts[key] = &reading{}
	}
	return r.parts[key]
}

func (r *reading) watch(value any) ref.Val {
	switch value := value.(type) {
	case *jsonObject:
		return r.watch(value.fields)
	case map[string]any:
		if value != nil {
			return &tracedObject{jsonObject{value}, r, map[ref.Val]ref.Val{}}
		}
	case []any:
		elements := make([]ref.Val, len(value))
		for i, element := range value {
			elements[i] = r.part(i).watch(element)
		}
		return types.NewRefValList(jsonAdapter{}, elements)
	}
	return toCEL(value)
}

// wholly reads all of a value.
var wholly = &reading{whole: true}

// sameIn reports whether what was read is the same in two values. A field that was only tested for
// counts with all its content, so that one hostPath is not swapped for another.
func (r *reading) sameIn(a, b any) bool {
	whole := r.whole || r.reached && !r.keys && len(r.parts) == 0
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		switch {
		case !ok:
			return false
		case whole:
			return maps.EqualFunc(a, b, wholly.sameIn)
		case r.keys && !maps.EqualFunc(a, b, func(any, any) bool { return true }):
			return false
		}
		for key, part := range r.parts {
			if name, ok := key.(string); ok && !part.sameIn(fieldOf(a, name), fieldOf(b, name)) {
				return false
			}
		}
		return true
	case []any:
		b, ok := b.([]any)
		ok = ok && len(a) == len(b)
		for i := 0; ok && i < len(a); i++ {
			part := r.parts[i]
			if whole || part == nil {
				part = wholly
			}
			ok = part.sameIn(a[i], b[i])
		}
		return ok
	case *resource.Quantity:
		b, ok := b.(*resource.Quantity)
		return ok && a.Equal(*b)
	}
	return reflect.DeepEqual(a, b)
}

// fieldOf takes absent labels and annotations for empty ones, which the API server drops. An
// object's first label then changes nothing for a rule that looks for another.
func fieldOf(object map[string]any, name string) any {
	if object[name] == nil && (name == "labels" || name == "annotations") {
		return map[string]any{}
	}
	return object[name]
}

// tracedObject is a jsonObject that records what is read of it.
type tracedObject struct {
	jsonObject
	reading *reading
	// found keeps a loop from wrapping a long list again at each turn.
	found map[ref.Val]ref.Val
}

func (o *tracedObject) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return o.jsonObject.Find(key)
	}
	part := o.reading.part(string(name))
	part.reached = true
	value, found := o.fields[string(name)]
	if found && o.found[key] == nil {
		o.found[key] = part.watch(value)
	}
	return o.found[key], found
}

func (o *tracedObject) Get(key ref.Val) ref.Val {
	if value, found := o.Find(key); found {
		return value
	}
	return o.jsonObject.Get(key)
}

func (o *tracedObject) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *tracedObject) Equal(other ref.Val) ref.Val {
	if _, isMap := other.(traits.Mapper); !isMap {
		return types.False
	}
	if traced, ok := other.(*tracedObject); ok {
		other = traced.readWhole()
	}
	return o.readWhole().Equal(other)
}

func (o *tracedObject) ConvertToType(to ref.Type) ref.Val {
	if to == types.MapType {
		return o
	}
	return o.jsonObject.ConvertToType(to)
}

func (o *tracedObject) ConvertToNative(to reflect.Type) (any, error) {
	return o.readWhole().ConvertToNative(to)
}

func (o *tracedObject) Value() any                { return o.readWhole().Value() }
func (o *tracedObject) Iterator() traits.Iterator { return o.readKeys().Iterator() }
func (o *tracedObject) Size() ref.Val             { return o.readKeys().Size() }
func (o *tracedObject) IsZeroValue() bool         { return o.readKeys().IsZeroValue() }

func (o *tracedObject) readKeys() *jsonObject {
	o.reading.keys = true
	return &o.jsonObject
}

func (o *tracedObject) readWhole() *jsonObject {
	o.reading.whole = true
	return &o.jsonObject
}
