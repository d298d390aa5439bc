// Package nativetest writes a Policy's rules for the API server's own engine, so that the two can be compared.
package nativetest

import (
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Separator stands between the messages of a rule's elements.
const Separator = " | "

// Validation writes forEach out as a loop. Each of its paths must be spec, or a list below that, as in the library.
func Validation(v v1alpha1.Validation) admissionregistrationv1.Validation {
	if len(v.ForEach) == 0 {
		return admissionregistrationv1.Validation{Expression: v.Expression, MessageExpression: v.MessageExpression}
	}
	lists := make([]string, len(v.ForEach))
	for i, path := range v.ForEach {
		lists[i] = "[object.spec]"
		if below, isList := strings.CutSuffix(strings.TrimPrefix(path, "spec"), "[*]"); isList {
			lists[i] = "object.spec" + strings.ReplaceAll(below, ".", ".?") + ".orValue([])"
		}
	}
	items := "(" + strings.Join(lists, " + ") + ")"
	return admissionregistrationv1.Validation{
		Expression:        fmt.Sprintf("%s.all(item, %s)", items, v.Expression),
		MessageExpression: fmt.Sprintf("%s.filter(item, !(%s)).map(item, %s).join(%q)", items, v.Expression, v.MessageExpression, Separator),
	}
}
