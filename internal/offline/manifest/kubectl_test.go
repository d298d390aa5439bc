package manifest_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/test/manifesttest"
)

const (
	head     = "apiVersion: v1\nkind: Thing\n"
	jsonHead = `{"apiVersion":"v1","kind":"Thing"`
)

// agree fails unless both read data the same way or both refuse it, and reports which.
func agree(t *testing.T, data string) (accepted bool) {
	t.Helper()
	want, err := manifesttest.KubectlObjects([]byte(data))
	got, problems := manifesttest.Decoded(t, manifest.Parse("a.yaml", []byte(data)))
	switch {
	case err != nil && len(problems) == 0:
		t.Errorf("%q: accepted, but kubectl says: %v", data, err)
	case err == nil && len(problems) > 0:
		t.Errorf("%q: kubectl accepts it, but: %v", data, *problems[0])
	case err == nil:
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q (-kubectl +got):\n%s", data, diff)
		}
	}
	return err == nil
}

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

var acceptedFiles = map[string]string{
	"separators":            "---\n# only a comment\n--- # why\n" + head + "---\n---\n\n---   \nnull\n---\n" + head + "---",
	"end markers":           head + "...\n---\n" + head + "... # done\n",
	"text after end marker": head + "a: 1\n...\n" + head,
	"CRLF":                  strings.ReplaceAll(head+"a: |\n  x\n  y\n---\n"+head+"b: \"x\n  y\"\n", "\n", "\r\n"),
	"no last newline":       head + "a: |\n  x",
	"block scalars":         head + "a: |+\n  x\n\nb: >-\n  x\n  ---\n\n  y\nc: |2\n    x\nd: |+\n  x\n\n---\n" + head,
	"UTF-8 mark":            "\uFEFF" + head + "---\n\uFEFF" + head,
	"UTF-8 mark and JSON":   "\uFEFF" + jsonHead + `,"a":"\/"}`,
	"UTF-16LE":              utf16(unicode.LittleEndian, head+"a: é😀\r\n---\r\n"+head),
	"UTF-16BE JSON":         utf16(unicode.BigEndian, jsonHead+"}"),
	"Latin-1":               head + "a: caf\xe9 # \xe9\n",
	"escapes":               head + `a: "\0\a\t\e\"\\\x41\u00e9\U0001F600\N\L<&>"` + "\nb: 'it''s'\n",
	"indented":              "  apiVersion: v1\n  kind: Thing\n",
	"flow":                  "{apiVersion: v1, kind: Thing, a: [b, {c: d}, e: f], u: http://x/y, g}\n---\n" + head,
	"anchors":               head + "a: &a {x: 1}\nb: [*a, &k key]\n*k : 2\nc: &a 3\nd: *a\n",
	"merge then key":        head + "a: &a {x: 1, z: 1}\nb:\n  <<: *a\n  x: 2\n",
	"key then merge":        head + "a: &a {x: 1, z: 1}\nb:\n  x: 2\n  <<: *a\n",
	"merge of several":      head + "a: &a {x: 1}\nb: &b {x: 2, z: 2, <<: {w: 0}}\nc: {<<: [*a, *b]}\nd: {<<: *a, <<: *b}\ne: {'<<': *a}\nf: <<\n",
	"merged type":           "x: &x {apiVersion: v1, kind: Thing}\n<<: *x\n",
	"variables":             head + "a: ${A}\nb: $B\nc: [\"${C}\", $D]\n",
	"JSON with tabs":        "{\n\t\"apiVersion\":\t\"v1\",\n\t\"kind\": \"Thing\",\n\t\"a\": [\n\t\t{}, [], null, true]\n}\n",
	"JSON escapes":          jsonHead + `,"a":"\/\ud83d\ude00\ud800\b\f\u0000\\","<<":{"yes":"no"},"` + strings.Repeat("k", 2000) + "\":\"\x7f\u2028\"}",
	"JSON numbers":          jsonHead + `,"a":[0,-0,1.0,1.5,1e3,1E-7,9007199254740993,9223372036854775808,123456789012345678901234567890]}`,
	"JSON stream":           "\n " + jsonHead + "}" + jsonHead + "}\nnull\n\n" + jsonHead + "}",
	"JSON then YAML":        jsonHead + "}\n---\n" + head + "---\n" + jsonHead + "}\n",
	"JSON, trailing comma":  jsonHead + ",}\n",
	"JSON after a comment":  "# note\n" + jsonHead + "}\n",
	"List":                  "apiVersion: v1\nkind: List\nitems:\n- &a {apiVersion: v1, kind: A}\n- *a\n- {<<: *a, kind: B}\n",
	"empty Lists":           "apiVersion: v1\nkind: List\nitems: []\n---\napiVersion: v1\nkind: List\nitems:\n",
	"typed List":            `{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"a"}},{"apiVersion":"v2","kind":"B"}]}`,
	"nested List":           "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: A}]}\n- {apiVersion: v1, kind: B, items: 3}\n",
	"kind ends in List":     "apiVersion: example.com/v1\nkind: AllowList\nspec: {items: [a]}\n",
}

func TestAcceptsWhatKubectlAccepts(t *testing.T) {
	for name, data := range acceptedFiles {
		t.Run(name, func(t *testing.T) {
			if !agree(t, data) {
				t.Error("kubectl refuses the fixture")
			}
		})
	}
}

func TestRefusesWhatKubectlRefuses(t *testing.T) {
	for _, data := range []string{
		head + "a: b: c\n", head + "a:\n\tb: c\n", head + "a: *b\n", head + "a: &a [*a]\n", head + "<<: 3\n",
		head + "a: {{ .b }}\n", head + "a: {b: ${C}}\n", head + "a: \x00\n", head + "items: 3\n",
		head + "--- " + jsonHead + "}\n", "%YAML 1.1\n---\n" + head, head + "a: &a 1\n---\n" + head + "b: *a\n",
		jsonHead, jsonHead + "}" + jsonHead + "}\n---\n" + head, "[" + jsonHead + "}]", "apiVersion: v1\n", "text\n",
	} {
		if agree(t, data) {
			t.Errorf("kubectl accepts the fixture %q", data)
		}
	}
}

func TestScalarsAsKubectl(t *testing.T) {
	scalars := strings.Split("y|Y|n|yes|No|ON|off|oN|yEs|True|FALSE|tRUE|~|null|Null|nULL|0|-0|+1|0644|0o644|0888|-017|0x1F|0X1f|0b101|-0b11|"+
		"1_000|1__0|_1|1.0|1.10|1.|.5|-.5|._5|.5_0|1e3|1E+3|1e-9|1e21|1e60|1e999|0x1p4|1.2.3|12:30|1:2:3|100m|1Gi|.inf|-.INF|.NaN|inf|NaN|.|+|"+
		"9007199254740993|9223372036854775807|-9223372036854775809|123456789012345678901234567890|3.14159265358979|"+
		"2024-01-02|2024-01-02T03:04:05Z|2024-1-2 3:4:5|'yes'|\"0644\"|!!str 1|!!str yes|!!int '12'|!!int x|!!float 1|!!float 1.5|!!bool yes|"+
		"!!bool 3|!!null ''|!!binary aGk=|!!binary /w==|!!binary @|!!timestamp 2024-01-02|!Ref 12|!!foo 1|=|é", "|")
	for _, s := range scalars {
		agree(t, head+"a: "+s+"\n")
		agree(t, head+"a:\n  "+s+": b\n")
	}
	agree(t, head+"a: 18446744073709551615\n")

	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		const alphabet = "0011789+-._eExob"
		s := make([]byte, 1+random.IntN(5))
		for i := range s {
			s[i] = alphabet[random.IntN(len(alphabet))]
		}
		agree(t, fmt.Sprintf("%sa: %s\n", head, s))
	}
}

// FuzzSameAsKubectl checks that input which both accept never gives different objects.
func FuzzSameAsKubectl(f *testing.F) {
	for _, data := range acceptedFiles {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data string) {
		got, problems := manifesttest.Decoded(t, manifest.Parse("a", []byte(data)))
		if len(problems) > 0 || !strings.Contains(data, "\n") && strings.Contains(data, "\r") {
			return
		}
		want, err := manifesttest.KubectlObjects([]byte(data))
		if err != nil {
			return
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q (-kubectl +got):\n%s", data, diff)
		}
	})
}
