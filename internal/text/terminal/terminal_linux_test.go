package terminal

import (
	"os"
	"testing"
)

func TestColourOnATerminal(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skipf("no pseudo-terminal: %v", err)
	}
	defer terminal.Close()
	for _, c := range []struct{ term, noColor, want string }{
		{"xterm", "", "\x1b[31ma\x1b[0m"},
		{"xterm", "1", "a"},
		{"dumb", "", "a"},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		if got := PainterFor(terminal).In(Red, "a"); got != c.want {
			t.Errorf("TERM=%s NO_COLOR=%s: got %q, want %q", c.term, c.noColor, got, c.want)
		}
	}
}
