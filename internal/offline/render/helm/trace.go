package helm

import (
	"strings"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// trace leads from a rendered document back to the templates and the values.
type trace struct {
	*output
	// linesAbove counts the lines of the output before the document.
	linesAbove int
}

// origin is the place in a template that wrote a line, and the values that were read on the way.
type origin struct {
	source     *source
	offset     int
	references []fieldpath.Path
}

func (o origin) location() yamldoc.Location { return o.source.locate(o.offset) }

// locate points at the value that set a field, or else at the template's line that wrote it.
func (t *trace) locate(object yamldoc.Node, path fieldpath.Path) (yamldoc.Location, string) {
	for len(path) > 0 && (path.HasWildcard() || len(descend(object, path)) == 0) {
		path = path[:len(path)-1]
	}
	field := object.Follow(path)
	rendered, renderedLine := field.Show()
	from := t.origin(rendered.Line)
	at := from.location()
	line := yamldoc.Printable([]byte(lineAt(from.source.text, from.offset)))
	if value := t.values.setter(from.references, path, field); len(path) > 0 && value.Exists() {
		at, line = value.show()
	} else if value := t.values.namesake(path, field); value.Exists() {
		at, line = value.show()
	}
	if renderedLine == "" {
		line = ""
	}
	return t.rendering.show(at, line)
}

func lineAt(text string, offset int) string {
	line, _, _ := strings.Cut(text[strings.LastIndexByte(text[:offset], '\n')+1:], "\n")
	return strings.TrimRight(line, " \t\r")
}

// origin finds what wrote a line of the document, counted from 1.
func (t *trace) origin(line int) origin {
	found := origin{source: t.source}
	if t.frame != nil {
		t.frame.trace(t.linesAbove+max(line, 1)-1, &found)
	}
	return found
}

// trace updates found with what wrote a line of the frame's text, counted from 0. The place is that of
// the line's first word, in the innermost template that has a file.
func (f *frame) trace(line int, found *origin) {
	isFirst := true
	for _, p := range f.pieces {
		if line < 0 {
			return
		}
		breaks := strings.Count(p.text, "\n")
		if line <= breaks {
			if offset, text := nthLine(p.text, line); text != "" {
				p.trace(line, offset, text, isFirst, found)
				// A dash says nothing of the element that follows it.
				isFirst = isFirst && text == "-"
			}
		}
		line -= breaks
	}
}

// trace follows one line of a piece, whose text is at offset, into the template that the piece included.
func (p piece) trace(line, offset int, text string, isFirst bool, found *origin) {
	if isFirst && p.site.source.file != "" {
		found.source, found.offset = p.site.source, p.site.offset
		if p.site.literal != "" {
			found.offset += offset
		}
	}
	found.references = append(found.references, p.site.references...)
	if len(p.called) == 0 {
		return
	}
	// Indenting keeps the order of lines, so the one that is meant has as many equal ones above it.
	repeats := len(linesEqualTo(p.text, text, line))
	for _, called := range p.called {
		var whole strings.Builder
		for _, inner := range called.pieces {
			whole.WriteString(inner.text)
		}
		equal := linesEqualTo(whole.String(), text, whole.Len()+1)
		if repeats < len(equal) {
			inner := *found
			called.trace(equal[repeats], &inner)
			found.references = inner.references
			if isFirst {
				*found = inner
			}
			return
		}
		repeats -= len(equal)
	}
}

// nthLine returns a line of text without its indentation, and where that starts.
func nthLine(text string, n int) (offset int, line string) {
	for range n {
		offset += strings.IndexByte(text[offset:], '\n') + 1
	}
	line, _, _ = strings.Cut(text[offset:], "\n")
	return offset + len(line) - len(strings.TrimLeft(line, " \t")), strings.TrimSpace(line)
}

// linesEqualTo returns the numbers of those among the first count lines that have only the wanted text.
func linesEqualTo(text, wanted string, count int) (numbers []int) {
	number := 0
	for line := range strings.Lines(text) {
		if number == count {
			break
		}
		if strings.TrimSpace(line) == wanted {
			numbers = append(numbers, number)
		}
		number++
	}
	return numbers
}
