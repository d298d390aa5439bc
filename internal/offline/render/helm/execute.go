package helm

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// output is what one template file rendered.
type output struct {
	rendering *rendering
	source    *source
	values    valueSources
	text      string
	frame     *frame
}

// program has the instrumented templates that a chart's releases have needed so far.
type program struct {
	lock      sync.Mutex
	sites     []*site
	templates map[templateKey]instrumented
}

// templateKey has Helm's name for a template, which differs between the aliases of a subchart, and that of messages.
type templateKey struct{ name, file string }

type instrumented struct {
	source *source
	text   []byte
	err    error
}

// instrument needs the lock.
func (p *program) instrument(key templateKey, text []byte) instrumented {
	done, known := p.templates[key]
	if !known {
		done.source = &source{key.file, string(text)}
		rewritten, sites, err := instrument(done.source, len(p.sites))
		done.text, done.err = []byte(rewritten), err
		p.sites, p.templates[key] = append(p.sites, sites...), done
	}
	return done
}

// execute runs Helm's engine on instrumented templates. With no cluster and no DNS given to it, lookup
// and getHostByName find nothing. The outputs are in the order of their names.
func (r *rendering) execute(ctx context.Context, scopes []scope, values common.Values) ([]*output, *yamldoc.Problem) {
	rec := newRecorder(&meter{done: ctx.Done()})
	byName, problem := r.instrumentAll(rec, scopes)
	if problem != nil {
		return nil, problem
	}
	custom := functions(rec.meter)
	maps.Copy(custom, rec.hooks())
	maps.Copy(custom, rec.fileHooks(scopes))
	maps.Copy(custom, rec.clusterHooks(values["Capabilities"].(*common.Capabilities).APIVersions))
	rendered, err := engine.Engine{CustomTemplateFuncs: custom}.RenderWithContext(ctx, scopes[0].chart, values)
	if err != nil {
		return nil, r.explain(rec, err)
	}
	var outputs []*output
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if o := byName[name]; !strings.HasSuffix(name, "NOTES.txt") {
			o.text, o.frame = rendered[name], rec.files[o.source]
			outputs = append(outputs, o)
		}
	}
	return outputs, nil
}

// instrumentAll replaces the charts' templates, and returns an empty output for each by Helm's name for it.
func (r *rendering) instrumentAll(rec *recorder, scopes []scope) (map[string]*output, *yamldoc.Problem) {
	r.program.lock.Lock()
	defer r.program.lock.Unlock()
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
			key := templateKey{path.Join(s.chart.ChartFullPath(), f.Name), r.nameOf(f.Data)}
			if rec.allocate(len(f.Data)+parsedFactor*pieceBytes*bytes.Count(f.Data, []byte("{{"))/4) != nil {
				return nil, problemIn(key.file, "the chart's templates are too large; split the chart")
			}
			rewritten := r.program.instrument(key, f.Data)
			if rewritten.err != nil {
				problem := syntaxProblem(rewritten.source, rewritten.err)
				problem.Denied = r.isDeployed()
				return nil, problem
			}
			rec.templates += 1 + bytes.Count(rewritten.text, []byte("{{define "))
			templates = append(templates, &common.File{Name: f.Name, Data: rewritten.text})
			byName[key.name] = &output{rendering: r, source: rewritten.source, values: s.sources}
		}
		s.chart.Templates = templates
	}
	// The recorder adds the sites of what is given to tpl, to a list of its own.
	rec.sites = slices.Clip(r.program.sites)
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

func (r *rendering) explain(rec *recorder, err error) *yamldoc.Problem {
	text, at := err.Error(), rec.failedAt()
	if at == nil {
		return r.explainUndefined(rec, text)
	}
	location := at.source.locate(at.offset)
	if rec.err != nil {
		return yamldoc.Problemf(location, "cannot be rendered: %v", rec.err)
	}
	cause, fix := r.valuesMistake(at, text)
	switch {
	case cause == "" && strings.Contains(text, "no template "):
		return yamldoc.Problemf(location, "cannot be rendered: it includes a template that is not defined; correct the template or its values (%s)", r.detailsHint())
	case cause == "":
		return yamldoc.Problemf(location, "cannot be rendered: a template fails here; correct the template or its values (%s)", r.detailsHint())
	case rec.unknown != "" && r.isDeployed():
		return yamldoc.Problemf(location, "%s, perhaps only for lack of %s; %s", cause, rec.unknown, fix)
	}
	return r.refusal(location, cause, fix)
}

// valuesMistake explains an error that Helm would give for these values too. The cause is empty for any other.
func (r *rendering) valuesMistake(at *site, text string) (cause, fix string) {
	if parts := regexp.MustCompile(`(?s)^execution error at \(.*?\): (.*)`).FindStringSubmatch(text); parts != nil {
		// A message that the template put together may hold a value.
		if message := parts[1]; strings.Contains(at.source.text, strconv.Quote(message)) {
			return fmt.Sprintf("the chart refuses its values: %q", clip.To(300, message)), "correct them"
		}
		return "the chart refuses its values (" + r.detailsHint() + ")", "correct them"
	}
	if field := regexp.MustCompile(`nil pointer evaluating interface \{\}\.(\w+)\s*$`).FindStringSubmatch(text); field != nil {
		return "reads ." + field[1] + " of a value that is not set", "set it"
	}
	for _, known := range []struct{ text, cause string }{
		{"wrong type for value", "a function is given a value that is not set, or is of the wrong type"},
		{"invalid value; expected", "a function is given a value that is not set"},
		{"can't evaluate field", "it reads a field of a value that has none"},
		{"range can't iterate over", "it ranges over a value that is neither a list nor a mapping"},
		{"incompatible types for comparison", "it compares values of different types"},
	} {
		if strings.Contains(text, known.text) {
			return "cannot be rendered: " + known.cause, "correct the template or its values (" + r.detailsHint() + ")"
		}
	}
	return "", ""
}

// explainUndefined finds the use of a function that Helm lacks, which is all that its parser can still refuse.
func (r *rendering) explainUndefined(rec *recorder, text string) *yamldoc.Problem {
	function := regexp.MustCompile(`function "(\w+)" not defined`).FindStringSubmatch(text)
	if function == nil {
		return r.problemf("cannot be rendered; %s", r.detailsHint())
	}
	problem := r.problemf("Helm has no function %s; correct the name", function[1])
	use := regexp.MustCompile(`(?:^|[\s(|])` + function[1] + `\b`)
	for _, s := range rec.sites {
		if action, _, _ := strings.Cut(s.source.text[s.offset:], "}}"); s.literal == "" && s.offset > 0 && use.MatchString(action) {
			problem.Location = s.source.locate(s.offset)
			break
		}
	}
	return problem
}
