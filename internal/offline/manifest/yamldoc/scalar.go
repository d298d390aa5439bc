package yamldoc

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// The parser follows YAML 1.2 and kubectl follows 1.1, so the parser's types are not used.

var (
	infinities = strings.NewReplacer("+Inf", ".inf", "-Inf", "-.inf")
	yamlFloat  = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)
)

// scalar is a value as kubectl reads it.
type scalar struct {
	kind scalarKind
	// text is a string's content, and the JSON of any other kind.
	text string
}

type scalarKind int

const (
	stringScalar scalarKind = iota
	nullScalar
	boolScalar
	intScalar
	floatScalar
	// infiniteScalar is an infinity or NaN, which JSON has only as a key.
	infiniteScalar
)

func readScalar(n *yaml.Node) (scalar, *nodeProblem) {
	switch {
	case n.Style == 0:
		return plainScalar(n.Value), nil
	case n.Style&yaml.TaggedStyle != 0:
		return taggedScalar(n)
	}
	return scalar{stringScalar, n.Value}, nil
}

func plainScalar(text string) scalar {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return scalar{nullScalar, "null"}
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return scalar{boolScalar, "true"}
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return scalar{boolScalar, "false"}
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return scalar{infiniteScalar, ".inf"}
	case "-.inf", "-.Inf", "-.INF", ".nan", ".NaN", ".NAN":
		return scalar{infiniteScalar, strings.ToLower(text)}
	}
	number := text
	switch first := text[0]; {
	case first == '.':
	case first == '+' || first == '-' || '0' <= first && first <= '9':
		number = strings.ReplaceAll(text, "_", "")
		if i, err := strconv.ParseInt(number, 0, 64); err == nil {
			return scalar{intScalar, strconv.FormatInt(i, 10)}
		}
		if u, err := strconv.ParseUint(number, 0, 64); err == nil {
			return scalar{intScalar, strconv.FormatUint(u, 10)}
		}
		if !yamlFloat.MatchString(number) {
			return scalar{stringScalar, text}
		}
	default:
		return scalar{stringScalar, text}
	}
	if f, err := strconv.ParseFloat(number, 64); err == nil {
		encoded, _ := json.Marshal(f) // Only infinities and NaN fail.
		return scalar{floatScalar, string(encoded)}
	}
	return scalar{stringScalar, text}
}

// taggedScalar leaves the standard tags, which are rare, to kubectl's own library.
func taggedScalar(n *yaml.Node) (scalar, *nodeProblem) {
	switch n.Tag {
	case "!!bool", "!!int", "!!float", "!!null", "!!timestamp", "!!binary":
	default:
		return scalar{stringScalar, n.Value}, nil
	}
	encoded, err := kubeyaml.YAMLToJSON([]byte(n.Tag + " " + strconv.Quote(n.Value)))
	if err != nil {
		return scalar{}, &nodeProblem{n, "the value does not fit its tag " + n.Tag + "; correct it or remove the tag"}
	}
	if text := ""; encoded[0] == '"' && json.Unmarshal(encoded, &text) == nil {
		return scalar{stringScalar, text}, nil
	}
	return plainScalar(string(encoded)), nil
}

// readKey returns the string that a mapping's key becomes in JSON.
func readKey(key *yaml.Node) (string, *nodeProblem) {
	n := unalias(key)
	if n.Kind != yaml.ScalarNode {
		return "", &nodeProblem{key, "a key is a mapping or a list, as in an unrendered {{ template }}; render the file first, or quote the value"}
	}
	s, problem := readScalar(n)
	switch s.kind {
	case nullScalar:
		return "", &nodeProblem{key, "a key is null or empty; quote it"}
	case floatScalar:
		// kubectl prints such a key with the precision of a float32.
		number, _ := strconv.ParseFloat(s.text, 32)
		return infinities.Replace(strconv.FormatFloat(number, 'g', -1, 32)), nil
	}
	return s.text, problem
}
