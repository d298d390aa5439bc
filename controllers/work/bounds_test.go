package work

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestFairShareIsTheHighestLimitThatFits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const each, total = 100, 400
	for range 1000 {
		sizes := make([]int, random.IntN(12))
		for i := range sizes {
			sizes[i] = random.IntN(150)
		}
		sum := func(limit int) (sum int) {
			for _, size := range sizes {
				sum += min(size, limit)
			}
			return sum
		}
		if limit := fairShare(sizes, each, total); limit > each || sum(limit) > total || limit < each && sum(limit+1) <= total {
			t.Fatalf("the sizes %v get the limit %d, and add up to %d", sizes, limit, sum(limit))
		}
	}
}

func TestFieldsKeepTheSmallestThatFit(t *testing.T) {
	all := encodeFields(map[string]any{"phase": "Up", "<log>": strings.Repeat("<", 20), "count": int64(1)})
	if got := len(all.raw().Raw); got != all.size() {
		t.Errorf("the size is %d, but the JSON has %d bytes", all.size(), got)
	}
	for limit, want := range map[int]string{all.size() - 1: `{"count":1,"phase":"Up"}`, 11: `{"count":1}`} {
		if got := string(all.within(limit).raw().Raw); got != want {
			t.Errorf("within %d bytes: got %s, want %s", limit, got, want)
		}
	}
	if got := all.within(10).raw(); got != nil {
		t.Errorf("with no room: got %s", got.Raw)
	}
}
