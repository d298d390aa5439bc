package clip

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTo(t *testing.T) {
	for text, want := range map[string]string{
		"":          "",
		"12345678":  "12345678",
		"123456789": "12345...",
		"1234é6789": "1234...",
		"12\xff3":   "123",
	} {
		if got := To(8, text); got != want {
			t.Errorf("To(8, %q) = %q, want %q", text, got, want)
		}
	}
}

func TestMiddleKeepsCharactersWhole(t *testing.T) {
	for limit := 3; limit < 12; limit++ {
		got := Middle(limit, "né\xffé€€€")
		if len(got) > limit || !utf8.ValidString(got) || !strings.Contains(got, "...") {
			t.Errorf("to %d bytes: %q", limit, got)
		}
	}
	if got := Middle(25, "spec: "+strings.Repeat("x", 100)+": immutable"); got != "spec: xxxxx...: immutable" {
		t.Errorf("got %q, want both ends", got)
	}
}
