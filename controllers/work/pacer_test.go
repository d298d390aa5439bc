package work

import (
	"testing"
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestPausesDoubleUntilAQuietSpell(t *testing.T) {
	var p pacer
	object, refusal, now := v1alpha1.MemberObject{Name: "a"}, finding{"Refused", "no"}, time.Now()
	for want := firstPause; want < 4*lastPause; want *= 2 {
		pause := p.note(object, refusal, now)
		if pause != min(want, lastPause) {
			t.Fatalf("the pause is %s, want %s", pause, min(want, lastPause))
		}
		if wait, failure := p.wait(object, now.Add(pause/2)); wait != pause/2 || failure != refusal {
			t.Fatalf("half way through %s: the wait is %s, with %v", pause, wait, failure)
		}
		if again := p.note(object, refusal, now); again != pause {
			t.Fatalf("a note within a pause of %s makes it %s", pause, again)
		}
		now = now.Add(pause)
		if wait, failure := p.wait(object, now); wait != 0 || failure != (finding{}) {
			t.Fatalf("after the pause: the wait is %s, with %v", wait, failure)
		}
	}
	if pause := p.note(v1alpha1.MemberObject{Name: "b"}, refusal, now); pause != firstPause {
		t.Errorf("another object's first pause is %s", pause)
	}
	if pause := p.note(object, finding{}, now.Add(2*lastPause)); pause != firstPause {
		t.Errorf("after a quiet spell the pause is %s", pause)
	}
}
