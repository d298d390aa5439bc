// Package suggest finds what a misspelt name probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that is the fewest edits from word, ignoring case, and
// whether it is near enough for word to be a misspelling of it. Ties go to the first in sort order.
func Nearest(word string, candidates []string) (best string, near bool) {
	word = strings.ToLower(word)
	least := -1
	for _, candidate := range candidates {
		edits := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if least < 0 || edits < least || edits == least && candidate < best {
			best, least = candidate, edits
		}
	}
	return best, least >= 0 && least <= max(2, len(word)/4) && least < len(word)
}

// Slip is stricter than Nearest. It returns the nearest candidate if that is one letter off word, or has the same letters
// in another order, and "" otherwise.
func Slip(word string, candidates []string) string {
	best, near := Nearest(word, candidates)
	a, b := []byte(strings.ToLower(word)), []byte(strings.ToLower(best))
	if near && (levenshtein.ComputeDistance(string(a), string(b)) <= 1 || slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))) {
		return best
	}
	return ""
}

// Hint returns `; did you mean "x"?` when a candidate is near word, and "" otherwise.
func Hint(word string, candidates []string) string {
	// No candidate can be near a word that is far longer, and measuring that would take long.
	if !slices.ContainsFunc(candidates, func(candidate string) bool { return len(word) <= 2*len(candidate)+2 }) {
		return ""
	}
	if best, near := Nearest(word, candidates); near {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ""
}
