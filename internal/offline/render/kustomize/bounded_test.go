package kustomize

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/usher-k8s/usher/test/manifesttest"
)

// numbered repeats format, with the number of the repetition for each %[1]d and the next one for %[2]d.
func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func TestRunawayBuildsAreRefused(t *testing.T) {
	const k, things = "k/kustomization.yaml", "resources: [a.yaml]\n"
	thing := manifesttest.Object("Thing", "a") + "x: {a: " + strings.Repeat("b", 1000) + "}\n"
	doubling := manifesttest.Files{k: "resources: [../0]\n", "10/kustomization.yaml": things, "10/a.yaml": numbered(10, "---\n"+manifesttest.Object("Thing", "a%[1]d"))}
	for i := range 10 {
		doubling[fmt.Sprint(i, "/kustomization.yaml")] = "resources: [a, b]\n"
		for _, side := range []string{"a", "b"} {
			doubling[fmt.Sprint(i, "/", side, "/kustomization.yaml")] = fmt.Sprintf("namePrefix: %s\nresources: [../../%d]\n", side, i+1)
		}
	}
	for name, tt := range map[string]struct {
		tree manifesttest.Files
		want string
	}{
		"copies in one patch": {manifesttest.Files{"k/a.yaml": thing, k: things + "patches:\n- target: {kind: Thing}\n  patch: |\n" +
			numbered(30, "    - {op: copy, from: /x, path: /x/k%[1]d}\n")}, k + ":1:1 cannot be built: a JSON patch copies too much…"},
		"a copy in each of many patches": {manifesttest.Files{"k/a.yaml": thing, k: things + "patches:\n" +
			numbered(30, "- {target: {kind: Thing}, patch: '- {op: copy, from: /x, path: /x/k%[1]d}'}\n")}, k + ":1:1 cannot be built: a JSON patch copies too much…"},
		"replacements": {manifesttest.Files{"k/a.yaml": thing, k: things + "replacements:\n" +
			numbered(40, "- {source: {kind: Thing, fieldPath: x}, targets: [{select: {kind: Thing}, fieldPaths: [x.k%[1]d], options: {create: true}}]}\n")},
			k + ":1:1 cannot be built: it grows far beyond…"},
		"one file in many keys": {manifesttest.Files{"k/a.txt": strings.Repeat("a", 100<<10), k: "configMapGenerator:\n" +
			numbered(40, "- {name: a%[1]d, options: {disableNameSuffixHash: true}, files: [a=a.txt, b=a.txt, c=a.txt, d=a.txt, e=a.txt, f=a.txt, g=a.txt, h=a.txt, i=a.txt]}\n")},
			k + ":1:1 cannot be built: it grows far beyond…"},
		"bases that double": {doubling, k + ":1:1 cannot be built: its bases are used so often…"},
		"aliases in a patch": {manifesttest.Files{"k/a.yaml": thing, k: things + fmt.Sprintf("patches: [{patch: %q}]\n", manifesttest.AliasBomb("{a: b}"))},
			k + ":2:19 aliases expand too far…"},
	} {
		t.Run(name, func(t *testing.T) {
			tt.tree["z/kustomization.yaml"], tt.tree["z/a.yaml"] = things, manifesttest.Object("Pod", "z")
			tt.tree.Enter(t)
			manifesttest.CheckInput(t, read(t, "k", "z"), tt.want, "z/a.yaml:1:1 Pod/z")
		})
	}
}

// interruptedFiles calls interrupt when the build has begun.
type interruptedFiles struct {
	filesys.FileSystem
	interrupt func()
}

func (f interruptedFiles) ReadFile(path string) ([]byte, error) {
	f.interrupt()
	return f.FileSystem.ReadFile(path)
}

func TestALongBuildIsEnded(t *testing.T) {
	files := filesys.MakeFsInMemory()
	must(t, files.WriteFile("/kustomization.yaml", []byte("resources: [a.yaml]\n")))
	must(t, files.WriteFile("/a.yaml", []byte(numbered(20000, "---\n"+manifesttest.Object("Thing", "a%[1]d")))))

	hurried := &builder{timeAllowance: time.Millisecond}
	if _, err := hurried.build(t.Context(), files, buildRequest{Dir: "/"}); !errors.Is(err, errTooSlow) {
		t.Errorf("past its time: got %v, want %v", err, errTooSlow)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := sharedBuilder.build(ctx, interruptedFiles{files, cancel}, buildRequest{Dir: "/"}); !errors.Is(err, context.Canceled) {
		t.Errorf("interrupted: got %v, want %v", err, context.Canceled)
	}
}

// FuzzBuildEnds also checks that a kustomization is never dropped without a reason.
func FuzzBuildEnds(f *testing.F) {
	const web = "resources: [a.yaml]\n"
	f.Add(web+"namePrefix: a\n", deployment)
	f.Add(web+"patches:\n- target: {name: web}\n  patch: |\n"+numbered(30, "    - {op: copy, from: /spec, path: /spec/k%[1]d}\n"), deployment)
	f.Add(web+"replacements: [{source: {name: web, fieldPath: spec}, targets: [{select: {name: web}, fieldPaths: [spec.a], options: {create: true}}]}]\n", deployment)
	f.Add(web+"patches: [{path: a.yaml}]\nconfigMapGenerator: [{name: a, files: [a.yaml]}]\n", manifesttest.AliasBomb("{a: b}"))
	f.Fuzz(func(t *testing.T, kustomization, resource string) {
		if strings.Contains(kustomization, "..") || strings.Contains(kustomization, `\`) || outsideFolder.MatchString(kustomization) {
			t.Skip("it could name a file outside the test's folder")
		}
		manifesttest.Files{"kustomization.yaml": kustomization, "a.yaml": resource}.Enter(t)
		if in := read(t, "."); len(in.Entries)+len(in.Skipped) == 0 {
			t.Error("got no object, no problem and no reason")
		}
	})
}

// outsideFolder matches an absolute path or a URL, but not the pointers of the seeds.
var outsideFolder = regexp.MustCompile(`(?:^|[^\w])/(?:[^s]|s[^p])`)
