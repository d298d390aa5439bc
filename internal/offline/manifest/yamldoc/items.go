package yamldoc

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// CutItems cuts the list under the key items into a document for each element, without parsing
// them, and returns the rest of the mapping. It returns no items if the text has another shape.
// An item that was cut inside quotes, or needs another's anchor, then has no root when parsed.
func (d *Document) CutItems() (rest Node, items []*Document) {
	find := yamlItems
	if d.isJSON {
		find = jsonItems
	}
	spans := find(d.Text)
	if len(spans) == 0 || d.problem != nil {
		return Node{}, nil
	}
	before, after := d.Text[:spans[0].from], d.Text[spans[len(spans)-1].to:]
	rest, surplus, _ := (&Document{Start: d.Start, isJSON: d.isJSON, Text: slices.Concat(before, after)}).Parse()
	list := rest.Get("items")
	if surplus || rest.badKey != nil || !list.Exists() || len(list.value.Content) > 0 ||
		!d.isJSON && (!list.IsNull() || list.mark.Line != bytes.Count(before, newline)) {
		return Node{}, nil
	}
	s := splitter{rest: d.Text, at: d.Start}
	offset := 0
	for _, item := range spans {
		s.advance(item.from - offset)
		offset = item.to
		if d.isJSON {
			s.takeJSON(item.to - item.from)
		} else {
			s.take(item.to - item.from).isItem = true
		}
	}
	shareAllowance(s.documents)
	for _, item := range s.documents {
		item.sharesLine = item.sharesLine || d.sharesLine
	}
	return rest, s.documents
}

type span struct{ from, to int }

// yamlItems finds the elements of a block sequence that directly follows a line "items:".
func yamlItems(text []byte) (items []span) {
	var dash []byte
	offset, inside := 0, false
	for line := range bytes.Lines(text) {
		from := offset
		offset += len(line)
		if !inside {
			inside = string(bytes.TrimRight(line, " \r\n")) == "items:"
			continue
		}
		content := bytes.TrimLeft(line, " ")
		if dash == nil {
			if !bytes.HasPrefix(content, []byte("- ")) {
				return nil
			}
			dash = line[:len(line)-len(content)+len("- ")]
		}
		switch {
		case bytes.HasPrefix(line, dash):
			items = append(items, span{from, offset})
		case strings.IndexByte(" #\r\n", line[0]) >= 0:
			items[len(items)-1].to = offset
		default:
			return items
		}
	}
	return items
}

// jsonItems finds the elements of the array under the key items, in valid JSON.
func jsonItems(text []byte) (items []span) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	next := func(want json.Token) bool {
		token, err := decoder.Token()
		return err == nil && token == want
	}
	if !next(json.Delim('{')) {
		return nil
	}
	for !next("items") {
		if decoder.Decode(&ignored{}) != nil {
			return nil
		}
	}
	if !next(json.Delim('[')) {
		return nil
	}
	for end := int(decoder.InputOffset()); decoder.More() && decoder.Decode(&ignored{}) == nil; {
		from := len(text) - len(bytes.TrimLeft(text[end:], " \t\r\n,"))
		from = max(end, len(bytes.TrimRight(text[:from], " \t")))
		end = int(decoder.InputOffset())
		items = append(items, span{from, end})
	}
	return items
}
