package policy

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/api/resource"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/mutation/dynamic"
)

// jsonAdapter presents decoded JSON to CEL. An error in place of a value fails what reads it.
type jsonAdapter struct{}

func (a jsonAdapter) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case map[string]any:
		if value == nil {
			return types.NullValue
		}
		return &jsonObject{value}
	case []any:
		return types.NewDynamicList(a, value)
	case string:
		return types.String(value)
	case *resource.Quantity:
		return apiservercel.Quantity{Quantity: value}
	case ref.Val:
		return value
	case error:
		return types.WrapErr(value)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

func toCEL(value any) ref.Val { return jsonAdapter{}.NativeToValue(value) }

// jsonObject is cheaper to make than CEL's own map, which it leaves all but the reading to. It
// yields its keys in order, so that the same object always gets the same messages and mutations.
type jsonObject struct{ fields map[string]any }

func (o *jsonObject) general() traits.Mapper {
	return types.NewStringInterfaceMap(jsonAdapter{}, o.fields)
}

func (o *jsonObject) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return o.general().Find(key)
	}
	if value, found := o.fields[string(name)]; found {
		return toCEL(value), true
	}
	return nil, false
}

func (o *jsonObject) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *jsonObject) Iterator() traits.Iterator {
	return types.NewStringList(jsonAdapter{}, slices.Sorted(maps.Keys(o.fields))).Iterator()
}

func (o *jsonObject) ConvertToNative(to reflect.Type) (any, error) {
	return o.general().ConvertToNative(to)
}

func (o *jsonObject) ConvertToType(to ref.Type) ref.Val { return o.general().ConvertToType(to) }
func (o *jsonObject) Equal(other ref.Val) ref.Val       { return o.general().Equal(other) }
func (o *jsonObject) Get(key ref.Val) ref.Val           { return o.general().Get(key) }
func (o *jsonObject) IsZeroValue() bool                 { return len(o.fields) == 0 }
func (o *jsonObject) Size() ref.Val                     { return types.Int(len(o.fields)) }
func (o *jsonObject) Type() ref.Type                    { return types.MapType }
func (o *jsonObject) Value() any                        { return o.fields }

// maxValueSize is the largest request that an API server takes. CEL's cost does not bound the
// size of a result, because naming a large value many times is cheap.
const maxValueSize = 3 << 20

// toJSON converts the result of an expression to decoded JSON.
func toJSON(value ref.Val) (any, error) {
	room := jsonRoom(maxValueSize)
	return room.convert(value)
}

// jsonRoom is roughly how many more bytes a result may take.
type jsonRoom int

func (room *jsonRoom) convert(value ref.Val) (any, error) {
	if *room -= 2; *room < 0 {
		return nil, errors.New("the result is larger than any object can be")
	}
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int:
		return value.Value(), nil
	case types.Uint:
		return room.convert(value.ConvertToType(types.IntType))
	case types.Double:
		return jsonNumber(float64(value))
	case types.String:
		*room -= jsonRoom(len(value))
		return string(value), nil
	case types.Bytes:
		return room.convert(types.String(base64.StdEncoding.EncodeToString(value)))
	case types.Duration, types.Timestamp:
		return room.convert(value.ConvertToType(types.StringType))
	case apiservercel.Quantity:
		copied := value.DeepCopy() // String writes to its receiver.
		return copied.String(), nil
	case *apiservercel.Quantity: // Arithmetic gives this.
		return room.convert(*value)
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return room.convert(value.GetValue())
	case *dynamic.ObjectVal:
		if err := value.CheckTypeNamesMatchFieldPathNames(); err != nil {
			return nil, err
		}
		return room.convert(toCEL(value.Value()))
	case traits.Lister:
		return room.convertList(value)
	case traits.Mapper:
		return room.convertMap(value)
	case *types.Err:
		return nil, value
	}
	return nil, fmt.Errorf("a %s cannot be written to an object; convert it with string()", value.Type().TypeName())
}

// jsonNumber gives the value that decoding the number's JSON would.
func jsonNumber(number float64) (any, error) {
	switch {
	case math.IsNaN(number) || math.IsInf(number, 0):
		return nil, fmt.Errorf("%v cannot be written to an object", number)
	case number == math.Trunc(number) && math.Abs(number) < math.MaxInt64:
		return int64(number), nil
	}
	return number, nil
}

func (room *jsonRoom) convertList(list traits.Lister) (any, error) {
	result := []any{}
	for elements := list.Iterator(); elements.HasNext() == types.True; {
		element, err := room.convert(elements.Next())
		if err != nil {
			return nil, err
		}
		result = append(result, element)
	}
	return result, nil
}

func (room *jsonRoom) convertMap(mapper traits.Mapper) (any, error) {
	result := map[string]any{}
	for keys := mapper.Iterator(); keys.HasNext() == types.True; {
		key, ok := keys.Next().(types.String)
		if !ok {
			return nil, errors.New("only a map with string keys can be written to an object")
		}
		*room -= jsonRoom(len(key))
		value, err := room.convert(mapper.Get(key))
		if err != nil {
			return nil, err
		}
		result[string(key)] = value
	}
	return result, nil
}
