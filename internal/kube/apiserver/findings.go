package apiserver

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// Findings is what one step has to say about an object. Each list is sorted.
type Findings struct {
	// Errors are why the API server would refuse the object. Field is a path that package fieldpath
	// reads, and Detail is a whole message. None holds a value of a Secret.
	Errors field.ErrorList
	// Undecided are why the object cannot be judged further.
	Undecided []string
	Warnings  []string
}

func (f *Findings) refuse(errorType field.ErrorType, path fieldpath.Path, detail string) {
	f.Errors = append(f.Errors, &field.Error{Type: errorType, Field: path.String(), BadValue: field.OmitValueType{}, Detail: detail})
}

func (f *Findings) unresolved(path fieldpath.Path) {
	f.Undecided = append(f.Undecided, path.String()+": "+Unsubstituted)
}

func (f Findings) sorted() Findings {
	compare := func(a, b *field.Error) int {
		return cmp.Or(strings.Compare(a.Field, b.Field), strings.Compare(a.Detail, b.Detail))
	}
	slices.SortFunc(f.Errors, compare)
	slices.Sort(f.Undecided)
	slices.Sort(f.Warnings)
	return Findings{
		Errors:    slices.CompactFunc(f.Errors, func(a, b *field.Error) bool { return compare(a, b) == 0 }),
		Undecided: slices.Compact(f.Undecided),
		Warnings:  slices.Compact(f.Warnings),
	}
}

// variable matches what envsubst and Flux replace. Kubernetes' own $(NAME) is not among them.
var variable = regexp.MustCompile(`\$(\{[A-Za-z_][^}]*\}|[A-Za-z_])`)

// hasVariable looks at a string, or at the strings in a list.
func hasVariable(value any) bool {
	if list, ok := value.([]any); ok {
		return slices.ContainsFunc(list, hasVariable)
	}
	text, _ := value.(string)
	return strings.Contains(text, "$") && variable.MatchString(text)
}

// isEncrypted reports whether value is as SOPS writes one.
func isEncrypted(value any) bool {
	text, _ := value.(string)
	return strings.HasPrefix(text, "ENC[") && strings.HasSuffix(text, "]")
}

// addErrors rewords the errors that a CRD's schema gives about object, and adds them.
func (f *Findings) addErrors(errs field.ErrorList, object map[string]any) {
	// A value of the wrong type gets that one error. mistyped maps its path to whether it was reported.
	mistyped := map[string]bool{}
	for _, err := range errs {
		if err.Type == field.ErrorTypeTypeInvalid {
			mistyped[locate(err, object).String()] = false
		}
	}
	for _, err := range errs {
		path := locate(err, object)
		if reported, ok := mistyped[path.String()]; ok {
			if reported || err.Type != field.ErrorTypeTypeInvalid {
				continue
			}
			mistyped[path.String()] = true
		}
		value := path.Get(object)
		switch {
		case isEncrypted(value):
		case hasVariable(value) && dependsOnContent(err):
			f.unresolved(path)
		default:
			f.refuse(err.Type, path, explain(err))
		}
	}
}

// dependsOnContent leaves out the errors that a script with a $VAR in it would have anyway.
func dependsOnContent(err *field.Error) bool {
	return err.Type != field.ErrorTypeTooLong && err.Type != field.ErrorTypeTooMany && err.Type != field.ErrorTypeTypeInvalid
}

// The OpenAPI validator starts a message with the path, in one of two ways.
var (
	inBody     = regexp.MustCompile(`^.*? in body `)
	quotedPath = regexp.MustCompile(`^"([^"]*)" (must (?:not )?validate .*)`)
	wrongType  = regexp.MustCompile(`^must be of type ([\w,-]+): "(.*)"$`)
)

// parseDetail is the one place that reads the OpenAPI validator's text. Only that text has the bound
// or the type that a value misses, and the path of a failed oneOf, anyOf, allOf or not. It returns
// such a path, and the message without it.
func parseDetail(err *field.Error) (path, detail string) {
	detail = err.Detail
	if match := quotedPath.FindStringSubmatch(detail); match != nil {
		return match[1], match[2]
	}
	if strings.Contains(detail, " in body ") {
		detail = strings.Replace(inBody.ReplaceAllString(detail, ""), "should ", "must ", 1)
	}
	if match := wrongType.FindStringSubmatch(detail); match != nil && err.Type == field.ErrorTypeTypeInvalid {
		return "", explainType(match[1], match[2])
	}
	return "", detail
}

func explain(err *field.Error) string {
	_, detail := parseDetail(err)
	switch err.Type {
	case field.ErrorTypeRequired:
		return "is required; " + cmp.Or(detail, "add it")
	case field.ErrorTypeNotSupported:
		return fmt.Sprintf("%s is not allowed; %s", show(err.BadValue), detail)
	case field.ErrorTypeDuplicate:
		return cmp.Or(detail, "repeats an earlier entry; remove or rename one of them")
	case field.ErrorTypeTooMany:
		return fmt.Sprintf("has %v entries; %s", err.BadValue, detail)
	}
	return cmp.Or(detail, err.Type.String())
}

// explainType gets a type and a type, or a format and the string that breaks it.
func explainType(want, got string) string {
	names := map[string]string{
		"string": "a string", "integer": "a whole number", "number": "a number", "boolean": "true or false",
		"array": "a list", "object": "an object", "integer,string": "a whole number or a string", "null": "null",
	}
	switch {
	case names[want] == "":
		return "must have the format " + want
	case want == "string" && (got == "integer" || got == "number" || got == "boolean"):
		return "must be a string; put the value in quotes"
	}
	return fmt.Sprintf("must be %s, not %s", names[want], cmp.Or(names[got], got))
}

// show prints a scalar, within a bound, and names the type of anything else.
func show(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "an object"
	case []any:
		return "a list"
	case nil:
		return "null"
	case bool, int32, int64, float64:
		return fmt.Sprint(value)
	}
	text := []rune(fmt.Sprint(value))
	if len(text) > 64 {
		return strconv.Quote(string(text[:61]) + "...")
	}
	return strconv.Quote(string(text))
}

// oneOf requires value to be among those allowed.
func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	detail := "use " + strings.Join(names, " or ")
	if value == "" {
		return field.ErrorList{field.Required(path, detail)}
	}
	return field.ErrorList{{Type: field.ErrorTypeNotSupported, Field: path.String(), BadValue: string(value), Detail: detail}}
}

func unknownField(name string, known []string) string {
	return "unknown field" + cmp.Or(suggest.Hint(name, known), "; remove it, or check its indentation")
}

// Unsubstituted is why a field with a variable is undecided.
const Unsubstituted = "holds a variable that has not been substituted; render the file first, as with envsubst"
