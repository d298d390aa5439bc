package manifest_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/test/manifesttest"
)

func describe(entries []manifest.Entry) (lines []string) {
	for _, e := range entries {
		if e.Problem != nil {
			lines = append(lines, manifesttest.Position(e.Problem.Location)+e.Problem.Message)
		} else {
			lines = append(lines, manifesttest.Position(e.Object.Location)+string(e.Object.JSON), manifesttest.Located(e.Object, "a[0]"))
		}
	}
	return lines
}

func TestListByItemEqualsWhole(t *testing.T) {
	const list = "# a\napiVersion: v1\nkind: PodList\nitems:\n"
	for name, tt := range map[string]struct {
		data   string
		byItem bool
	}{
		"as kubectl prints": {"apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: A\n  a:\n  - |+\n    - x\n\n# c\n- apiVersion: v1\n  kind: Secret\nkind: List\n", true},
		"indented, CRLF":    {strings.ReplaceAll(list+"  - a: [1]\n  - {a: 1, a: 2}\n  - items: 3\n  - 4", "\n", "\r\n"), true},
		"JSON":              {"{\"apiVersion\": \"v1\", \"x\": {\"items\": [1]},\n\"items\": [\n  {\"a\": [1]\n  } ,\n  {\n\"a\": [2]}\n],\n\"kind\": \"PodList\"}", true},
		"one-line JSON":     {`{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"Secret"}, ` + jsonHead + "}]}", true},
		"shared anchor":     {list + "- a: &a [1]\n- a: *a\n", false},
		"dash in quotes":    {list + "- a: \"x\n- y\"\n", false},
		"items in quotes":   {"apiVersion: v1\nkind: PodList\na: \"\nitems:\n- b: c\nd\"\nitems:\n", false},
		"bare dash":         {list + "- a: 1\n-\n  a: 2\n", false},
		"items twice":       {list + "- a: 1\nitems:\n- a: 2\n", false},
		"encrypted":         {list + "- a: 1\nsops: {mac: x}\n", false},
		"no items":          {jsonHead + "}", false},
	} {
		t.Run(name, func(t *testing.T) {
			got, ok := manifest.ReadByItem(t.Context(), yamldoc.Split("a", []byte(tt.data))[0])
			if ok != tt.byItem {
				t.Fatalf("read by item: %t", ok)
			}
			want := manifest.Parse("a", []byte(tt.data)).Entries
			if diff := cmp.Diff(describe(want), describe(got)); ok && diff != "" {
				t.Errorf("(-whole +by item):\n%s", diff)
			}
		})
	}
}

func TestListMayExceedTheDocumentLimit(t *testing.T) {
	item := "- a: " + strings.Repeat("x", 32<<20) + "\n"
	manifesttest.CheckInput(t, manifest.Parse("a", []byte("apiVersion: v1\nkind: PodList\nitems:\n"+item+item)), "a:4:3 Pod/", "a:5:3 Pod/")
}
