package helm

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/test/manifesttest"
)

type files = manifesttest.Files

func TestWhatAWalkAndANameRender(t *testing.T) {
	small(configMap("{{ .Release.Name }}.{{ .Release.Namespace }}", "a: b"), files{
		"c/templates/kustomization.yaml": manifesttest.Object("Kustomization", "k"),
		"c/charts/sub/Chart.yaml":        metadata("sub"),
		"c/charts/sub/templates/a.yaml":  manifesttest.Object("Pod", "{{ .Chart.Name }}-{{ .Chart.IsRoot }}"),
		"c/values.yaml":                  "a: b\n",
		"c/examples/pod.yaml":            manifesttest.Object("Pod", "example"),
		"library/Chart.yaml":             metadata("library") + "type: library\ndependencies: [{name: absent}]\n",
	}).Enter(t)
	whole := []string{
		"c/templates/a.yaml:1:1 ConfigMap/release-name.team",
		"c/charts/sub/templates/a.yaml:1:1 Pod/sub-false",
		"c/templates/kustomization.yaml:1:1 Kustomization/k",
	}
	manifesttest.CheckInput(t, read(t, "."), append(whole, "skip c/examples/pod.yaml is in the folder of a chart…", "skip library is a library chart…")...)
	for _, name := range []string{"c/Chart.yaml", "c/values.yaml", "c/templates", "c/templates/a.yaml"} {
		manifesttest.CheckInput(t, read(t, name), whole...)
	}
	manifesttest.CheckInput(t, read(t, "c/charts/sub"), "c/charts/sub/templates/a.yaml:1:1 Pod/sub-true")
	manifesttest.CheckInput(t, read(t, "c/examples/pod.yaml"), "c/examples/pod.yaml:1:1 Pod/example")
}

func TestAChartThatCannotBeRenderedIsAProblem(t *testing.T) {
	const a, chart, values, schema = "c/templates/a.yaml", "c/Chart.yaml", "c/values.yaml", "c/values.schema.json"
	good, password := configMap("a", "a: b"), files{values: "a: 1\npassword: hunter2\n"}
	for name, tt := range map[string]struct {
		files files
		want  string
	}{
		"no version":         {small(good, files{chart: "apiVersion: v2\nname: c\n"}), chart + ":1:1 Helm refuses the chart or a subchart (chart.metadata.version is required)…"},
		"missing dependency": {small(good, files{chart: metadata("c") + "dependencies: [{name: db}]\n"}), chart + ":4:17 depends on db, which charts/ lacks, and gives no URL for its repository; add one, or run `helm dependency build c`"},
		"old Kubernetes":     {small(good, files{chart: metadata("c") + "kubeVersion: <1.20\n"}), chart + ":4:1 kubeVersion leaves out Kubernetes v1.…"},
		"broken archive":     {small(good, files{"c/charts/db.tgz": "version https://git-lfs"}), "c/charts/db.tgz:1:1 is not a chart archive…"},
		"broken values":      {small(good, files{values: "a: 1\nb: *hunter2\n"}), values + ":2:4 an alias has no anchor…"},
		"alias bomb":         {small(good, files{values: manifesttest.AliasBomb("{a: b}")}), values + ":14:23 aliases expand too far…"},
		"nothing by default": {small("{{ range .Values.apps }}"+good+"{{ end }}", nil), chart + ":1:1 renders no objects with its default values…"},
		"required":           {small("\n{{ required \"set host\" .Values.host }}", nil), a + `:2:4 the chart refuses its values: "set host"; correct them, or pass the chart to --exclude…`},
		"fail with a value":  {small(`{{ fail (print "bad " .Values.password) }}`, password), a + ":1:4 the chart refuses its values (`helm template c` prints the details)…"},
		"unset value":        {small(`{{ include "x" . }}`, files{"c/templates/_x.tpl": "{{ define \"x\" }}\n{{ .Values.db.host }}{{ end }}"}), "c/templates/_x.tpl:2:4 reads .host of a value that is not set…"},
		"range over text":    {small("{{ range .Values.password }}{{ end }}", password), a + ":1:10 cannot be rendered: it ranges over a value…"},
		"broken tpl":         {small("{{ tpl (print .Values.password \"{{\") . }}", password), a + ":1:4 cannot be rendered: a template fails here…"},
		"syntax":             {small("\n\n{{ end }}", nil), a + ":3:1 is not a valid template (unexpected {{end}})…"},
		"environment":        {small("\n{{ env \"HOME\" }}", nil), a + ":2:4 Helm has no function env…"},
		"a hook's name":      {small("{{ "+hookLeave+" }}", nil), a + ":1:1 is not a valid template…"},
		"invalid YAML":       {small("{{/*\n*/}}\n"+configMap("a", "a: {{ .Values.password }}: x"), password), a + ":8:3 as rendered: invalid YAML…"},
		"schema":             {small(good, files{values: password[values], schema: `{"properties": {"password": {"pattern": "^x"}}}`}), values + ":2:1 .Values.password breaks the rule pattern…"},
		"schema requires":    {small(good, files{schema: `{"required": ["host"]}`}), schema + ":1:1 .Values lacks host…"},
		"schema with $defs": {small(good, files{values: password[values], schema: `{"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/$defs/a",
			"$defs": {"a": {"properties": {"password": {"format": "email"}}}}}`}), values + ":2:1 .Values.password breaks the rule format…"},
		"invalid schema": {small(good, files{schema: `{"type": 1}`}), schema + ":1:1 is not a valid JSON Schema…"},
		"subchart's schema": {small(good, files{
			values: "db:\n  size: hunter2\n", "c/charts/db/Chart.yaml": metadata("db"), "c/charts/db/values.schema.json": `{"properties": {"size": {"type": "integer"}}}`,
		}), values + ":2:3 .Values.size is of type string…"},
	} {
		t.Run(name, func(t *testing.T) {
			tt.files.Enter(t)
			manifesttest.CheckInput(t, read(t, "."), tt.want)
		})
	}
}

func setMaxDuration(t *testing.T, d time.Duration) {
	usual := maxDuration
	maxDuration = d
	t.Cleanup(func() { maxDuration = usual })
}

func TestRenderingHasADeadline(t *testing.T) {
	setMaxDuration(t, time.Millisecond)
	small(`{{ range 9000000000 }}{{ end }}`, nil).Enter(t)
	manifesttest.CheckInput(t, read(t, "c"), "c/Chart.yaml:1:1 takes more than 1ms to render…")
}

func TestARunawayTemplateIsRefusedWithinBounds(t *testing.T) {
	if testing.Short() {
		t.Skip("it works up to the limits, which takes seconds")
	}
	// The meter alone must stop each, however slow the machine is.
	setMaxDuration(t, time.Hour)
	const cycle = `{{ $d := dict }}{{ $_ := set $d "d" $d }}`
	const doubled = `{{ $l := list "a" }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}`
	for template, want := range map[string]error{
		`{{ range 9000000000 }}{{ end }}`:                                       errTooLong,
		`{{ tpl "{{ range 9000000000 }}{{ end }}" . }}`:                         errTooLong,
		`{{ .Files.Glob (print (repeat 30 "*a") "*b") }}`:                       errTooLong,
		`{{ range 900000 }}{{ $_ := "*" | $.Files.Glob }}{{ end }}`:             errTooLong,
		`{{ regexMatch (repeat 99 "[a-z]{1,999}") (.Files.Get "large") }}`:      errTooLong,
		`{{ range 1950000 }}{{ end }}{{ derivePassword 1 "long" "a" "b" "c" }}`: errTooLong,
		`{{ fromYaml (print "a: [" (repeat 900000 "1,") "]") }}`:                errTooLarge,
		`{{ $_ := until 900000 | toYaml }}`:                                     errTooLarge,
		`a: [{{ repeat 2000000 "1," }}]`:                                        errTooLarge,
		`{{ repeat 90000 "\n---\na" }}`:                                         errTooLarge,
		`{{ until 200000 | uniq }}`:                                             errTooLong,
		`{{ $s := repeat 1000000 "a" }}{{ range 9000 }}{{ $s }}{{ end }}`:       errTooLarge,
		`{{ $s := "a" }}{{ range 60 }}{{ $s = print $s $s }}{{ end }}`:          errTooLarge,
		`{{ $l := list 1 }}{{ range 60 }}{{ $l = concat $l $l }}{{ end }}`:      errTooLarge,
		`{{ $s := repeat 1000000 "a" }}{{ replace "a" $s $s }}`:                 errTooLarge,
		`{{ $s := repeat 1000000 "a" }}{{ regexReplaceAll "." $s $s }}`:         errTooLarge,
		`{{ printf (repeat 9000 "%999999[1]d") 1 }}`:                            errTooLarge,
		`{{ range 9000 }}{{ $_ := list ($.Files.Get "large") }}{{ end }}`:       errTooLarge,
		`{{ $y := print "a: &a " (repeat 9000 "a") "\nb: [" (repeat 900 "*a,") "]" }}{{ range 99 }}{{ $_ := fromYaml $y }}{{ end }}`: errTooLarge,
		`{{ repeat 9000000000 "a" }}`:                                   errTooLarge,
		`{{ until 9000000000 }}`:                                        errTooLarge,
		`{{ seq 9000000000 }}`:                                          errTooLarge,
		`{{ indent 9000000000 "a" }}`:                                   errTooLarge,
		`{{ randAlpha 9000000000 }}`:                                    errTooLarge,
		doubled + `{{ $l | toYaml }}`:                                   errTooLarge,
		doubled + `{{ $l }}`:                                            errTooLarge,
		cycle + `{{ deepCopy $d }}`:                                     errTooDeep,
		cycle + `{{ eq $d $d }}`:                                        errTooDeep,
		`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`: errTooDeep,
		`{{ tpl "{{ tpl .t . }}" (dict "t" "{{ tpl .t . }}") }}`:        errTooDeep,
	} {
		t.Run(template, func(t *testing.T) {
			small(template, files{"c/large": strings.Repeat("a", 1<<20), "c/" + strings.Repeat("a", 99): ""}).Enter(t)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, problems := manifesttest.Decoded(t, read(t, "c"))
			runtime.ReadMemStats(&after)
			if len(problems) != 1 || problems[0].File != "c/templates/a.yaml" || !strings.HasSuffix(problems[0].Message, want.Error()) {
				t.Errorf("got %+v, want %v", problems, want)
			}
			if grown := (after.Sys - before.Sys) >> 20; grown > 512 {
				t.Errorf("the process grew by %d MiB", grown)
			}
		})
	}
}

func TestARunawaySchemaIsRefusedWithinBounds(t *testing.T) {
	if testing.Short() {
		t.Skip("it works up to the limits, which takes seconds")
	}
	setMaxDuration(t, time.Hour)
	doubling := func(keyword, reference string) (parts string) {
		for i := range 60 {
			parts += fmt.Sprintf(`"d%d": {"$dynamicAnchor": "d%[1]d", %q: [{%[3]s%d"}, {%[3]s%[4]d"}]}, `, i, keyword, reference, i+1)
		}
		return parts + `"d60": {"$dynamicAnchor": "d60", "type": "null"}`
	}
	for name, tt := range map[string]struct {
		schema string
		want   error
	}{
		"allOf":    {`{"$ref": "#/$defs/d0", "$defs": {` + doubling("allOf", `"$ref": "#/$defs/d`) + `}}`, errSchemaTooLong},
		"draft 7":  {`{"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/$defs/d0", "$defs": {` + doubling("anyOf", `"$ref": "#/$defs/d`) + `}}`, errSchemaTooLong},
		"dynamic":  {`{"$ref": "inner", "$defs": {"inner": {"$id": "inner", "$dynamicRef": "#d0", "$defs": {"d0": {"$dynamicAnchor": "d0"}}}, ` + doubling("oneOf", `"$dynamicRef": "#d`) + `}}`, errSchemaTooLong},
		"matching": {`{"properties": {"text": {"pattern": "` + strings.Repeat("[a-z]{1,999}", 99) + `!"}}}`, errSchemaTooLong},
		"patterns": {`{"pattern": "` + strings.Repeat("[a-z]{1,999}", 999) + `"}`, errSchemaTooLarge},
		"number":   {`{"multipleOf": 1e999999}`, errSchemaTooLarge},
		"deep":     {strings.Repeat(`{"not": `, 9000) + "{}" + strings.Repeat("}", 9000), errSchemaTooLarge},
		"wide":     {`{"allOf": [` + strings.Repeat("{}, ", 99000) + "{}]}", errSchemaTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			small(configMap("a", "a: b"), files{"c/values.schema.json": tt.schema, "c/values.yaml": "text: " + strings.Repeat("a", 1<<20)}).Enter(t)
			manifesttest.CheckInput(t, read(t, "c"), "c/values.schema.json:1:1 "+tt.want.Error())
		})
	}
}

func TestLoadingIsBounded(t *testing.T) {
	good := configMap("a", "a: b")
	t.Run("archives", func(t *testing.T) {
		large := packed(t, files{"db/Chart.yaml": metadata("db"), "db/zeros": strings.Repeat("0", 60<<20)})
		small(good, files{"c/charts/a.tgz": large, "c/charts/b.tgz": large}).Enter(t)
		manifesttest.CheckInput(t, read(t, "c"), "c:1:1 is larger than 100 MiB…")
	})
	t.Run("values", func(t *testing.T) {
		small(good, files{"c/values.yaml": "a: [" + strings.Repeat("1,", 300_000) + "]"}).Enter(t)
		manifesttest.CheckInput(t, read(t, "c"), "c/values.yaml:1:1 has more than 250000 lines and elements…")
	})
	t.Run("aliases", func(t *testing.T) {
		chart := metadata("c") + "dependencies:\n"
		for i := range 40 {
			chart += fmt.Sprintf("- {name: c, version: 1.x, alias: a%d}\n", i)
		}
		small(good, files{"c/Chart.yaml": chart, "c/charts/c/Chart.yaml": chart, "c/charts/c/charts/c/Chart.yaml": metadata("c")}).Enter(t)
		manifesttest.CheckInput(t, read(t, "c"), "c/Chart.yaml:4:1 has more than 1000 subcharts…")
	})
}

func TestASchemaFetchesNothing(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	schema := strings.ReplaceAll(`{"properties": {"a": {"oneOf": [{"$ref": "URL/a.json#/x"}, {"$ref": "URL/b.json"}]}, "b": {"type": "string"}}}`, "URL", server.URL)
	const skip = "skip c/values.schema.json refers to other schemas…"
	for values, want := range map[string]string{"a: 1\n": "c/templates/a.yaml:1:1 ConfigMap/a", "a: 1\nb: 2\n": "c/values.yaml:2:1 .Values.b is of type number…"} {
		small(configMap("a", "a: b"), files{"c/values.schema.json": schema, "c/values.yaml": values}).Enter(t)
		manifesttest.CheckInput(t, read(t, "c"), want, skip)
	}
	if n := requests.Load(); n > 0 {
		t.Errorf("the server got %d requests", n)
	}
}

// Helm's warning about a value that replaces a mapping quotes the mapping.
func TestHelmLogsNoValueAndOthersStillLog(t *testing.T) {
	small(configMap("a", "a: b"), files{
		"c/values.yaml": "db: {auth: {login: none}}", "c/charts/db/Chart.yaml": metadata("db"), "c/charts/db/values.yaml": "auth: {login: {password: hunter2}}",
	}).Enter(t)
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	manifesttest.CheckInput(t, read(t, "c"), "c/templates/a.yaml:1:1 ConfigMap/a")
	log.Print("one")
	slog.Info("two")
	if lines := strings.Fields(logged.String()); len(lines) != 7 || lines[2] != "one" || lines[6] != "two" {
		t.Errorf("want only the lines of others, got %s", &logged)
	}
}

func dataOf(t *testing.T, release Release) map[string]string {
	t.Helper()
	in := load(t, "c").Render(t.Context(), release)
	if in.Entries[0].Problem != nil {
		t.Fatal(*in.Entries[0].Problem)
	}
	var object struct{ Data map[string]string }
	if err := json.Unmarshal(in.Entries[0].Object.JSON, &object); err != nil {
		t.Fatal(err)
	}
	return object.Data
}

func TestChanceAndTimeGiveTheSameResultEachRun(t *testing.T) {
	data := `{{ $c := genSignedCert "a" nil (list "a.example.com") 1 (genCA "ca" 1) }}`
	for name, expression := range map[string]string{
		"one": "randAlphaNum 9", "other": "randAlphaNum 9", "uuid": "uuidv4", "now": "now", "int": "randInt 0 99999999", "bytes": "randBytes 9",
		"date": `date "15:04:05.999999" nil`, "hash": `htpasswd "a" "b"`, "shuffled": `shuffle "abcdefghij"`, "rsa": `genPrivateKey "rsa"`,
		"keys": `keys (merge (dict) .Chart .Release)`, "aes": `encryptAES "a" "b"`, "cert": "$c.Cert", "key": "$c.Key",
	} {
		data += fmt.Sprintf("\n  %s: {{ %s | quote }}", name, expression)
	}
	small(configMap("a", data), nil).Enter(t)
	first := dataOf(t, Release{})
	if diff := cmp.Diff(first, dataOf(t, Release{})); diff != "" {
		t.Error(diff)
	}
	if len(first["one"]) != 9 || first["one"] == first["other"] {
		t.Errorf("two random texts are %q and %q", first["one"], first["other"])
	}
	if _, err := tls.X509KeyPair([]byte(first["cert"]), []byte(first["key"])); err != nil {
		t.Error(err)
	}
}

func TestCapabilitiesAreThoseOfTheCluster(t *testing.T) {
	data := "version: {{ .Capabilities.KubeVersion.Version }}"
	for _, api := range []string{"v1", "policy/v1/PodDisruptionBudget", "policy/v1beta1", "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"} {
		data += fmt.Sprintf("\n  %s: '{{ .Capabilities.APIVersions.Has %[1]q }}'", api)
	}
	small(configMap("a", data), nil).Enter(t)
	for release, mutating := range map[apiserver.Release]string{34: "false", 37: "true"} {
		want := map[string]string{
			"version": fmt.Sprintf("v1.%d.0", release), "v1": "true", "policy/v1/PodDisruptionBudget": "true", "policy/v1beta1": "false",
			"admissionregistration.k8s.io/v1/MutatingAdmissionPolicy": mutating,
		}
		if diff := cmp.Diff(want, dataOf(t, Release{Kubernetes: release})); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}
