package helm

import (
	"context"
	"maps"
	"strconv"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

// Templates executes Go templates that are in no chart, with Sprig's functions. Together they have the limits of one release.
type Templates struct {
	recorder *recorder
	base     *template.Template
	parsed   map[string]*template.Template
}

// NewTemplates takes more functions, whose results must not be far larger than their arguments. missingKey is that option of text/template.
func NewTemplates(ctx context.Context, more template.FuncMap, missingKey string) *Templates {
	r := newRecorder(&meter{done: ctx.Done()})
	all := sprig.TxtFuncMap()
	maps.DeleteFunc(all, func(name string, _ any) bool { return name == "env" || name == "expandenv" || name == "getHostByName" })
	maps.Copy(all, more)
	maps.Copy(all, functions(r.meter))
	maps.Copy(all, r.hooks())
	return &Templates{r, template.New("").Funcs(all).Option("missingkey=" + missingKey), map[string]*template.Template{}}
}

// Execute returns what a template writes. After an error, isLimit tells whether it passed a limit, and t is of no more use.
func (t *Templates) Execute(text string, data any) (out string, isLimit bool, err error) {
	if t.parsed[text] == nil {
		rewritten, err := t.recorder.instrument(&source{text: text})
		if err == nil {
			t.parsed[text], err = t.base.New(strconv.Itoa(len(t.parsed))).Parse(rewritten)
		}
		if err != nil {
			return "", false, err
		}
	}
	var written strings.Builder
	err = t.parsed[text].Execute(&written, data)
	if t.recorder.err != nil {
		return "", true, t.recorder.err
	}
	return written.String(), false, err
}
