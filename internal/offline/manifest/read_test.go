package manifest

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type files map[string]string

// enter writes the files to a new folder and makes it the working directory.
func (fs files) enter(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range fs {
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, []byte(content), 0o644))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, o Options, paths ...string) *Input {
	t.Helper()
	o.Renderers = []Renderer{Kustomize{}}
	in, err := Read(t.Context(), paths, o)
	must(t, err)
	return in
}

func TestFolder(t *testing.T) {
	files{
		"b.YML":                  object("Pod", "b"),
		"a/z.json":               jsonHead + "}",
		"a/broken.yaml":          "# note\n" + head + "a: [\n",
		"a/broken.json":          "{\n  \"kind\": \"Pod\"\n  \"apiVersion\": \"v1\"\n}",
		"a/cut.yaml":             object("Pod", "cut") + "---\nspec: {}\n",
		"a/kindless.yaml":        "apiVersion: v1\n",
		"a/template.yaml":        "{{- if .a }}\n" + head + "{{- end }}\n",
		"flux.yaml":              "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: f}\n",
		"notes.txt":              object("Pod", "text"),
		".git/x.yaml":            object("Pod", "git"),
		".github/ci.yaml":        "on: push\non: pull_request\n",
		"chart/Chart.yaml":       "apiVersion: v2\nname: c\n",
		"chart/templates/a.yaml": head + "a: {{ .b }}\n",
		"other/empty.yaml":       "",
		"other/kind.yaml":        "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n",
		"other/patch.json":       `[{"op": "remove", "path": "/a"}]`,
		"other/template.yaml":    "{{- range .a }}\nb:\n  apiVersion: v1\n{{ end }}\n",
		"other/values.yaml":      "kind: Deployment\nreplicas: 1\n",
	}.enter(t)
	checkInput(t, read(t, Options{}, "."),
		"a/broken.json:3:3 invalid JSON…",
		"a/broken.yaml:4:1 invalid YAML…",
		"a/cut.yaml:1:1 Pod/cut",
		"a/cut.yaml:6:1 is not a Kubernetes object…",
		"a/kindless.yaml:1:1 has an apiVersion but no kind…",
		"a/template.yaml:1:1 invalid YAML (did not find expected node content), with what looks like a {{ template }}…",
		"a/z.json:1:2 Thing/",
		"b.YML:1:1 Pod/b",
		"flux.yaml:1:1 Kustomization/f",
		"skip .github/ci.yaml is not a Kubernetes object…",
		"skip chart is an unrendered Helm chart; run `helm template chart | usher check -`",
		"skip other/empty.yaml holds no objects",
		"skip other/kind.yaml configures a tool…",
		"skip other/patch.json is a bare list…",
		"skip other/template.yaml does not parse…",
		"skip other/values.yaml is not a Kubernetes object…",
	)
	checkInput(t, read(t, Options{Stdin: strings.NewReader(object("Pod", "in"))},
		"notes.txt", "missing", "-", "other/values.yaml", "chart/templates/a.yaml", "chart/Chart.yaml", "chart", "./notes.txt", "-"),
		"notes.txt:1:1 Pod/text",
		"missing:0:0 no such file or folder…",
		"-:1:1 Pod/in",
		"other/values.yaml:1:1 is not a Kubernetes object…",
		"skip chart is an unrendered Helm chart…",
	)
}

func TestExclude(t *testing.T) {
	files{"d/a.yaml": object("Pod", "a"), "d/sub/b.yaml": object("Pod", "b")}.enter(t)
	const a, b = "d/a.yaml:1:1 Pod/a", "d/sub/b.yaml:1:1 Pod/b"
	for _, pattern := range []string{"b.yaml", "b.*", "sub", "sub/", "d/sub", "./d/sub/**", "sub/*.yaml", "**/sub/*"} {
		t.Run(pattern, func(t *testing.T) { checkInput(t, read(t, Options{Exclude: []string{pattern}}, "d"), a) })
	}
	checkInput(t, read(t, Options{Exclude: []string{"./b.yaml", "ub"}}, "d"), a, b)
	checkInput(t, read(t, Options{Exclude: []string{"sub"}}, "d/a.yaml", "d/sub/b.yaml"), a, "skip d/sub/b.yaml matches --exclude")
	if _, err := Read(t.Context(), []string{"d"}, Options{Exclude: []string{"["}}); err == nil {
		t.Error("a bad glob is accepted")
	}
}

func TestLargeFileIsRefused(t *testing.T) {
	files{"a.yaml": "", "b.yaml": object("Pod", "b")}.enter(t)
	must(t, os.Truncate("a.yaml", maxFileBytes+1))
	checkInput(t, read(t, Options{}, "."), "a.yaml:0:0 is larger than 256 MiB…", "b.yaml:1:1 Pod/b")
}

func TestProgress(t *testing.T) {
	files{"a.yaml": head, "b.yaml": head, "c.yaml": head}.enter(t)
	var got []int
	read(t, Options{Progress: func(files int) { got = append(got, files) }}, ".")
	if diff := cmp.Diff([]int{1, 2, 3}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCancelEndsAWaitForInput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	stdin, writer := io.Pipe()
	defer stdin.Close()
	go func() {
		_, _ = io.WriteString(writer, head)
		cancel()
	}()
	if _, err := Read(ctx, []string{"-"}, Options{Stdin: stdin}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
