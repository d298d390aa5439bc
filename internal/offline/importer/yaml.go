package importer

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// toYAML writes a value as people write manifests: in the order of its fields, with short lists on one line and long texts as blocks.
func toYAML(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	root, err := readNode(decoder)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return out.Bytes(), err
}

func readNode(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case string:
		return textNode(token), nil
	case json.Delim:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for decoder.More() {
			child, err := readNode(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		if isShortList(node) {
			node.Style = yaml.FlowStyle
		}
		_, err := decoder.Token()
		return node, err
	}
	text, err := json.Marshal(token)
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(text)}, err
}

// oldWords are not strings to kubectl, which reads YAML 1.1.
var oldWords = []string{"y", "n", "yes", "no", "on", "off", "=", "<<"}

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	switch {
	case slices.Contains(oldWords, strings.ToLower(text)), strings.TrimLeft(text, " \t\r\n") != text, text == "*":
		node.Style = yaml.DoubleQuotedStyle
	case strings.Contains(text, "\n"):
		node.Style = yaml.LiteralStyle
	case strings.Contains(text, "'") && (strings.ContainsAny(text[:1], `!'"[{`) || strings.Contains(text, ": ") || strings.Contains(text, " #")):
		// In quotes, each of CEL's own would be doubled.
		node.Style = yaml.LiteralStyle
	}
	return node
}

func isShortList(node *yaml.Node) bool {
	const maxWidth = 80
	width := 0
	for _, child := range node.Content {
		if width += len(child.Value) + 2; child.Kind != yaml.ScalarNode || child.Style == yaml.LiteralStyle {
			return false
		}
	}
	return node.Kind == yaml.SequenceNode && width <= maxWidth
}
