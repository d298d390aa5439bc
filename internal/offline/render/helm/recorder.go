package helm

import (
	"reflect"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
)

const (
	maxNesting = 200
	// maxOutputBytes bounds the rendered text, which takes many times its size once it is parsed.
	maxOutputBytes = 16 << 20
	maxOutputNodes = 1_000_000
	// documentNodes is what a document counts, beside its content.
	documentNodes = 50
	// tplSteps and templatesPerStep give the cost of the copy that Helm makes of all templates for each call of tpl.
	tplSteps, templatesPerStep = 50, 8
	// parsedFactor is the size of parsed YAML or a parsed template, over that of its text.
	parsedFactor = 20
	pieceBytes   = 64
)

// frame is one execution of a template, and what it wrote.
type frame struct {
	start, current *site
	pieces         []piece
	written        int
	// called are the templates that the current action has executed.
	called []*frame
}

// piece is what one site wrote.
type piece struct {
	site   *site
	text   string
	called []*frame
}

// recorder has the hooks of one rendering. They meter it, and note which site wrote what.
type recorder struct {
	*meter
	sites []*site
	// stack is left as it is when a template fails, and so says where.
	stack []*frame
	files map[*source]*frame
	// written counts the bytes of the files that are finished.
	written int
	// nodes estimates the values in the output, and templates counts the files and their definitions.
	nodes, templates int
	// rewritten has the instrumented form of each text that was given to tpl.
	rewritten map[string]string
	printer   *template.Template
	// unknown is the last thing that the current file asked for, and that only a cluster could give.
	unknown string
}

func newRecorder(m *meter) *recorder {
	return &recorder{meter: m, files: map[*source]*frame{}, rewritten: map[string]string{}, printer: template.Must(template.New("").Parse("{{.}}"))}
}

func (r *recorder) instrument(s *source) (string, error) {
	text, sites, err := instrument(s, len(r.sites))
	r.sites = append(r.sites, sites...)
	return text, err
}

func (r *recorder) hooks() template.FuncMap {
	return template.FuncMap{
		hookEnter: r.enter, hookLeave: r.leave, hookAt: r.at, hookText: r.text, hookPrint: r.print, hookTpl: r.tpl,
		hookWalk: func(value reflect.Value) (reflect.Value, error) {
			whole := r.measure(value)
			return value, r.convert(whole.nodes, whole.bytes)
		},
		hookParse: func(text string) (string, error) { return text, r.convert(yamlNodes(text), parsedFactor*len(text)) },
	}
}

// clusterHooks note the questions whose answer a cluster may give differently, so that a chart's refusal is not blamed on its values.
func (r *recorder) clusterHooks(served common.VersionSet) template.FuncMap {
	return template.FuncMap{
		"lookup": func(_, _, _, _ string) map[string]any {
			r.unknown = "an object that it looks up in the cluster"
			return map[string]any{}
		},
		hookAPI: func(api string) string {
			group, _, _ := strings.Cut(api, "/")
			isKnown := func(known string) bool { return strings.HasPrefix(known, group+"/") }
			if strings.Contains(group, ".") && !slices.ContainsFunc(served, isKnown) {
				r.unknown = "a custom resource whose CRD is not in the input"
			}
			return api
		},
	}
}

func (r *recorder) top() *frame { return r.stack[len(r.stack)-1] }

func (r *recorder) enter(number int) (string, error) {
	f := &frame{start: r.sites[number], current: r.sites[number]}
	switch {
	case len(r.stack) >= maxNesting:
		return "", r.refuse(errTooDeep)
	case len(r.stack) == 0:
		r.files[f.start.source], r.unknown = f, ""
	default:
		r.top().called = append(r.top().called, f)
	}
	r.stack = append(r.stack, f)
	return "", r.step(1)
}

func (r *recorder) leave() string {
	if len(r.stack) == 1 {
		r.written += r.top().written
	}
	r.stack = r.stack[:len(r.stack)-1]
	return ""
}

func (r *recorder) at(number int) (string, error) {
	r.top().current, r.top().called = r.sites[number], nil
	return "", r.step(1)
}

func (r *recorder) text(number int) (string, error) {
	if _, err := r.at(number); err != nil {
		return "", err
	}
	return r.write(r.sites[number].literal)
}

// print formats a value as an action would.
func (r *recorder) print(value reflect.Value) (string, error) {
	if value.IsValid() && value.Type() == reflect.TypeFor[string]() {
		return r.write(value.String())
	}
	if r.measure(value); r.err != nil {
		return "", r.err
	}
	var text strings.Builder
	if err := r.printer.Execute(&text, value); err != nil {
		return "", err
	}
	return r.write(text.String())
}

func (r *recorder) write(text string) (string, error) {
	f := r.top()
	f.written += len(text)
	if len(r.stack) == 1 {
		r.nodes += yamlNodes(text) + documentNodes*strings.Count("\n"+text, "\n---")
	}
	if r.written+f.written > maxOutputBytes || r.nodes > maxOutputNodes {
		return "", r.refuse(errTooLarge)
	}
	f.pieces = append(f.pieces, piece{f.current, text, f.called})
	// A buffer that grows takes twice its content.
	return text, r.allocate(pieceBytes + 2*len(text))
}

// tpl instruments the text that is given to Helm's tpl.
func (r *recorder) tpl(text string) (string, error) {
	rewritten, known := r.rewritten[text]
	if !known {
		actions := strings.Count(text, "{{")
		err := r.allocate(len(text) + parsedFactor*pieceBytes*actions)
		if err == nil {
			rewritten, err = r.instrument(&source{text: text})
		}
		if err != nil {
			return "", err
		}
		r.rewritten[text] = rewritten
	}
	// Helm parses the text anew each time, and an error quotes it at each level.
	if err := r.allocate(len(r.stack) * len(rewritten)); err != nil {
		return "", err
	}
	return rewritten, r.step(tplSteps + r.templates/templatesPerStep)
}

// failedAt returns the innermost site in a file that was being executed, or nil.
func (r *recorder) failedAt() (innermost *site) {
	for _, f := range r.stack {
		if f.current.source.file != "" {
			innermost = f.current
		}
	}
	return innermost
}
