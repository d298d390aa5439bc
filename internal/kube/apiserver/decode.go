package apiserver

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/util/json"
	strictjson "sigs.k8s.io/json"

	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// Decode does what the API server does before mutation: it decodes JSON strictly and applies
// defaults. Unknown fields are dropped and reported. The object is nil when it cannot be judged
// further. encrypted says that the object comes from SOPS.
func (s *Server) Decode(kind Kind, data []byte, encrypted bool) (map[string]any, Findings) {
	d := decoder{kind: kind, encrypted: encrypted}
	switch {
	case !kind.Known:
		d.Warnings = append(d.Warnings, fmt.Sprintf("no CRD for %s was given, so its schema went unchecked", kind.GVK.GroupKind()))
	case kind.goType != nil && isPrerelease(kind.GVK.Version):
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s is served only by a cluster that turns it on", kind.GVK.GroupVersion()))
	case kind.custom != nil && kind.custom.version.Deprecated:
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s %s is deprecated", kind.GVK.GroupVersion(), kind.GVK.Kind))
	}
	return d.decode(data), d.sorted()
}

// Redefault does what the API server does with the object that a webhook has patched. It differs
// from Decode in that unknown fields are dropped with only a warning.
func (s *Server) Redefault(kind Kind, mutated map[string]any) (map[string]any, Findings) {
	d := decoder{kind: kind, lenient: true}
	return d.decodeMap(mutated), d.sorted()
}

// decoder decodes one object.
type decoder struct {
	Findings
	kind      Kind
	release   Release
	encrypted bool
	// lenient makes an unknown field a warning.
	lenient bool
	// unreadable is set by an error after which there is no object to go on with.
	unreadable bool
}

func (d *decoder) stopped() bool { return d.unreadable || len(d.Undecided) > 0 }

func (d *decoder) fail(err error) {
	// Decoders quote the value that they cannot read.
	if d.isSecret() {
		d.Undecided = append(d.Undecided, "the Secret cannot be read as a JSON object")
	} else {
		d.Undecided = append(d.Undecided, "the object cannot be read: "+err.Error())
	}
}

func (d *decoder) isSecret() bool { return d.kind.GVK.Kind == "Secret" && d.kind.GVK.Group == "" }

func (d *decoder) decodeMap(object map[string]any) map[string]any {
	data, err := json.Marshal(object)
	if err != nil {
		d.fail(err)
		return nil
	}
	return d.decode(data)
}

func (d *decoder) decode(data []byte) map[string]any {
	if d.kind.goType == nil {
		return d.decodeCustom(data)
	}
	typed := d.decodeBuiltIn(data)
	if typed == nil {
		return nil
	}
	if d.checkAutoscalerAnnotations(typed); d.stopped() {
		return nil
	}
	if !d.kind.Namespaced {
		typed.SetNamespace("")
	}
	started := time.Now()
	d.kind.scheme().Default(typed)
	// Conversion has effects of its own, such as moving a Secret's stringData to its data.
	internal, err := d.kind.toInternal(typed)
	if err != nil {
		d.fail(err)
		return nil
	}
	object, err := d.kind.write(internal)
	if err != nil {
		d.fail(err)
		return nil
	}
	return d.kind.withFixedTimes(object, started)
}

func (d *decoder) decodeBuiltIn(data []byte) typedObject {
	// Most objects are valid, and need no walk to list what is wrong with them.
	if !d.encrypted && (!bytes.Contains(data, []byte("$")) || !variable.Match(data)) && !quantity.AnyOutOfRange(data) {
		typed := d.kind.newObject()
		if unknown, err := strictjson.UnmarshalStrict(data, typed); err == nil && len(unknown) == 0 {
			return typed
		}
	}
	object := d.parse(data)
	d.conform(nil, object, d.kind.goType, false)
	if d.stopped() {
		return nil
	}
	typed := d.kind.newObject()
	if err := quantity.FromUnstructured(object, typed); err != nil {
		d.fail(err)
		return nil
	}
	return typed
}

func (k Kind) newObject() typedObject {
	object, _ := reflect.New(k.goType).Interface().(typedObject)
	return object
}

func (d *decoder) parse(data []byte) map[string]any {
	var object map[string]any
	if err := json.Unmarshal(data, &object); err != nil {
		d.fail(err)
	}
	if object == nil {
		return map[string]any{}
	}
	if d.encrypted {
		delete(object, "sops")
	}
	wholeNumbers(object)
	return object
}

// wholeNumbers turns 2.0 into 2, as kubectl does by writing the object out again.
func wholeNumbers(value any) any {
	switch value := value.(type) {
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < math.MaxInt64 {
			return int64(value)
		}
	case []any:
		for i, element := range value {
			value[i] = wholeNumbers(element)
		}
	case map[string]any:
		for key, element := range value {
			value[key] = wholeNumbers(element)
		}
	}
	return value
}
