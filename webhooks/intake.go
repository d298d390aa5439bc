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
)

// intake bounds the bytes of the reviews that are being judged, since a decoded object can take
// forty times its size. Large ones have a lane of their own, and so hold up only each other.
type intake struct{ small, large *semaphore.Weighted }

func newIntake() *intake {
	return &intake{small: semaphore.NewWeighted(smallLane), large: semaphore.NewWeighted(maxReviewSize)}
}

// enter waits for room. The size is negative if it is not known.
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
	return func() { lane.Release(size) }, nil
}
