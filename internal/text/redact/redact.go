// Package redact takes secret values out of text.
package redact

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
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

// Loosely returns a function that hides each of values, also in another letter case or with other punctuation, as when a
// template has made a name of it.
func Loosely(values []string) func(string) string {
	const mark = 0
	var pairs []string
	for _, value := range slices.SortedFunc(slices.Values(values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, fold(value), strings.Repeat(string(rune(mark)), len(value)))
	}
	marker := strings.NewReplacer(pairs...)
	return func(text string) string {
		var hidden strings.Builder
		marked := marker.Replace(fold(text))
		for i := range len(marked) {
			if marked[i] != mark {
				hidden.WriteByte(text[i])
			} else if i == 0 || marked[i-1] != mark {
				hidden.WriteString(Hidden)
			}
		}
		return hidden.String()
	}
}

// fold keeps the length of a text, and gives its ASCII letters one case and all its other ASCII but digits one form.
func fold(text string) string {
	folded := []byte(text)
	for i, b := range folded {
		switch {
		case 'A' <= b && b <= 'Z':
			folded[i] = b - 'A' + 'a'
		case b < utf8.RuneSelf && !unicode.IsLetter(rune(b)) && !unicode.IsDigit(rune(b)):
			folded[i] = '-'
		}
	}
	return string(folded)
}
