package redact

import "testing"

func TestAValueThatStartsAnotherLeavesNothingOfIt(t *testing.T) {
	if got := Replacer([]string{"token", "token-2"}).Replace("token-2, token"); got != "(hidden), (hidden)" {
		t.Errorf("got %q", got)
	}
}

func TestLoosely(t *testing.T) {
	hide := Loosely([]string{"ops.example", "ops.example.com", "größe"})
	for text, want := range map[string]string{
		"a OPS-EXAMPLE-tls b": "a (hidden)-tls b", "ops_example_com": "(hidden)", "é größe é": "é (hidden) é", "ops example": "(hidden)", "ops.exam": "ops.exam",
	} {
		if got := hide(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
