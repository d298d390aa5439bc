package helm

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/test/charttest"
	"github.com/usher-k8s/usher/test/manifesttest"
)

var releaseAt = yamldoc.Location{File: "release.yaml", Line: 7, Column: 3}

func valuesIn(file, text string) Values {
	return Values{Node: yamldoc.First(file, []byte(text)).Root()}
}

// loadPacked returns the chart c of the files, from an archive.
func loadPacked(t *testing.T, all files) *Chart {
	t.Helper()
	files{"c.tgz": packed(t, all)}.Enter(t)
	return load(t, "c.tgz")
}

func TestOptionsAreThoseOfHelmTemplate(t *testing.T) {
	charttest.Isolate(t)
	shop(t).Enter(t)
	chart, capabilities := load(t, "shop"), capabilitiesOf(0)
	for flags, release := range map[string]Release{
		"--include-crds --skip-tests --set env[0].name=x,first.size=010,idle.enabled=true --set-string replicas=3,second.size=3 --skip-schema-validation": {
			SkipTests: true, SkipSchemaValidation: true,
			Set: []Setting{{Assignment: "env[0].name=x,first.size=010,idle.enabled=true"}, {Assignment: "replicas=3,second.size=3", AsString: true}},
		},
		"--no-hooks --set securityContext=null --set-literal image.tag=a,b=c": {
			SkipHooks: true, SkipCRDs: true, Set: []Setting{{Assignment: "securityContext=null"}, {Assignment: "image.tag=a,b=c", Literal: true}},
		},
	} {
		want, err := manifesttest.KubectlObjects(charttest.Helm(t, append(strings.Fields("template one shop "+flags),
			"--kube-version", capabilities.KubeVersion.Version, "--api-versions", strings.Join(capabilities.APIVersions, ","))...))
		if err != nil {
			t.Fatal(err)
		}
		release.Name = "one"
		// One chart serves every release, also at the same time.
		var group sync.WaitGroup
		for range 3 {
			group.Go(func() {
				got, problems := manifesttest.Decoded(t, chart.Render(t.Context(), release))
				if diff := cmp.Diff(want, got); diff != "" || len(problems) > 0 {
					t.Errorf("%s: %v (-helm +usher):\n%s", flags, problems, diff)
				}
			})
		}
		group.Wait()
	}
}

func TestValuesFilesReplaceTheDefaults(t *testing.T) {
	small(configMap("a", `all: {{ toJson .Values | quote }}`+"\n  api: '{{ .Capabilities.APIVersions.Has \"a.io/v1\" }}'"), files{
		"c/values.yaml": "a: 1\nb: 2", "c/env/prod.yaml": "b: 3\nc: {d: 4, e: 5}", "c/empty.yaml": "", "c/broken.yaml": "a: [",
		"c/Chart.yaml": metadata("c") + "dependencies: [{name: db, version: 1.x}]", "c/charts/db/Chart.yaml": metadata("db"), "c/charts/db/values.yaml": "f: 6\ng: 7",
	}).Enter(t)
	chart, release := load(t, "c"), Release{ReplaceDefaults: true, APIVersions: []string{"a.io/v1"}}
	for _, name := range []string{"./env/prod.yaml", "empty.yaml"} {
		values, problem, found := chart.Values(name)
		if problem != nil || !found {
			t.Fatalf("%s: %v, %v", name, problem, found)
		}
		release.Values = append(release.Values, values...)
	}
	release.Values = append(release.Values, valuesIn("own.yaml", "{c: {e: null}, db: {f: null}}"))
	if diff := cmp.Diff(map[string]string{"all": `{"b":3,"c":{"d":4},"db":{"g":7,"global":{}}}`, "api": "true"}, dataOf(t, release)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if _, _, found := chart.Values("absent.yaml"); found {
		t.Error("a file was found that the chart lacks")
	}
	if _, problem, found := chart.Values("broken.yaml"); problem == nil || !found {
		t.Errorf("a broken file gave %v, %v", problem, found)
	}
}

func TestAFindingInAnArchivePointsAtTheUsersFiles(t *testing.T) {
	chart := loadPacked(t, small(configMap("a", "fixed: x\n  a: {{ .Values.a }}\n  b: {{ .Values.b }}\n  c: {{ .Values.c }}\n  d: {{ .Values.d }}"), files{
		"c/values.yaml": "a: default", "c/crds/a.yaml": manifesttest.Object("CustomResourceDefinition", "a"),
	}))
	secret := valuesIn("decoded", "c: hunter2")
	secret.Locate = func(fieldpath.Path) (yamldoc.Location, string) {
		return yamldoc.Location{File: "secret.yaml", Line: 1, Column: 1}, ""
	}
	in := chart.Render(t.Context(), Release{
		At: releaseAt, Values: []Values{valuesIn("own.yaml", "\nb: own"), secret},
		Set: []Setting{{Assignment: "d=hunter2", At: yamldoc.Location{File: "app.yaml", Line: 9, Column: 5}}},
	})
	manifesttest.CheckInput(t, in, "release.yaml:7:3 CustomResourceDefinition/a", "release.yaml:7:3 ConfigMap/a")
	for field, want := range map[string]string{
		"data.fixed": "release.yaml:7:3|c.tgz/templates/a.yaml:6: fixed: x",
		"data.a":     "release.yaml:7:3|c.tgz/values.yaml:1: a: default",
		"data.b":     "own.yaml:2:1|b: own",
		"data.c":     "secret.yaml:1:1|",
		"data.d":     "app.yaml:9:5|",
	} {
		if got := manifesttest.Located(in.Entries[1].Object, field); got != want {
			t.Errorf("%s: got %s, want %s", field, got, want)
		}
	}
	if got, want := manifesttest.Located(in.Entries[0].Object, "kind"), "release.yaml:7:3|c.tgz/crds/a.yaml:2: kind: CustomResourceDefinition"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyWhatTheDeployerWouldRefuseIsDenied(t *testing.T) {
	const inTemplate = "release.yaml:7:3 c.tgz/templates/a.yaml:1: "
	for template, want := range map[string]string{
		`{{ required "set host" .Values.host }}`: "true " + inTemplate + `the chart refuses its values: "set host"; correct them`,
		`{{ .Values.db.host }}`:                  "true " + inTemplate + "reads .host of a value that is not set; set it",
		`{{ range .Values.size }}{{ end }}`:      "true " + inTemplate + "cannot be rendered: it ranges over",
		`{{ if not (.Capabilities.APIVersions.Has "policy/v1beta1") }}{{ fail "old" }}{{ end }}`: "true " + inTemplate + "the chart refuses",
		`{{ if not ($.Capabilities.APIVersions.Has "a.io/v1") }}{{ fail "no CRD" }}{{ end }}`:    "false " + inTemplate + `the chart refuses its values: "no CRD", perhaps only for lack of a custom resource`,
		`{{ (lookup "v1" "Secret" "a" "b").data.key }}`:                                          "false " + inTemplate + "reads .key of a value that is not set, perhaps only for lack of an object",
		`{{ until 200000 | uniq }}`: "false " + inTemplate + "cannot be rendered: the templates take too many steps",
		"schema":                    "true own.yaml:1:1 .Values.size is of type string",
	} {
		all := small(template, nil)
		if template == "schema" {
			all["c/values.schema.json"] = `{"properties": {"size": {"type": "integer"}}}`
		}
		chart, release := loadPacked(t, all), Release{At: releaseAt, Values: []Values{valuesIn("own.yaml", "size: hunter2")}}
		p := chart.Render(t.Context(), release).Entries[0].Problem
		if got := fmt.Sprint(p.Denied, " ", manifesttest.Position(p.Location), " ", p.Message); !strings.HasPrefix(got, want) || strings.Contains(got, "--exclude") {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		release.At = yamldoc.Location{}
		if chart.Render(t.Context(), release).Entries[0].Problem.Denied {
			t.Errorf("%s is denied though nothing deploys it", template)
		}
	}
}
