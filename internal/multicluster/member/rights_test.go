package member

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// reviewed is a Connection to a member that grants some rights, with a hundred tenants.
type reviewed struct {
	Connection
	t       *testing.T
	rights  []Right
	granted sets.Set[Right]
	now     time.Time
}

func newReviewed(t *testing.T) *reviewed {
	r := &reviewed{t: t, granted: sets.New[Right]()}
	for i := range 100 {
		r.rights = append(r.rights, Impersonate(fmt.Sprint("usher:team-", i)))
	}
	return r
}

// expect reviews after a pause, and checks how many questions that took and how many rights are then lacking.
func (r *reviewed) expect(when string, pause time.Duration, mostQuestions, lacking int) {
	r.t.Helper()
	r.now = r.now.Add(pause)
	asked := 0
	_, err := r.review(r.rights, r.now, time.Hour, func(right Right) (bool, error) {
		asked++
		return r.granted.Has(right), nil
	})
	if got := len(slices.DeleteFunc(slices.Clone(r.rights), r.Has)); err != nil || asked > mostQuestions || got != lacking {
		r.t.Errorf("%s: %d questions, %d lacking and %v; want at most %d and %d", when, asked, got, err, mostQuestions, lacking)
	}
}

func TestReviewsCostLittleOnceTheyAreAnswered(t *testing.T) {
	r := newReviewed(t)
	r.granted.Insert(r.rights[:50]...)
	r.expect("at first", 0, 101, 50)
	r.expect("with rights missing", time.Second, 2, 50)
	r.granted.Insert(r.rights[50:99]...)
	r.expect("after a grant", time.Second, 51, 1)
	r.granted.Insert(r.rights[99])
	r.expect("after the last grant", time.Second, 1, 0)
	r.expect("when settled", time.Second, 0, 0)
	r.granted.Delete(r.rights[20])
	r.expect("with old answers", 2*time.Hour, maxRenewals, 0)
	r.expect("with the next old answers", time.Second, maxRenewals, 1)
}

func TestAGrantIsFoundBehindARightThatStaysDenied(t *testing.T) {
	r := newReviewed(t)
	r.rights = r.rights[:3]
	r.expect("at first", 0, 4, 3)
	r.granted.Insert(r.rights[2])
	r.expect("at the first's turn", time.Second, 2, 3)
	r.expect("at the second's turn", time.Second, 2, 3)
	r.expect("at its own turn", time.Second, 4, 2)
}

func TestTheRightToImpersonateAnyoneTakesOneQuestion(t *testing.T) {
	r := newReviewed(t)
	r.granted.Insert(Impersonate(""))
	r.expect("at first", 0, 1, 0)
	r.expect("with an old answer", 2*time.Hour, 1, 0)
	r.granted.Clear()
	r.expect("once it is taken away", 2*time.Hour, 101, 100)
}

func TestAnUnansweredRightIsNeitherGrantedNorDenied(t *testing.T) {
	r, lost := newReviewed(t), errors.New("lost")
	answered, err := r.review(r.rights, r.now, time.Hour, func(right Right) (bool, error) {
		if right == r.rights[1] {
			return false, lost
		}
		return false, nil
	})
	if answered != 2 || !errors.Is(err, lost) || !r.Lacks(r.rights[0]) || r.Lacks(r.rights[1]) || r.Has(r.rights[1]) {
		t.Errorf("got %d answers and %v", answered, err)
	}
}
