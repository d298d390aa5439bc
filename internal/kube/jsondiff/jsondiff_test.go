package jsondiff

import (
	"fmt"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	gomodules "gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/util/json"
)

var patchCases = []struct{ before, after, patch string }{
	{`{"a":1}`, `{"a":1}`, `null`},
	{`{"a":{"x":1}}`, `{"a":{"x":1,"b/~":null}}`, `[{"op":"add","path":"/a/b~1~0","value":null}]`},
	{`{"a":1,"b":2}`, `{"b":9007199254740993}`, `[{"op":"remove","path":"/a"},{"op":"replace","path":"/b","value":9007199254740993}]`},
	{`{"l":[1,2]}`, `{"l":[0,1,2]}`, `[{"op":"add","path":"/l/0","value":0}]`},
	{`{"l":[1,2]}`, `{"l":[1,2,3]}`, `[{"op":"add","path":"/l/2","value":3}]`},
	{`{"l":[1,2,3]}`, `{"l":[1,3]}`, `[{"op":"remove","path":"/l/1"}]`},
	{`{"l":[{"a":1},{}]}`, `{"l":[{"a":1,"b":2},{}]}`, `[{"op":"add","path":"/l/0/b","value":2}]`},
}

func decodeObject(text string) (object map[string]any) {
	if json.Unmarshal([]byte(text), &object) != nil {
		return nil
	}
	return object
}

func TestPatchesAreMinimal(t *testing.T) {
	for _, tc := range patchCases {
		patch, err := json.Marshal(Patch(decodeObject(tc.before), decodeObject(tc.after)))
		if err != nil || string(patch) != tc.patch {
			t.Errorf("%s to %s: got %s, %v; want %s", tc.before, tc.after, patch, err, tc.patch)
		}
	}
}

func FuzzPatchGivesTheMutatedObject(f *testing.F) {
	for _, tc := range patchCases {
		f.Add(tc.before, tc.after)
	}
	f.Fuzz(func(t *testing.T, beforeText, afterText string) {
		before, after := decodeObject(beforeText), decodeObject(afterText)
		operations := Patch(before, after)
		if before == nil || after == nil || len(operations) == 0 {
			return
		}
		encoded, _ := json.Marshal(operations)
		patch, err := jsonpatch.DecodePatch(encoded)
		if err != nil {
			t.Fatal(err)
		}
		document, _ := json.Marshal(before)
		patched, err := patch.Apply(document)
		want, _ := json.Marshal(after)
		if diff := cmp.Diff(decodeObject(string(want)), decodeObject(string(patched))); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", encoded, err, diff)
		}
	})
}

// BenchmarkPatch compares Patch with the library, on a pod that gets a label and a first init container.
func BenchmarkPatch(b *testing.B) {
	container := func(name string) string {
		return fmt.Sprintf(`{"name":%[1]q,"image":"example.com/%[1]s:1","args":["--config","/etc/%[1]s"],"env":[{"name":"ROLE","value":%[1]q}],`+
			`"resources":{"limits":{"cpu":"1","memory":"1Gi"}},"volumeMounts":[{"name":%[1]q,"mountPath":"/etc/%[1]s"}]}`, name)
	}
	pod := func(labels, first string) map[string]any {
		return decodeObject(fmt.Sprintf(`{"metadata":{"labels":{%s}},"spec":{"initContainers":[%s%s,%s],"containers":[%s,%s,%s]}}`,
			labels, first, container("migrate"), container("warm"), container("app"), container("logs"), container("mesh")))
	}
	before, after := pod(``, ``), pod(`"team":"a"`, container("proxy")+",")
	b.Run("ours", func(b *testing.B) {
		var operations []Operation
		for b.Loop() {
			operations = Patch(before, after)
		}
		b.ReportMetric(float64(len(operations)), "operations")
	})
	b.Run("gomodules", func(b *testing.B) {
		var operations []gomodules.Operation
		for b.Loop() {
			from, _ := json.Marshal(before)
			to, _ := json.Marshal(after)
			operations, _ = gomodules.CreatePatch(from, to)
		}
		b.ReportMetric(float64(len(operations)), "operations")
	})
}
