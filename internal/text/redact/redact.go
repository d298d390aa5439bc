// Package redact takes secret values out of text.
package redact

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// Hidden stands for a value. It is not base64, so applying a printed Secret fails and overwrites nothing.
	Hidden = "(hidden)"
	// Shortest is the length below which hiding a value, such as "1", would garble every message.
	Shortest = 4
)

// Replacer hides each of values. The longest go first, since one may be the start of another.
func Replacer(values []string) *strings.Replacer {
	var pairs []string
	longestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) }
	for _, value := range slices.SortedFunc(slices.Values(values), longestFirst) {
		pairs = append(pairs, value, Hidden)
	}
	return strings.NewReplacer(pairs...)
}
