package redact

import "testing"

func TestAValueThatStartsAnotherLeavesNothingOfIt(t *testing.T) {
	if got := Replacer([]string{"token", "token-2"}).Replace("token-2, token"); got != "(hidden), (hidden)" {
		t.Errorf("got %q", got)
	}
}
