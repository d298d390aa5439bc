package phrase

import (
	"testing"
	"time"
)

func TestAmounts(t *testing.T) {
	for amount, want := range map[string]string{"0": "0 are, 0 hours", "1": "1 is, 1 hour", "11": "11 are, 11 hours", "0.5": "0.5 are, 0.5 hours"} {
		if got := Are(amount) + ", " + Of(amount, "hour"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDuration(t *testing.T) {
	for _, want := range []string{"0s", "500ms", "10s", "1m", "10m", "1m30s", "1h", "1h10m", "1h30s", "240h"} {
		if d, _ := time.ParseDuration(want); Duration(d) != want {
			t.Errorf("got %q, want %q", Duration(d), want)
		}
	}
}
