package helm

import (
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// output is what one template file rendered.
type output struct {
	source *source
	values valueSources
	text   string
	frame  *frame
}

// execute runs Helm's engine on instrumented templates. With no cluster and no DNS given to it, lookup
// and getHostByName find nothing. The outputs are in the order of their names.
func (c *Chart) execute(ctx context.Context, scopes []scope, values common.Values) ([]*output, *yamldoc.Problem) {
	r := newRecorder(&meter{done: ctx.Done()})
	byName, problem := c.instrumentAll(r, scopes)
	if problem != nil {
		return nil, problem
	}
	custom := functions(r.meter)
	maps.Copy(custom, r.hooks())
	rendered, err := engine.Engine{CustomTemplateFuncs: custom}.RenderWithContext(ctx, scopes[0].chart, values)
	if err != nil {
		return nil, c.explain(r, err)
	}
	var outputs []*output
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if o := byName[name]; !strings.HasSuffix(name, "NOTES.txt") {
			o.text, o.frame = rendered[name], r.files[o.source]
			outputs = append(outputs, o)
		}
	}
	return outputs, nil
}

// instrumentAll replaces the charts' templates, and returns an empty output for each by Helm's name for it.
func (c *Chart) instrumentAll(r *recorder, scopes []scope) (map[string]*output, *yamldoc.Problem) {
	byName := map[string]*output{}
	// The aliases of a subchart share their templates, and the subcharts further down.
	done := map[*chartv2.Chart]bool{}
	for _, s := range scopes {
		if done[s.chart] {
			continue
		}
		done[s.chart] = true
		var templates []*common.File
		for _, f := range s.chart.Templates {
			if s.chart.Metadata.Type == "library" && !strings.HasPrefix(path.Base(f.Name), "_") {
				continue
			}
			written := &source{c.nameOf(f.Data), string(f.Data)}
			if r.allocate(len(f.Data)+parsedFactor*pieceBytes*strings.Count(written.text, "{{")/4) != nil {
				return nil, problemIn(written.file, "the chart's templates are too large; split the chart")
			}
			text, err := r.instrument(written)
			if err != nil {
				return nil, syntaxProblem(written, err)
			}
			templates = append(templates, &common.File{Name: f.Name, Data: []byte(text)})
			byName[path.Join(s.chart.ChartFullPath(), f.Name)] = &output{source: written, values: s.sources}
		}
		s.chart.Templates = templates
	}
	return byName, nil
}

// The errors of Go's templates and of Helm have no types, and quote values. The functions below are the
// only ones that read their text, and they pass on only what cannot be a value.

func syntaxProblem(s *source, err error) *yamldoc.Problem {
	problem := problemIn(s.file, "is not a valid template; correct its syntax")
	if parts := regexp.MustCompile(`^template: gotpl:(\d+): ([a-zA-Z ]*(?:\{\{\w+\}\}|"\$\w+")?)`).FindStringSubmatch(err.Error()); parts != nil {
		problem.Line, _ = strconv.Atoi(parts[1]) // It is all digits.
		problem.Message = "is not a valid template (" + strings.TrimSpace(parts[2]) + "); correct its syntax"
	}
	return problem
}

func (c *Chart) explain(r *recorder, err error) *yamldoc.Problem {
	text, at := err.Error(), r.failedAt()
	if at == nil {
		return c.explainUndefined(r, text)
	}
	location := at.source.locate(at.offset)
	if r.err != nil {
		return yamldoc.Problemf(location, "cannot be rendered: %v", r.err)
	}
	if parts := regexp.MustCompile(`(?s)^execution error at \(.*?\): (.*)`).FindStringSubmatch(text); parts != nil {
		// A message that the template put together may hold a value.
		if message := parts[1]; strings.Contains(at.source.text, strconv.Quote(message)) {
			return yamldoc.Problemf(location, "the chart refuses its values: %q; correct them, or %s", clip.To(300, message), c.valuesHint())
		}
		return yamldoc.Problemf(location, "the chart refuses its values (%s); correct them, or %s", c.detailsHint(), c.valuesHint())
	}
	if field := regexp.MustCompile(`nil pointer evaluating interface \{\}\.(\w+)\s*$`).FindStringSubmatch(text); field != nil {
		return yamldoc.Problemf(location, "reads .%s of a value that is not set; set it, or %s", field[1], c.valuesHint())
	}
	cause := "a template fails here"
	for _, known := range []struct{ text, cause string }{
		{"no template ", "it includes a template that is not defined"},
		{"wrong type for value", "a function is given a value that is not set, or is of the wrong type"},
		{"invalid value; expected", "a function is given a value that is not set"},
		{"wrong number of args", "a function is given the wrong number of arguments"},
		{"can't evaluate field", "it reads a field of a value that has none"},
		{"incompatible types for comparison", "it compares values of different types"},
	} {
		if strings.Contains(text, known.text) {
			cause = known.cause
		}
	}
	return yamldoc.Problemf(location, "cannot be rendered: %s; correct the template or its values (%s)", cause, c.detailsHint())
}

// explainUndefined finds the use of a function that Helm lacks, which is all that its parser can still refuse.
func (c *Chart) explainUndefined(r *recorder, text string) *yamldoc.Problem {
	function := regexp.MustCompile(`function "(\w+)" not defined`).FindStringSubmatch(text)
	if function == nil {
		return c.problemf("cannot be rendered; %s", c.detailsHint())
	}
	problem := c.problemf("Helm has no function %s; correct the name", function[1])
	use := regexp.MustCompile(`(?:^|[\s(|])` + function[1] + `\b`)
	for _, s := range r.sites {
		if action, _, _ := strings.Cut(s.source.text[s.offset:], "}}"); s.literal == "" && s.offset > 0 && use.MatchString(action) {
			problem.Location = s.source.locate(s.offset)
			break
		}
	}
	return problem
}
