package clip

import "testing"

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
