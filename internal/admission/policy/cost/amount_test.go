package cost

import (
	"math"
	"slices"
	"testing"
)

func TestAnAmountThatOverflowsIsStillANumber(t *testing.T) {
	huge := append(slices.Repeat([]slot{1}, 60), 2)
	if got := (amount{{1, huge}, {1, huge[:60]}}).at(&Sizes{1: 300_000}); !math.IsInf(got, 1) {
		t.Errorf("got %v", got)
	}
}
