package fieldpath

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"spec.port":               "spec.port",
		".spec.port":              "spec.port",
		"a['b']":                  "a.b",
		`a["example.com/team"]`:   "a['example.com/team']",
		`a['it\'s']`:              `a['it\'s']`,
		"a[0].b[*].max-surge":     "a[0].b[*].max-surge",
		"":                        "error: at character 1, expected a field name",
		"a..b":                    "error: at character 2, expected a field name",
		"labels.example.com/team": "error: quote a key with other characters",
		"a[-1]":                   "error: expected [0], [*] or ['key']",
		"a[99999999999999999999]": "error: expected [0], [*] or ['key']",
		"a['b":                    "error: not closed with ']",
	} {
		path, err := Parse(text)
		if problem, ok := strings.CutPrefix(want, "error: "); ok {
			if err == nil || !strings.Contains(err.Error(), problem) {
				t.Errorf("Parse(%q) = %v, %v; want an error with %q", text, path, err, problem)
			}
		} else if err != nil || path.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, path, err, want)
		}
	}
}

func object(t *testing.T, text string) (decoded map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestSet(t *testing.T) {
	for _, tc := range []struct{ path, before, after, err string }{
		{path: "a.b.c", before: "{}", after: "{a: {b: {c: v}}}"},
		{path: "a.b", before: "{a: null, z: 1}", after: "{a: {b: v}, z: 1}"},
		{path: "a[*].b", before: "{a: [{}, {c: 1}]}", after: "{a: [{b: v}, {b: v, c: 1}]}"},
		{path: "a[1].b", before: "{a: [{}, {}]}", after: "{a: [{}, {b: v}]}"},
		{path: "a[2].b", before: "{a: [{}]}", after: "{a: [{}]}"},
		{path: "x.a[*].b", before: "{}", after: "{}"},
		{path: "a.b", before: "{a: 1}", err: "a is not an object, so it has no field b"},
		{path: "a[0]", before: "{a: {}}", err: "a is not a list"},
	} {
		before := object(t, tc.before)
		got, err := MustParse(tc.path).Set(before, "v")
		if tc.err != "" {
			if err == nil || err.Error() != tc.err {
				t.Errorf("%s on %s: error %v, want %q", tc.path, tc.before, err, tc.err)
			}
			continue
		}
		if diff := cmp.Diff(object(t, tc.after), got); diff != "" || err != nil {
			t.Errorf("%s on %s: %v (-want +got):\n%s", tc.path, tc.before, err, diff)
		}
		if diff := cmp.Diff(object(t, tc.before), before); diff != "" {
			t.Errorf("%s changed its input:\n%s", tc.path, diff)
		}
	}
}

func TestGetAndExpand(t *testing.T) {
	value := object(t, "{a: [{b: [p, q]}, {}, {b: [r]}]}")
	var got []string
	for _, path := range MustParse("a[*].b[*]").Expand(value) {
		got = append(got, path.String()+"="+path.Get(value).(string))
	}
	if diff := cmp.Diff([]string{"a[0].b[0]=p", "a[0].b[1]=q", "a[2].b[0]=r"}, got); diff != "" {
		t.Error(diff)
	}
	if got := MustParse("a[7].b").Get(value); got != nil {
		t.Errorf("past the end of a list: got %v", got)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a.b", `a['b\'.c'][0][*]`, `["']"]`, "a[", "['']"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path, err := Parse(text)
		if err != nil {
			return
		}
		again, err := Parse(path.String())
		if err != nil || !slices.Equal(path, again) {
			t.Errorf("%q prints as %q, which reads as %q, %v", text, path, again, err)
		}
	})
}
