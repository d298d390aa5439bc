package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/test/manifesttest"
)

func TestParse(t *testing.T) {
	pod := manifesttest.Object("Pod", "p")
	tests := []struct {
		name, data string
		want       []string
	}{
		{"true lines", "\uFEFF# a\r\n---\r\n\r\n--- # b\r\n# c\r\n" + pod + "---\n" + pod, []string{"a:6:1 Pod/p", "a:11:1 Pod/p"}},
		{"old Mac line ends", strings.ReplaceAll(pod+"---\n"+pod, "\n", "\r"), []string{"a:1:1 Pod/p", "a:6:1 Pod/p"}},
		{"JSON stream", "{\n  \"apiVersion\": \"v1\", \"kind\": \"A\"} " + jsonHead + "}", []string{"a:2:3 A/", "a:2:37 Thing/"}},
		{"nothing", "# a\n---\n", []string{"skip a holds no objects"}},
		{"after an end marker", pod + "...\n" + pod, []string{"a:1:1 Pod/p", "skip a kubectl ignores the text after…"}},
		{"broken between good", pod + "---\n" + pod + "  a: b: hunter2\n---\n" + pod, []string{"a:1:1 Pod/p", "a:10:3 invalid YAML (mapping values…", "a:12:1 Pod/p"}},
		{"broken JSON between good", jsonHead + "}\n" + jsonHead + " hunter2}\n" + jsonHead + "}", []string{"a:1:2 Thing/", "a:2:35 invalid JSON;…", "a:3:2 Thing/"}},
		{"unclosed JSON", "\n" + jsonHead, []string{"a:2:1 invalid JSON: the value…"}},
		{"bad indentation", pod + "spec:\n  a:\n    b: 1\n    c: 2\n   d: 3\n", []string{"a:9:4 invalid YAML (did not find expected key)…"}},
		{"missing colon", pod + "spec\n\n\nb: 1\n", []string{"a:5:1 invalid YAML (could not find expected ':')…"}},
		{"unclosed quote", pod + "a: \"hunter2\nb: 1\n", []string{"a:5:1 invalid YAML (found unexpected end…"}},
		{"tab", pod + "\tnamespace: a\n", []string{"a:5:2 is indented with a tab…"}},
		{"no-break space", "apiVersion:\u00a0v1\nkind: Pod\n", []string{"a:2:1 has a no-break space…"}},
		{"code fence", "```yaml\n" + pod, []string{"a:1:1 has a Markdown code fence…"}},
		{"comment in JSON", "{\n  // why\n  \"kind\": \"Pod\"\n}", []string{"a:2:3 invalid JSON; look for a comment…"}},
		{"control character", pod + "a: \x1b\n", []string{"a:5:4 has a control character…"}},
		{"unknown anchor", pod + "a: *hunter2\n", []string{"a:5:4 an alias has no anchor…"}},
		{"bad tag", pod + "a: !!int hunter2\n", []string{"a:5:4 the value does not fit its tag !!int…"}},
		{"flow variable", head + "metadata: {name: ${X}}\n", []string{"a:3:1 a ${…} variable inside…"}},
		{"flow variable in a list", head + "args: [a,\n  --b=${X}]\n", []string{"a:4:3 a ${…} variable inside…"}},
		{"template value", head + "a: {{ .Values.a }}\n", []string{"a:3:5 a key is a mapping or a list, as in an unrendered {{ template }}…"}},
		{"text after separator", pod + "--- hunter2\n---\n" + pod, []string{"a:1:1 Pod/p", "a:5:1 kubectl allows only a comment…", "a:7:1 Pod/p"}},
		{"duplicate key", pod + "  name: hunter2\n", []string{`a:5:3 duplicate key "name"; remove one of the two`}},
		{"duplicate around a merge", head + "a: 1\n<<: {a: 2}\na: 3\n", []string{`a:5:1 duplicate key "a"…`}},
		{"duplicate once read", head + "yes: 1\n'true': 2\n", []string{`a:4:1 duplicate key "true"…`}},
		{"duplicate in a large mapping", head + strings.Join(strings.Split("abcdefghijklmopqrsb", ""), ": 1\n") + ": 1\n", []string{`a:21:1 duplicate key "b"…`}},
		{"duplicate in JSON", jsonHead + ",\n \"a\":1, \"a\":2}", []string{`a:2:9 duplicate key "a"…`}},
		{"missing separator", pod + pod, []string{`a:5:1 duplicate key "apiVersion"; put ---…`}},
		{"no kind", "apiVersion: v1\n", []string{"a:1:1 has an apiVersion but no kind…"}},
		{"no apiVersion", "kind: Pod\nmetadata: {}\n", []string{"a:1:1 has a kind but no apiVersion…"}},
		{"other YAML", "replicas: 3\n", []string{"a:1:1 is not a Kubernetes object…"}},
		{"broken items", "apiVersion: v1\nkind: List\nitems:\n- hunter2\n- {a: 1, a: 2}\n- {a: 1}\n- {apiVersion: v1, kind: A}\n",
			[]string{"a:4:3 is not a Kubernetes object…", "a:5:10 duplicate key…", "a:6:4 has no apiVersion and no kind…", "a:7:4 A/"}},
		{"List without items", "apiVersion: v1\nkind: List\nitem: []\n", []string{"a:1:1 kubectl reads this as a List…"}},
		{"all encrypted", "apiVersion: ENC[x]\nkind: ENC[y]\nsops: {mac: z}\n", []string{"a:1:1 SOPS encrypted even its kind…"}},
		{"alias bomb", manifesttest.AliasBomb("{a: b}") + "---\n" + pod, []string{"a:14:23 aliases expand too far…", "a:34:1 Pod/p"}},
		{"anchor in itself", head + "a: &a {<<: *a}\n", []string{"a:3:12 aliases expand too far…"}},
		{"deep YAML", head + "a: " + strings.Repeat("[", 2000) + strings.Repeat("]", 2000), []string{"a:3:1004 is nested more than 1000…"}},
		{"very deep YAML", head + "a: " + strings.Repeat("[", 1e6), []string{"a:3:1 is nested more than 1000…"}},
		{"very deep JSON", jsonHead + `,"a":` + strings.Repeat("[", 1e6), []string{"a:1:10038 is nested more than 1000…"}},
		{"large document", head + "a: " + strings.Repeat("x", 64<<20) + "\n---\n" + pod, []string{"a:1:1 the document is larger than 64 MiB…", "a:5:1 Pod/p"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) { manifesttest.CheckInput(t, manifest.Parse("a", []byte(tt.data)), tt.want...) })
	}
}

func TestObjectFields(t *testing.T) {
	const data = "apiVersion: v1\nkind: Secret\nmetadata: {generateName: a-, namespace: b}\ndata: {k: 'ENC[x]'}\nsops: {mac: 'ENC[y]'}\n"
	got := *manifest.Parse("a", []byte(data)).Entries[0].Object
	got.Source = manifest.Source{}
	want := manifest.Object{
		Location: yamldoc.Location{File: "a", Line: 1, Column: 1}, APIVersion: "v1", Kind: "Secret", Namespace: "b", GenerateName: "a-", Encrypted: true,
		JSON: []byte(`{"apiVersion":"v1","kind":"Secret","metadata":{"generateName":"a-","namespace":"b"},"data":{"k":"ENC[x]"}}`),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestManyDocumentsKeepTheirOrder(t *testing.T) {
	var data strings.Builder
	var want []string
	for i := range 500 {
		data.WriteString(manifesttest.Object("Pod", fmt.Sprint("p", i)) + "---\n")
		want = append(want, fmt.Sprintf("a:%d:1 Pod/p%d", 1+5*i, i))
	}
	manifesttest.CheckInput(t, manifest.Parse("a", []byte(data.String())), want...)
}
