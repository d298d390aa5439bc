package yamldoc

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// Problem is input that could not be read. Message names the cause and the fix. It never
// quotes a value from the file, which could be a Secret's.
type Problem struct {
	Location
	Message string
}

// Location is a place in a file. Line and Column count from 1, in characters; both are 0 when
// a whole path is meant. File is "-" for standard input, and has forward slashes.
type Location struct {
	File         string
	Line, Column int
}

// Problemf returns a Problem with a formatted message.
func Problemf(at Location, format string, args ...any) *Problem {
	return &Problem{at, fmt.Sprintf(format, args...)}
}

// after returns where text ends if it starts at l.
func (l Location) after(text []byte) Location {
	if last := bytes.LastIndexByte(text, '\n'); last >= 0 {
		l.Line, l.Column = l.Line+bytes.Count(text, newline), 1
		text = text[last+1:]
	}
	l.Column += utf8.RuneCount(text)
	return l
}
