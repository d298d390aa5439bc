package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/parallel"
)

// largeList is the size from which a List is read an item at a time. A parsed tree takes some
// twenty times the memory of its text, and `kubectl get` puts a whole cluster in one document.
const largeList = mebibyte

// readByItem reads a List with each item as a document of its own. It gives up unless every
// piece parses alone, which one does not if it was cut inside quotes or needs another's anchor.
func (d *document) readByItem(ctx context.Context) (entries []Entry, ok bool) {
	spans := yamlItems
	if d.isJSON {
		spans = jsonItems
	}
	items := spans(d.text)
	if len(items) == 0 {
		return nil, false
	}
	in, ok := d.listHeader(items[0].from, items[len(items)-1].to)
	if !ok {
		return nil, false
	}
	documents := d.cut(items)
	found := make([][]Entry, len(items))
	var broken atomic.Bool
	parallel.ForEach(ctx, len(items), func(i int) {
		if broken.Load() {
			return
		}
		root, surplus, _ := documents[i].parse()
		if root == nil || surplus || !d.isJSON && len(root.Content) != 1 {
			broken.Store(true)
			return
		}
		if !d.isJSON {
			root = root.Content[0]
		}
		x := extractor{document: documents[i]}
		x.extract(root, in)
		found[i] = x.entries
	})
	return slices.Concat(found...), !broken.Load()
}

// listHeader reads the List without its items, and returns what it hands down to them.
func (d *document) listHeader(from, to int) (in enclosing, ok bool) {
	header := document{start: d.start, isJSON: d.isJSON, text: slices.Concat(d.text[:from], d.text[to:])}
	root, surplus, _ := header.parse()
	if root == nil || surplus || root.Kind != yaml.MappingNode {
		return in, false
	}
	fs, f := readFields(root)
	i := fs.find("items")
	if f != nil || i < 0 || len(fs[i].value.Content) > 0 || fs.get("sops") != nil {
		return in, false
	}
	in = enclosing{inList: true, apiVersion: stringOf(fs.get("apiVersion")), kind: stringOf(fs.get("kind"))}
	if !d.isJSON {
		in.route = fieldpath.Path{}.At(0)
		if !isNull(fs[i].value) || fs[i].key.Line != bytes.Count(d.text[:from], newline) {
			return in, false
		}
	}
	in.kind, ok = strings.CutSuffix(in.kind, "List")
	return in, ok && in.apiVersion != ""
}

func (d *document) cut(items []span) []*document {
	s := splitter{rest: d.text, at: d.start}
	offset := 0
	for _, item := range items {
		s.advance(item.from - offset)
		if offset = item.to; d.isJSON {
			s.takeJSON(item.to - item.from)
		} else {
			s.take(item.to - item.from)
		}
	}
	for _, item := range s.documents {
		item.sharesLine = item.sharesLine || d.sharesLine
	}
	return s.documents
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
