// Package terminal formats output for people: colours, bars and a progress line.
package terminal

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/term"
)

// Color is an ANSI style.
type Color int

// The styles.
const (
	Bold    Color = 1
	Faint   Color = 2
	Red     Color = 31
	Green   Color = 32
	Yellow  Color = 33
	Magenta Color = 35
	Cyan    Color = 36
	// Plain changes nothing, but is as long as a colour, which keeps the columns of a table aligned.
	Plain Color = 39
)

// Painter colours text if it is true.
type Painter bool

// PainterFor colours only on a terminal, and not if NO_COLOR is set.
func PainterFor(w io.Writer) Painter {
	return Painter(isTerminal(w) && os.Getenv("NO_COLOR") == "")
}

// In returns text in a colour.
func (p Painter) In(color Color, text string) string {
	if !p {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", color, text)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Printable keeps users' text from starting a line, reordering one, or driving a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return ' '
		}
		return r
	}, text)
}

// Count gives "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Progress is a line that shows the progress of a run that has lasted half a second. Anywhere but
// on a terminal it shows nothing. It is safe for concurrent use.
type Progress struct {
	mu    sync.Mutex
	out   io.Writer
	next  time.Time
	shown bool
}

// NewProgress starts the clock.
func NewProgress(w io.Writer) *Progress {
	if !isTerminal(w) {
		return &Progress{}
	}
	return &Progress{out: w, next: time.Now().Add(500 * time.Millisecond)}
}

// Show replaces the line.
func (p *Progress) Show(format string, args ...any) {
	if p.out == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); now.After(p.next) {
		p.next, p.shown = now.Add(100*time.Millisecond), true
		fmt.Fprintf(p.out, "\r\x1b[K"+format, args...)
	}
}

// Clear removes the line.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown {
		p.shown = false
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}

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
