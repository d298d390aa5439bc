package helm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/text/clip"
)

const (
	schemaURL         = "file:///" + schemaFile
	maxSchemaProblems = 20
)

// validate holds each chart's values to its schema.
func (r *rendering) validate(scopes []scope) *manifest.Input {
	in := &manifest.Input{}
	for _, s := range scopes {
		if len(s.chart.Schema) == 0 || s.values == nil {
			continue
		}
		file := r.nameOf(s.chart.Schema)
		schema, err := r.schemas.Do(&s.chart.Schema[0], func() (*meteredSchema, error) { return compileSchema(s.chart.Schema) })
		if err == nil {
			err = schema.validate(s.values)
		}
		invalid, isInvalid := errors.AsType[*jsonschema.ValidationError](err)
		switch {
		case errors.Is(err, errSchemaTooLarge), errors.Is(err, errSchemaTooLong):
			return manifest.Failed(problemIn(file, "%v", err))
		case schema == nil:
			return manifest.Failed(problemIn(file, "is not a valid JSON Schema; correct it (%s)", r.detailsHint()))
		case isInvalid:
			in.Entries = append(in.Entries, manifest.Failed(r.schemaProblems(s, file, causes(invalid, schema.partial))...).Entries...)
		}
		if schema.partial {
			in.Skipped = append(in.Skipped, manifest.Skip{File: file, Reason: "refers to other schemas, and nothing is downloaded; the values that those describe are not checked"})
		}
	}
	return in
}

// compileSchema reads nothing but data.
func compileSchema(data []byte) (*meteredSchema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if faster := withDefinitions(data, document); faster != nil {
		if schema, err := compileDocument(faster); err == nil {
			return schema, nil
		}
	}
	schema, err := compileDocument(document)
	if _, partial := errors.AsType[*jsonschema.LoadURLError](err); partial {
		dropReferences(document)
		if schema, err = compileDocument(document); err == nil {
			schema.partial = true
		}
	}
	return schema, err
}

// withDefinitions renames the $defs of a draft-07 schema, as generators write it, to that draft's own keyword.
// Otherwise the library takes quadratic time over them. It returns nil for any other schema.
func withDefinitions(data []byte, document any) any {
	root, _ := document.(map[string]any)
	if draft, _ := root["$schema"].(string); !strings.Contains(draft, "/draft-07/") || root["$defs"] == nil || root["definitions"] != nil {
		return nil
	}
	renamed, _ := jsonschema.UnmarshalJSON(bytes.NewReader(bytes.ReplaceAll(data, []byte(`"$ref": "#/$defs/`), []byte(`"$ref": "#/definitions/`))))
	if root, _ = renamed.(map[string]any); root != nil {
		root["definitions"] = root["$defs"]
		delete(root, "$defs")
	}
	return renamed
}

func compileDocument(document any) (*meteredSchema, error) {
	s, compiler := &meteredSchema{}, jsonschema.NewCompiler()
	if !s.survey(document, "", 0) {
		return nil, errSchemaTooLarge
	}
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(s.compilePattern)
	err := compiler.AddResource(schemaURL, document)
	if err == nil {
		s.root, err = compiler.Compile(schemaURL)
	}
	if s.instructions > maxInstructions {
		return nil, errSchemaTooLarge
	}
	if err != nil {
		return nil, err
	}
	roots := []*jsonschema.Schema{s.root}
	for _, pointer := range s.dynamic {
		// What does not compile is only data that looks like a schema.
		if part, err := compiler.Compile(schemaURL + "#" + pointer); err == nil {
			roots = append(roots, part)
		}
	}
	s.meterAll(roots)
	return s, nil
}

// dropReferences removes what leads out of a schema, and the keywords that would refuse more without it.
func dropReferences(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			dropReferences(element)
		}
	case map[string]any:
		for _, keyword := range []string{"$ref", "$dynamicRef", "$schema"} {
			if url, ok := value[keyword].(string); ok && !strings.HasPrefix(url, "#") && !strings.Contains(url, "//json-schema.org/draft") {
				delete(value, keyword)
			}
		}
		for _, keyword := range []string{"if", "unevaluatedProperties", "unevaluatedItems"} {
			delete(value, keyword)
		}
		for _, field := range value {
			dropReferences(field)
		}
	}
}

// causes returns the errors that are each one mistake. A partial schema matches too much, so a value
// is not blamed for matching.
func causes(err *jsonschema.ValidationError, partial bool) (found []*jsonschema.ValidationError) {
	switch k := err.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range err.Causes {
			found = append(found, causes(cause, partial)...)
		}
		return found
	case *kind.Not:
		if partial {
			return nil
		}
	case *kind.OneOf:
		if partial && len(k.Subschemas) > 0 {
			return nil
		}
	}
	return []*jsonschema.ValidationError{err}
}

func (r *rendering) schemaProblems(s scope, file string, errs []*jsonschema.ValidationError) (problems []*yamldoc.Problem) {
	// Only so many are looked up, the same ones in each run.
	slices.SortStableFunc(errs, func(a, b *jsonschema.ValidationError) int {
		return slices.Compare(a.InstanceLocation, b.InstanceLocation)
	})
	for _, err := range errs[:min(len(errs), 10*maxSchemaProblems)] {
		path := valuePath(s.values, err.InstanceLocation)
		at := yamldoc.Location{File: file, Line: 1, Column: 1}
		if values := s.sources.find(path); len(values) > 0 {
			at, _ = values[0].show()
		}
		cause := clip.To(200, strings.TrimSuffix(".Values."+path.String(), ".")) + " " + clip.To(300, describe(err.ErrorKind))
		problems = append(problems, r.refusal(at, cause, "correct the values"))
	}
	slices.SortFunc(problems, func(a, b *yamldoc.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	problems = slices.CompactFunc(problems, func(a, b *yamldoc.Problem) bool { return *a == *b })
	return problems[:min(len(problems), maxSchemaProblems)]
}

func valuePath(values map[string]any, steps []string) (path fieldpath.Path) {
	for _, step := range steps {
		if _, isList := path.Get(values).([]any); isList {
			index, _ := strconv.Atoi(step) // The library counted it.
			path = path.At(index)
		} else {
			path = path.Child(step)
		}
	}
	return path
}

// describe says what is wrong with a value. The library's own words would quote it.
func describe(k jsonschema.ErrorKind) string {
	switch k := k.(type) {
	case *kind.Required:
		return "lacks " + strings.Join(k.Missing, ", ") + ", which " + schemaFile + " requires"
	case *kind.AdditionalProperties:
		return "has " + strings.Join(slices.Sorted(slices.Values(k.Properties)), ", ") + ", which " + schemaFile + " does not allow"
	case *kind.Type:
		return fmt.Sprintf("is of type %s, but %s wants %s", k.Got, schemaFile, strings.Join(k.Want, " or "))
	}
	if keywords := k.KeywordPath(); len(keywords) > 0 {
		return "breaks the rule " + keywords[0] + " of " + schemaFile
	}
	return "is not allowed by " + schemaFile
}
