package webhooks

import (
	"context"
	"errors"
	"net/http"

	"golang.org/x/sync/semaphore"
)

const (
	// largeReview parts the two lanes. Nearly every review is far smaller.
	largeReview = 256 << 10
	smallLane   = 4 << 20
	// overdueRoom is all that the chart's memory limit has beside full lanes.
	overdueRoom = 2 << 20
)

// intake bounds the bytes of the reviews that are being judged, since a decoded object can take
// forty times its size. Large ones have a lane of their own, and so hold up only each other.
type intake struct {
	small, large *semaphore.Weighted
	// overdue holds the reviews whose deadline has passed, in case one is in a step that cannot be interrupted.
	overdue *semaphore.Weighted
}

func newIntake() *intake {
	return &intake{small: semaphore.NewWeighted(smallLane), large: semaphore.NewWeighted(maxReviewSize), overdue: semaphore.NewWeighted(overdueRoom)}
}

// enter waits for room. The size is negative if it is not known. When ctx ends, the room goes to
// the next review, unless so many are overdue that memory would no longer be bounded.
func (in *intake) enter(ctx context.Context, size int64) (leave func(), _ error) {
	lane := in.small
	if size < 0 || size > maxReviewSize {
		size = maxReviewSize
	}
	if size > largeReview {
		lane = in.large
	}
	if lane.Acquire(ctx, size) != nil {
		return nil, httpError{http.StatusServiceUnavailable, errors.New("too many reviews are being judged at once; try again, or add replicas")}
	}
	held := make(chan *semaphore.Weighted, 1)
	isInTime := context.AfterFunc(ctx, func() {
		if !in.overdue.TryAcquire(size) {
			held <- lane
			return
		}
		lane.Release(size)
		held <- in.overdue
	})
	return func() {
		if isInTime() {
			lane.Release(size)
		} else {
			(<-held).Release(size)
		}
	}, nil
}
