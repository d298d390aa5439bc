package argocd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// maxSubstitutedBytes bounds all the text that one ApplicationSet makes.
const maxSubstitutedBytes = 64 << 20

var (
	errTooMuchText = undecidedError{fmt.Errorf("makes more than %d MiB of Applications; split the ApplicationSet", maxSubstitutedBytes>>20)}

	parameterTag = regexp.MustCompile(`\{\{[^}]*\}\}`)
	notInName    = regexp.MustCompile(`[^-a-z0-9.]`)
	// templateCause is the end of an error of text/template, without the place in the rewritten template.
	templateCause = regexp.MustCompile(`(?s)^template: \S+ (?:executing ".*?" at <.*?>: )?`)
)

// substituter puts parameters into strings. templates is nil unless they are Go templates.
type substituter struct {
	templates *helm.Templates
	written   int
}

func newSubstituter(ctx context.Context, goTemplate bool, options []string) *substituter {
	if !goTemplate {
		return &substituter{}
	}
	missingKey := "default"
	for _, mode := range []string{"zero", "error"} {
		if slices.Contains(options, "missingkey="+mode) {
			missingKey = mode
		}
	}
	return &substituter{templates: helm.NewTemplates(ctx, template.FuncMap{
		"normalize": normalize, "slugify": slugify, "toYaml": toYAML, "fromYaml": fromYAML[map[string]any], "fromYamlArray": fromYAML[[]any],
	}, missingKey)}
}

// substitute leaves a plain {{name}} as it is if there is no such parameter.
func (s *substituter) substitute(text string, set parameters) (string, error) {
	switch {
	case !strings.Contains(text, "{{"):
	case s.templates != nil:
		out, isLimit, err := s.templates.Execute(text, map[string]any(set))
		if isLimit {
			return "", undecidedError{err}
		} else if err != nil {
			return "", fmt.Errorf("the template %q fails: %s; correct it, or the parameters", clip.To(80, text), clip.To(200, templateCause.ReplaceAllString(err.Error(), "")))
		}
		text = out
	default:
		text = parameterTag.ReplaceAllStringFunc(text, func(tag string) string {
			value, ok := set[strings.TrimSpace(tag[2:len(tag)-2])].(string)
			if s.written += len(value); !ok || s.written > maxSubstitutedBytes {
				return tag
			}
			return value
		})
	}
	if s.written += len(text) + 1; s.written > maxSubstitutedBytes {
		return "", errTooMuchText
	}
	return text, nil
}

// substituteAll copies decoded JSON, with parameters in its keys and its strings.
func (s *substituter) substituteAll(value any, set parameters) (_ any, err error) {
	switch value := value.(type) {
	case string:
		return s.substitute(value, set)
	case []any:
		list := make([]any, len(value))
		for i := 0; i < len(value) && err == nil; i++ {
			list[i], err = s.substituteAll(value[i], set)
		}
		return list, err
	case map[string]any:
		object := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			name, err := s.substitute(key, set)
			if err == nil {
				object[name], err = s.substituteAll(value[key], set)
			}
			if err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	_, err = s.substitute("", set) // A number takes room too.
	return value, err
}

// normalize makes a DNS name of any text.
func normalize(text string) string {
	name := notInName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(name[:min(len(name), 253)], "-.")
}

// slugify takes an optional length, whether to keep words whole, and then the text.
func slugify(arguments ...any) string {
	length, whole, text := 50, true, ""
	for _, argument := range arguments {
		switch argument := argument.(type) {
		case int:
			length = argument
		case bool:
			whole = argument
		case string:
			text = argument
		}
	}
	slug := strings.Join(strings.FieldsFunc(normalize(text), func(r rune) bool { return r == '-' || r == '.' }), "-")
	if length <= 0 || len(slug) <= length {
		return slug
	}
	if i := strings.LastIndexByte(slug[:length+1], '-'); whole && i > 0 {
		return slug[:i]
	}
	return strings.TrimSuffix(slug[:length], "-")
}

func toYAML(value any) (string, error) {
	text, err := yaml.Marshal(value)
	return strings.TrimSuffix(string(text), "\n"), err
}

func fromYAML[T any](text string) (value T, _ error) {
	if yamldoc.CheckLimits("", []byte(text)) != nil || yaml.Unmarshal([]byte(text), &value) != nil {
		return value, errors.New("the text is not YAML of that form")
	}
	return value, nil
}
