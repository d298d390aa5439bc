// Package clip fits text into a field of bounded size.
package clip

import "strings"

const ellipsis = "..."

// To returns text in at most limit bytes of valid UTF-8, ending in "..." if it had to be cut.
func To(limit int, text string) string {
	text = strings.ToValidUTF8(text, "")
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

// Middle is To for text whose end matters: an API server quotes a whole value before it says what
// is wrong with it.
func Middle(limit int, text string) string {
	text = strings.ToValidUTF8(text, "?")
	if len(text) <= limit {
		return text
	}
	half := (limit - len(ellipsis)) / 2
	return strings.ToValidUTF8(text[:half]+ellipsis+text[len(text)-half:], "")
}
