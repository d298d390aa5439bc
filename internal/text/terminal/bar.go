package terminal

import (
	"math"
	"strings"
)

const barWidth = 24

// Bar draws what is used of a limit, what a change from before to after adds, and what stays
// free. Any share that is not zero gets a cell, and the bar is full only when the limit is reached.
func (p Painter) Bar(before, after, limit float64) string {
	cells := func(used float64) int {
		if used >= limit && used > 0 {
			return barWidth
		} else if used <= 0 {
			return 0
		}
		return min(max(int(math.Round(used/limit*barWidth)), 1), barWidth-1)
	}
	used := cells(before)
	filled, color := max(used, cells(after)), Green
	if filled == used && used < barWidth-1 && after > before {
		filled++
	}
	if after > limit {
		color = Red
	}
	return strings.Repeat("█", used) + p.In(color, strings.Repeat("▓", filled-used)) + p.In(Faint, strings.Repeat("░", barWidth-filled))
}
