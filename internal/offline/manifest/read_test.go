package manifest_test

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/test/manifesttest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, o manifest.Options, paths ...string) *manifest.Input {
	t.Helper()
	in, err := manifest.Read(t.Context(), paths, o)
	must(t, err)
	return in
}

func TestFolder(t *testing.T) {
	manifesttest.Files{
		"b.YML":               manifesttest.Object("Pod", "b"),
		"a/z.json":            jsonHead + "}",
		"a/broken.yaml":       "# note\n" + head + "a: [\n",
		"a/broken.json":       "{\n  \"kind\": \"Pod\"\n  \"apiVersion\": \"v1\"\n}",
		"a/cut.yaml":          manifesttest.Object("Pod", "cut") + "---\nspec: {}\n",
		"a/kindless.yaml":     "apiVersion: v1\n",
		"a/template.yaml":     "{{- if .a }}\n" + head + "{{- end }}\n",
		"flux.yaml":           "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: f}\n",
		"notes.txt":           manifesttest.Object("Pod", "text"),
		".git/x.yaml":         manifesttest.Object("Pod", "git"),
		".github/ci.yaml":     "on: push\non: pull_request\n",
		"other/empty.yaml":    "",
		"other/kind.yaml":     "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n",
		"other/patch.json":    `[{"op": "remove", "path": "/a"}]`,
		"other/template.yaml": "{{- range .a }}\nb:\n  apiVersion: v1\n{{ end }}\n",
		"other/values.yaml":   "kind: Deployment\nreplicas: 1\n",
	}.Enter(t)
	manifesttest.CheckInput(t, read(t, manifest.Options{}, "."),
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
		"skip other/empty.yaml holds no objects",
		"skip other/kind.yaml configures a tool…",
		"skip other/patch.json is a bare list…",
		"skip other/template.yaml does not parse…",
		"skip other/values.yaml is not a Kubernetes object…",
	)
	manifesttest.CheckInput(t, read(t, manifest.Options{Stdin: strings.NewReader(manifesttest.Object("Pod", "in"))},
		"notes.txt", "missing", "-", "other/values.yaml", "./notes.txt", "-"),
		"notes.txt:1:1 Pod/text",
		"missing:0:0 no such file or folder…",
		"-:1:1 Pod/in",
		"other/values.yaml:1:1 is not a Kubernetes object…",
	)
}

func TestSourceCommentsNameTheFileOnStandardInput(t *testing.T) {
	text := "---\n# Source: shop/templates/a.yaml\n" + manifesttest.Object("Pod", "a") +
		"---\n# Source: shop/../../b.yaml\n" + manifesttest.Object("Pod", "b")
	manifesttest.Files{"all.yaml": text}.Enter(t)
	manifesttest.CheckInput(t, read(t, manifest.Options{Stdin: strings.NewReader(text)}, "-", "all.yaml"),
		"shop/templates/a.yaml:1:1 Pod/a", "-:9:1 Pod/b", "all.yaml:3:1 Pod/a", "all.yaml:9:1 Pod/b")
}

func TestExclude(t *testing.T) {
	manifesttest.Files{"d/a.yaml": manifesttest.Object("Pod", "a"), "d/sub/b.yaml": manifesttest.Object("Pod", "b")}.Enter(t)
	const a, b = "d/a.yaml:1:1 Pod/a", "d/sub/b.yaml:1:1 Pod/b"
	for _, pattern := range []string{"b.yaml", "b.*", "sub", "sub/", "d/sub", "./d/sub/**", "sub/*.yaml", "**/sub/*"} {
		t.Run(pattern, func(t *testing.T) {
			manifesttest.CheckInput(t, read(t, manifest.Options{Exclude: []string{pattern}}, "d"), a)
		})
	}
	manifesttest.CheckInput(t, read(t, manifest.Options{Exclude: []string{"./b.yaml", "ub"}}, "d"), a, b)
	manifesttest.CheckInput(t, read(t, manifest.Options{Exclude: []string{"sub"}}, "d/a.yaml", "d/sub/b.yaml"), a, "skip d/sub/b.yaml matches --exclude")
	if _, err := manifest.Read(t.Context(), []string{"d"}, manifest.Options{Exclude: []string{"["}}); err == nil {
		t.Error("a bad glob is accepted")
	}
}

func TestLargeFileIsRefused(t *testing.T) {
	manifesttest.Files{"a.yaml": "", "b.yaml": manifesttest.Object("Pod", "b")}.Enter(t)
	must(t, os.Truncate("a.yaml", 256<<20+1))
	manifesttest.CheckInput(t, read(t, manifest.Options{}, "."), "a.yaml:0:0 is larger than 256 MiB…", "b.yaml:1:1 Pod/b")
}

func TestProgress(t *testing.T) {
	manifesttest.Files{"a.yaml": head, "b.yaml": head, "c.yaml": head}.Enter(t)
	var got []int
	read(t, manifest.Options{Progress: func(files int) { got = append(got, files) }}, ".")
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
	if _, err := manifest.Read(ctx, []string{"-"}, manifest.Options{Stdin: stdin}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
