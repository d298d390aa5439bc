package footprint

import (
	"strings"
	"testing"
)

func TestAccountsShareAnAllowance(t *testing.T) {
	size := Of(map[string]any{"data": []any{strings.Repeat("x", 1000)}})
	allowance := &Allowance{Bytes: 2 * size.InMemory()}
	first, second := allowance.Open(), allowance.Open()
	expect := func(step string, got, want bool) {
		t.Helper()
		if got != want {
			t.Fatalf("%s: got %t, want %t", step, got, want)
		}
	}
	expect("an object in each", first.Hold("a", size) && second.Hold("b", size), true)
	expect("a new version", first.Hold("a", size), true)
	expect("a third object", second.Hold("c", size), false)
	second.Release("b")
	expect("after a release", second.Hold("c", size), true)
	expect("only what is held is summed", second.Encoded() == size.Encoded() && size.Encoded() > 1000, true)
	first.Close()
	expect("on a closed account", first.Hold("a", size), false)
	expect("in the room of a closed account", second.Hold("d", size), true)
}
