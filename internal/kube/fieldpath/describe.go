package fieldpath

import "k8s.io/apimachinery/pkg/util/validation/field"

// Describe gives "path: message" for each of errs, whose Detail is a whole message.
func Describe(errs field.ErrorList) []string {
	lines := make([]string, len(errs))
	for i, err := range errs {
		lines[i] = err.Field + ": " + err.Detail
	}
	return lines
}
