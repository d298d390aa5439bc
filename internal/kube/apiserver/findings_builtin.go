package apiserver

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

const (
	// maxValueLength keeps whole templates and specs out of messages.
	maxValueLength = 128
	// redacted is what the validation of Secrets gives in place of a value.
	redacted = "<secret contents redacted>"
)

// addServerErrors adds the errors of Kubernetes' validation in its own words, but for those that a
// variable or an encrypted value may have caused. old is nil on a create.
func (d *decoder) addServerErrors(errs field.ErrorList, object, old map[string]any) {
	for _, err := range errs {
		path := locateBuiltIn(err, object)
		if len(errs) <= manyErrors {
			path = narrow(path, err.BadValue, object)
		}
		texts := d.textsBehind(err, path, object, old)
		switch {
		case slices.ContainsFunc(texts, isEncrypted):
		case hasVariable(texts) && dependsOnContent(err):
			d.unresolved(path)
		default:
			d.refuse(err.Type, path, serverMessage(*err))
		}
	}
}

// textsBehind returns the strings that may have caused an error.
func (d *decoder) textsBehind(err *field.Error, path fieldpath.Path, object, old map[string]any) []any {
	value := path.Get(object)
	bad := reflect.ValueOf(err.BadValue)
	if bad.Kind() == reflect.String && bad.String() != "" && bad.String() != redacted {
		return []any{bad.String()}
	}
	texts := d.textsIn(path, value)
	if _, isText := value.(string); isText {
		return texts
	}
	if old == nil {
		// A $VAR somewhere in a container is no reason for what is wrong with the container.
		return slices.DeleteFunc(texts, hasVariable)
	}
	// What differs from the stored value may be the same once it is substituted.
	stored := map[any]bool{}
	for _, text := range d.textsIn(path, path.Get(old)) {
		stored[text] = true
	}
	return slices.DeleteFunc(texts, func(text any) bool { return stored[text] })
}

// textsIn returns the strings in the value at path, with a Secret's data decoded.
func (d *decoder) textsIn(path fieldpath.Path, value any) (texts []any) {
	visit(path, value, func(at fieldpath.Path, value any) {
		text, ok := value.(string)
		if !ok {
			return
		}
		if key, _ := at[0].Key(); key == "binaryData" || key == "data" && d.isSecret() {
			decoded, _ := base64.StdEncoding.DecodeString(text)
			text = string(decoded)
		}
		texts = append(texts, text)
	})
	return texts
}

func serverMessage(err field.Error) string {
	if err.BadValue == redacted {
		// The JSON parser's message quotes a character of the value.
		err.Detail = "must be a JSON object"
	}
	if encoded, _ := json.Marshal(err.BadValue); len(encoded) > maxValueLength {
		err.BadValue = field.OmitValueType{}
	}
	// Further lines are a diff with the stored object.
	err.Detail, _, _ = strings.Cut(err.Detail, "\n")
	return err.ErrorBody()
}

// addServerWarnings leaves out what the server says about a Secret whose real values are not at hand.
func (d *decoder) addServerWarnings(warnings []string, object map[string]any) {
	if len(warnings) > 0 && d.isSecret() {
		if texts := d.textsIn(nil, object); hasVariable(texts) || slices.ContainsFunc(texts, isEncrypted) {
			return
		}
	}
	d.Warnings = append(d.Warnings, warnings...)
}
