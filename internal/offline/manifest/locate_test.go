package manifest_test

import (
	"runtime"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/test/manifesttest"
)

const maxSourceLine = 240

func TestLocate(t *testing.T) {
	const (
		pod  = "# a\n---\n" + head + "base: &base\n  image: x\nspec:\r\n  containers:\n  - name: a\n    <<: *base\n  - {name: é, yes: 1}\n"
		list = "apiVersion: v1\nkind: List\nitems:\n"
	)
	tests := []struct{ name, data, path, want string }{
		{"object", pod, "", "a:3:1|apiVersion: v1"},
		{"key", pod, "spec", "a:7:1|spec:"},
		{"element", pod, "spec.containers[0]", "a:9:5|  - name: a"},
		{"merged", pod, "spec.containers[0].image", "a:6:3|  image: x"},
		{"key as read", pod, "spec.containers[1].true", "a:11:15|  - {name: é, yes: 1}"},
		{"missing key", pod, "spec.containers[0].resources.limits", "a:9:5|  - name: a"},
		{"missing element", pod, "spec.containers[2].name", "a:8:3|  containers:"},
		{"wildcard", pod, "spec.containers[*].name", "a:8:3|  containers:"},
		{"JSON", jsonHead + ",\n\t\"é\\n\": 1, \"a\": [0,\n {\"b\": 1}]}", "a[1].b", `a:3:3| {"b": 1}]}`},
		{"line separator in a string", head + "a: \"x\u2028y\"\nb: 1\n", "b", "a:4:1|b: 1"},
		{"long line", head + "a: " + strings.Repeat("é", 999), "a", "a:3:1|a: " + strings.Repeat("é", maxSourceLine-3) + "…"},
		{"terminal control", jsonHead + ",\n\"a\":\"\u009b\"}", "a", `a:2:1|"a":" "}`},
		{"Secret", manifesttest.Object("Secret", "s"), "metadata.name", "a:4:3|"},
		{"encrypted", head + "a: b\nsops: {mac: x}\n", "a", "a:3:1|"},
		{"item beside a Secret", list + "- {apiVersion: v1, kind: Secret}\n- {apiVersion: v1, kind: A}\n", "kind", "a:5:20|- {apiVersion: v1, kind: A}"},
		{"one-line List", `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"Secret"},` + jsonHead + "}]}", "", "a:1:80|"},
		{"one-line stream", `{"apiVersion":"v1","kind":"Secret"}` + jsonHead + "}", "", "a:1:37|"},
		{"typed List", `{"apiVersion":"v1","kind":"SecretList","items":[{"data":{}},` + jsonHead + "}]}", "", "a:1:62|"},
		{"unreadable item", `{"apiVersion":"v1","kind":"List","items":[{"data":{}},` + jsonHead + "}]}", "", "a:1:56|"},
		{"anchor in a Secret", list + "- apiVersion: v1\n  kind: Secret\n  data: &d\n    k: x\n- {apiVersion: v1, kind: A, a: *d}\n", "a.k", "a:7:5|"},
		{"anchor for a Secret", "apiVersion: v1\nkind: List\nx: &d\n  k: x\nitems:\n- {apiVersion: v1, kind: Secret, data: *d}\n- {apiVersion: v1, kind: A, a: *d}\n", "a.k", "a:4:3|"},
		{"Secret runs on", list + "  [{apiVersion: v1, kind: Secret, data: {k: \"x\n  y\"}}, {apiVersion: v1, kind: A}]\n", "", "a:5:10|"},
		{"embedded Secret", head + "manifests:\n- kind: Secret\n  data:\n    k: x\n", "manifests[0].data.k", "a:6:5|"},
		{"reference to a Secret", head + "ref: {kind: Secret}\n", "ref", "a:3:1|ref: {kind: Secret}"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			entries := manifest.Parse("a", []byte(tt.data)).Entries
			last := entries[len(entries)-1]
			if last.Problem != nil {
				t.Fatal(*last.Problem)
			}
			var callers sync.WaitGroup
			for range 3 {
				callers.Go(func() {
					if got := manifesttest.Located(last.Object, tt.path); got != tt.want {
						t.Errorf("got %q, want %q", got, tt.want)
					}
					runtime.GC()
				})
			}
			callers.Wait()
		})
	}
}

func FuzzParseAndLocate(f *testing.F) {
	for _, data := range acceptedFiles {
		f.Add([]byte(data), "a[1].c")
	}
	f.Add([]byte(manifesttest.Object("Secret", "s")+"sops: {mac: x}\n"), "metadata.name")
	f.Fuzz(func(t *testing.T, data []byte, pathText string) {
		path, _ := fieldpath.Parse(pathText)
		lines := 1
		if documents := yamldoc.Split("a", data); len(documents) > 0 {
			last := documents[len(documents)-1]
			lines = last.Start.Line + strings.Count(string(last.Text), "\n")
		}
		in := manifest.Parse("a", data)
		manifesttest.Decoded(t, in)
		for _, entry := range in.Entries {
			if (entry.Object == nil) == (entry.Problem == nil) {
				t.Fatalf("not exactly one is set: %+v", entry)
			}
			var at yamldoc.Location
			var line string
			if o := entry.Object; o == nil {
				at = entry.Problem.Location
			} else if at, line = o.Locate(path); (o.Kind == "Secret" || o.Encrypted) && line != "" {
				t.Errorf("a Secret's line is shown: %q", line)
			}
			if at.Line < 1 || at.Line > lines+1 || at.Column < 1 || utf8.RuneCountInString(line) > maxSourceLine+1 {
				t.Errorf("%v, %q is out of bounds", at, line)
			}
		}
	})
}
