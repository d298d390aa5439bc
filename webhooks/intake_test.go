package webhooks

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnOverdueReviewGivesBackItsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newIntake()
		in.large.TryAcquire(maxReviewSize - overdueRoom)
		// Each review fills the rest of the lane, and waits for it longer than the one before has time.
		enter := func(limit time.Duration) (func(), error) {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			t.Cleanup(cancel)
			return in.enter(ctx, overdueRoom)
		}
		leaveFirst, _ := enter(time.Second)
		leaveSecond, err := enter(2 * time.Second)
		if err != nil {
			t.Fatalf("behind one overdue review: %v", err)
		}
		if _, err := enter(3 * time.Second); err == nil {
			t.Fatal("overdue reviews pile up with no bound")
		}
		leaveFirst()
		leaveSecond()
		if !in.large.TryAcquire(overdueRoom) || !in.overdue.TryAcquire(overdueRoom) {
			t.Error("room is still held after every review has left")
		}
	})
}
