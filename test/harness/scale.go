package harness

import (
	"cmp"
	"fmt"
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
	scale, err := Scale("1")
	if err != nil {
		b.Fatal(err)
	}
	return max(1, int(float64(full)*scale))
}

// Scale returns the value of ScaleVariable, or of fallback if that is empty.
func Scale(fallback string) (float64, error) {
	text := cmp.Or(os.Getenv(ScaleVariable), fallback)
	scale, err := strconv.ParseFloat(text, 64)
	if err != nil || scale <= 0 {
		return 0, fmt.Errorf("%s is %q; give a positive factor such as 0.1", ScaleVariable, text)
	}
	return scale, nil
}
