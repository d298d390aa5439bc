package work

import (
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestPausesDoubleUntilAQuietSpell(t *testing.T) {
	p, clock := newPacer(), clocktesting.NewFakeClock(time.Now())
	p.pauses.Clock = clock
	object, refusal := v1alpha1.MemberObject{Name: "a"}, finding{"Refused", "no"}
	for want := firstPause; want < 4*maxPause; want *= 2 {
		pause := p.record(object, refusal)
		if pause != min(want, maxPause) {
			t.Fatalf("the pause is %s, want %s", pause, min(want, maxPause))
		}
		clock.Step(pause / 2)
		if wait, failure := p.wait(object); wait != pause/2 || failure != refusal {
			t.Fatalf("half way through %s: the wait is %s, with %v", pause, wait, failure)
		}
		if again := p.record(object, refusal); again != pause/2 {
			t.Fatalf("an attempt half way through a pause of %s leaves %s", pause, again)
		}
		clock.Step(pause / 2)
		if wait, failure := p.wait(object); wait != 0 || failure != (finding{}) {
			t.Fatalf("after the pause: the wait is %s, with %v", wait, failure)
		}
	}
	if pause := p.record(v1alpha1.MemberObject{Name: "b"}, refusal); pause != firstPause {
		t.Errorf("another object's first pause is %s", pause)
	}
	for _, last := range []time.Duration{0, firstPause} {
		clock.Step(last + maxPause + time.Millisecond)
		if pause := p.record(object, finding{}); pause != firstPause {
			t.Errorf("after a quiet spell the pause is %s", pause)
		}
	}
}
