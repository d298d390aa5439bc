package harness

import (
	"cmp"
	"os"
	"strconv"
	"testing"
)

// ScaleVariable names the environment variable by whose value benchmarks multiply their sizes.
const ScaleVariable = "USHER_BENCH_SCALE"

// Scaled returns a benchmark's size, given its full one.
func Scaled(b *testing.B, full int) int {
	b.Helper()
	if racing() {
		b.Fatal("this would measure the race detector; leave out -race")
	}
	text := cmp.Or(os.Getenv(ScaleVariable), "1")
	scale, err := strconv.ParseFloat(text, 64)
	if err != nil || scale <= 0 {
		b.Fatalf("%s is %q; give a positive factor such as 0.1", ScaleVariable, text)
	}
	return max(1, int(float64(full)*scale))
}
