// Package quantity keeps from Kubernetes' parser the quantities that it cannot handle in good time.
// The parser and its arithmetic are exact, so "1e-999999999" becomes a number of a billion digits,
// and nothing can interrupt that.
package quantity

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The limits are far beyond any real amount, and beyond any sum that Usher records. hack/generate.sh
// puts them into the schemas of Usher's own kinds.
const (
	maxLength         = 100
	maxExponentDigits = 2
	digits            = "0123456789"
)

// Limits describes the quantities that are in range.
const Limits = "a quantity of at most 100 characters, with an exponent from -99 to 99"

// ErrOutOfRange does not quote the quantity, which may be long.
var ErrOutOfRange = errors.New("must be " + Limits)

// OutOfRange reports whether text has the form of a quantity, and passes a limit. Any other text
// is safe to parse: it is in range, or the parser refuses it at once.
func OutOfRange(text string) bool {
	text = strings.TrimSpace(text)
	suffix := strings.TrimLeft(withoutSign(text), digits+".")
	if len(suffix) <= len("Ki") {
		return len(text) > maxLength
	}
	exponent := withoutSign(suffix[1:])
	if suffix[0] != 'e' && suffix[0] != 'E' || strings.TrimLeft(exponent, digits) != "" {
		return false
	}
	return len(text) > maxLength || len(strings.TrimLeft(exponent, "0")) > maxExponentDigits
}

func withoutSign(text string) string {
	if text != "" && (text[0] == '+' || text[0] == '-') {
		return text[1:]
	}
	return text
}

// PageSizeOutOfRange reports whether a resource's name holds a quantity that is OutOfRange, as hugepages-2Mi holds one that is not.
func PageSizeOutOfRange(resourceName string) bool {
	size, ok := strings.CutPrefix(resourceName, corev1.ResourceHugePagesPrefix)
	return ok && OutOfRange(size)
}

// ValueOutOfRange is OutOfRange for a value of decoded JSON, where a quantity may be a number too.
func ValueOutOfRange(value any) bool {
	switch value := value.(type) {
	case string:
		return OutOfRange(value)
	case float64:
		return OutOfRange(fmt.Sprint(value))
	}
	return false
}

// AnyOutOfRange reports whether any word of a text, such as JSON or CEL, is OutOfRange. If none is, the
// JSON is safe to decode into any type. The word need not be meant as a quantity.
func AnyOutOfRange(text []byte) bool {
	for end := 0; end < len(text); end++ {
		start := end
		for end < len(text) && inWord[text[end]] {
			end++
		}
		// Most words are ruled out by their last character, which spares a copy.
		if word := text[start:end]; len(word) > maxLength || len(word) > maxExponentDigits && word[len(word)-1] <= '9' {
			if OutOfRange(string(word)) || PageSizeOutOfRange(string(word)) {
				return true
			}
		}
	}
	return false
}

var inWord = func() (table [256]bool) {
	for c := range table {
		table[c] = 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || strings.ContainsRune(digits+".+-", rune(c))
	}
	return table
}()
