package suggest

import "testing"

func TestHint(t *testing.T) {
	fields := []string{"podSets", "parameters", "provisioningClassName"}
	for word, want := range map[string]string{
		"podsets":           `; did you mean "podSets"?`,
		"paramters":         `; did you mean "parameters"?`,
		"provisioningClass": `; did you mean "provisioningClassName"?`,
		"replicas":          "",
		"":                  "",
	} {
		if got := Hint(word, fields); got != want {
			t.Errorf("Hint(%q) = %q, want %q", word, got, want)
		}
	}
	if got := Hint("podSets", nil); got != "" {
		t.Errorf("Hint with no candidates = %q", got)
	}
}
