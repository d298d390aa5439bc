package helm

import (
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxSchemaObjects = 30_000
	maxSchemaDepth   = 200
	// maxSchemaSteps is for one validation. A step can leave an error of some hundred bytes behind.
	maxSchemaSteps = 500_000
	// maxInstructions is for all the patterns of a schema, once they are compiled.
	maxInstructions = 1 << 20
	// maxNumberBytes and maxExponentDigits keep a number small when it is written out exactly.
	maxNumberBytes, maxExponentDigits = 400, 3
)

var (
	errSchemaTooLarge = errors.New("is too large or nested too deeply, or has too large a number or pattern; simplify it")
	errSchemaTooLong  = errors.New("takes too many steps to check the values; look for references that multiply")
)

// meteredSchema is a compiled schema whose validation is bounded. The library has no bounds of its own, and
// a few references that each name the next twice would take all memory.
type meteredSchema struct {
	root *jsonschema.Schema
	// partial is set if the schema refers to other documents, and so lacks those references.
	partial bool

	// lock is held for a validation, which has steps to itself.
	lock         sync.Mutex
	steps        int
	instructions int
	// dynamic are the pointers to the parts that a reference may reach without naming them.
	dynamic []string
	objects int
}

// survey refuses a document that would take too much to compile.
func (s *meteredSchema) survey(value any, pointer string, depth int) bool {
	switch value := value.(type) {
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(string(value)), "e")
		return len(value) <= maxNumberBytes && len(strings.TrimLeft(exponent, "+-0")) <= maxExponentDigits
	case []any:
		for i, element := range value {
			if !s.survey(element, pointer+"/"+strconv.Itoa(i), depth+1) {
				return false
			}
		}
	case map[string]any:
		s.objects++
		if value["$dynamicAnchor"] != nil || value["$recursiveAnchor"] != nil {
			s.dynamic = append(s.dynamic, pointer)
		}
		for key, field := range value {
			token := url.PathEscape(strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1"))
			if !s.survey(field, pointer+"/"+token, depth+1) {
				return false
			}
		}
	}
	// The library keeps the pointer to each part.
	return depth <= maxSchemaDepth && len(pointer) <= 16*maxSchemaDepth && s.objects <= maxSchemaObjects
}

// spend ends the validation by a panic, which is the only way out of the library.
func (s *meteredSchema) spend(steps int) {
	s.steps += steps
	if s.steps > maxSchemaSteps {
		panic(errSchemaTooLong)
	}
}

func (s *meteredSchema) validate(values map[string]any) (err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	defer func() {
		if s.steps > maxSchemaSteps && recover() != nil {
			err = errSchemaTooLong
		}
	}()
	s.steps = 0
	return s.root.Validate(values)
}

// meterAll makes each part of a schema count, in its format: the library checks that before it follows any keyword.
func (s *meteredSchema) meterAll(pending []*jsonschema.Schema) {
	seen := map[*jsonschema.Schema]bool{}
	for len(pending) > 0 {
		part := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[part] {
			continue
		}
		seen[part] = true
		// A part with another URL is of a draft's own schema, which the library shares between all its users.
		if strings.HasPrefix(part.Location, schemaURL) {
			pending = appendParts(pending, reflect.ValueOf(*part))
			s.meter(part)
		}
	}
}

func (s *meteredSchema) meter(part *jsonschema.Schema) {
	// A part that refuses a value for its type never gets to its format, so the one above pays for it.
	cost := 1 + len(part.AllOf) + len(part.AnyOf) + len(part.OneOf) + len(part.Required) + len(part.Dependencies) + len(part.DependentSchemas) + len(part.DependentRequired)
	own := part.Format
	part.Format = &jsonschema.Format{Name: "usher", Validate: func(value any) error {
		switch value := value.(type) {
		case map[string]any:
			s.spend(len(value) * (1 + len(part.PatternProperties)))
		case []any:
			s.spend(len(value))
		case string:
			s.spend(len(value) >> 10)
		}
		s.spend(cost)
		if own == nil {
			return nil
		}
		return own.Validate(value)
	}}
}

// appendParts adds the schemas that a value holds in its exported fields.
func appendParts(parts []*jsonschema.Schema, value reflect.Value) []*jsonschema.Schema {
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		if part, ok := value.Interface().(*jsonschema.Schema); ok && part != nil {
			return append(parts, part)
		}
		return appendParts(parts, value.Elem())
	case reflect.Slice, reflect.Map:
		for _, element := range value.Seq2() {
			parts = appendParts(parts, element)
		}
	case reflect.Struct:
		for i := range value.NumField() {
			if field := value.Field(i); field.CanInterface() && !field.IsZero() {
				parts = appendParts(parts, field)
			}
		}
	}
	return parts
}

// pattern is a regular expression whose matching counts.
type pattern struct {
	*regexp.Regexp
	schema       *meteredSchema
	instructions int
}

func (s *meteredSchema) compilePattern(text string) (jsonschema.Regexp, error) {
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	instructions := instructionsOf(parsed)
	s.instructions += instructions
	if s.instructions > maxInstructions {
		return nil, errSchemaTooLarge
	}
	compiled, err := regexp.Compile(text)
	return &pattern{compiled, s, instructions}, err
}

func instructionsOf(parsed *syntax.Regexp) int {
	count := 1 + len(parsed.Rune)
	for _, sub := range parsed.Sub {
		count += instructionsOf(sub)
	}
	if parsed.Op == syntax.OpRepeat {
		count *= max(parsed.Min, parsed.Max, 1)
	}
	return count
}

func (p *pattern) MatchString(text string) bool {
	p.schema.spend(len(text) * p.instructions >> 12)
	return p.Regexp.MatchString(text)
}
