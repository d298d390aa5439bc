package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var unprivilegedPolicy = policyFor("unprivileged", "pods", `validations: [{name: rule, message: is privileged, fieldPath: "spec.containers[0].securityContext.privileged",
    expression: "object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false) && !('--insecure' in c.?args.orValue([])))"}]`)

// webChart is a chart in a folder.
func webChart(folder string) files {
	return files{
		folder + "/Chart.yaml":  "{apiVersion: v2, name: web, version: 1.0.0}",
		folder + "/values.yaml": "replicas: 1\nsecurityContext: {}\n",
		folder + "/templates/deployment.yaml": `apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: {{ required "image is required" .Values.image }}
        securityContext: {{ toYaml .Values.securityContext | nindent 10 }}
`,
		folder + "/templates/monitor.yaml": `{{ if .Capabilities.APIVersions.Has "example.com/v1/Gadget" }}` + gadget("monitor", 1)[4:] + "{{ end }}",
	}
}

func fluxKustomization(name, path string, spec ...string) string {
	return fmt.Sprintf(`---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %s, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  path: %s
  %s
`, name, path, strings.Join(spec, "\n  "))
}

func gitRepository(name, url string) string {
	return object("source.toolkit.fluxcd.io/v1", "GitRepository", "name: "+name+", namespace: flux-system", fmt.Sprintf("spec: {interval: 1h, url: %q}", url))
}

// fleet is laid out as many Flux repositories are. One Kustomization deploys the others, and patches their variables in.
func fleet() files {
	all := webChart("charts/web")
	maps.Copy(all, files{
		"policies/all.yaml":                            replicasPolicy + unprivilegedPolicy,
		"clusters/prod/flux-system/kustomization.yaml": "resources: [gotk-sync.yaml]",
		"clusters/prod/flux-system/gotk-sync.yaml":     gitRepository("flux-system", "ssh://git@example.com/fleet") + fluxKustomization("flux-system", "./clusters/prod"),
		"clusters/prod/settings.yaml":                  configMap("name: settings, namespace: flux-system", "REPLICAS: '2', TAG: v1"),
		"clusters/prod/apps.yaml": fluxKustomization("apps", "./apps", `patches:
  - target: {kind: Kustomization}
    patch: |
      - op: add
        path: /spec/postBuild
        value: {substituteFrom: [{kind: ConfigMap, name: settings}]}`),
		"apps/kustomization.yaml":              "resources:\n- api/ks.yaml\n- web/ks.yaml\n# - old/ks.yaml\n",
		"apps/api/ks.yaml":                     fluxKustomization("api", "./apps/api/app", "targetNamespace: shop", "components: [../../../components/labels]"),
		"apps/api/app/deployment.yaml":         deployment("api", "${REPLICAS}"),
		"apps/old/ks.yaml":                     fluxKustomization("old", "./apps/old/app"),
		"apps/old/app/kustomization.yaml":      "resources: [deployment.yaml]",
		"apps/old/app/deployment.yaml":         deployment("old", "${REPLICAS}"),
		"apps/web/ks.yaml":                     fluxKustomization("web", "./apps/web/app", "targetNamespace: shop"),
		"apps/web/app/kustomization.yaml":      "resources: [release.yaml]\nconfigMapGenerator: [{name: values, files: [values.yaml], options: {disableNameSuffixHash: true}}]\n",
		"apps/web/app/values.yaml":             "# Shared by all.\nreplicas: 2\n",
		"components/labels/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, labels: [{pairs: {team: a}}]}",
		"apps/web/app/release.yaml": `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web}
spec:
  interval: 1h
  chart:
    spec:
      chart: ./charts/web
      sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  valuesFrom:
  - {kind: ConfigMap, name: values}
  values:
    image: app:${TAG}
`,
	})
	return all
}

// edit is a change to one file. With no old text it appends, and a file that is then empty is removed.
type edit struct{ file, old, new string }

// slip is a repository with some edits, and what a check then finds.
type slip struct {
	edits []edit
	// args follow --policies policies, and default to the whole folder.
	args   string
	status int
	// want has a line for each result that is not admitted, as from digest, and says are parts of the text output.
	want, says []string
}

func (f files) edited(t *testing.T, edits []edit) files {
	t.Helper()
	all := maps.Clone(f)
	for _, e := range edits {
		if e.old == "" {
			all[e.file] += e.new
		} else if !strings.Contains(all[e.file], e.old) {
			t.Fatalf("%s has no %q", e.file, e.old)
		} else if all[e.file] = strings.Replace(all[e.file], e.old, e.new, 1); all[e.file] == "" {
			delete(all, e.file)
		}
	}
	return all
}

func runSlips(t *testing.T, repository files, slips map[string]slip) {
	t.Helper()
	for name, s := range slips {
		t.Run(name, func(t *testing.T) {
			if s.args == "" {
				s.args = "."
			}
			o := usher(t, repository.edited(t, s.edits), "check --cache-dir cache --report json=report.txt -p policies "+s.args)
			o.expect(t, s.status, s.says...)
			written, _ := os.ReadFile("report.txt")
			document := outcome{stdout: string(written)}.json(t)
			for _, result := range document.Results {
				for i, v := range result.Violations {
					if v.File == "" {
						result.Violations[i].File = result.File
					}
				}
			}
			got := slices.DeleteFunc(digest(document), func(line string) bool { return strings.HasSuffix(line, ": ok") })
			if diff := cmp.Diff(s.want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s\n%s", diff, o.stdout)
			}
			if strings.Contains(o.stdout+string(written), "hunter2") {
				t.Errorf("a secret is shown:\n%s", o.stdout)
			}
		})
	}
}

// targets gives "target: Kind namespace/name" for each result.
func targets(t *testing.T, all files, args string) (lines []string) {
	t.Helper()
	for _, r := range usher(t, all, "check -o json "+args).json(t).Results {
		lines = append(lines, fmt.Sprintf("%s: %s %s", r.Target, r.Kind, strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")))
	}
	return lines
}

func TestFluxJudgesEachObjectOnceAsItIsDeployed(t *testing.T) {
	want := []string{
		"Kustomization flux-system/flux-system of clusters/prod: Kustomization flux-system/apps",
		"Kustomization flux-system/flux-system of clusters/prod: GitRepository flux-system/flux-system",
		"Kustomization flux-system/flux-system of clusters/prod: Kustomization flux-system/flux-system",
		"Kustomization flux-system/flux-system of clusters/prod: ConfigMap flux-system/settings",
		"Kustomization flux-system/apps of clusters/prod: Kustomization flux-system/api",
		"Kustomization flux-system/apps of clusters/prod: Kustomization flux-system/web",
		"Kustomization flux-system/api of clusters/prod: Deployment shop/api",
		"Kustomization flux-system/web of clusters/prod: HelmRelease shop/web",
		"Kustomization flux-system/web of clusters/prod: ConfigMap shop/values",
		"HelmRelease shop/web of clusters/prod: Deployment shop/web",
	}
	for _, args := range []string{"--exclude policies .", "clusters", "clusters/prod", "apps clusters/prod/flux-system charts"} {
		if diff := cmp.Diff(want, targets(t, fleet(), args)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", args, diff)
		}
	}
}

func TestFluxKustomizations(t *testing.T) {
	const api, ks, settings, apps = "apps/api/app/deployment.yaml", "apps/api/ks.yaml", "clusters/prod/settings.yaml", "clusters/prod/apps.yaml"
	secret := func(rest string) edit {
		return edit{settings, "", object("v1", "Secret", "name: keys, namespace: flux-system", rest)}
	}
	fromSecret := edit{apps, "name: settings}", "name: settings}, {kind: Secret, name: keys}"}
	encrypted := secret("stringData: {FLAG: 'ENC[AES256_GCM,data:x]'}, sops: {version: 3.9.0}")
	flag := edit{api, "image: app", "image: app, args: ['${FLAG}']"}
	runSlips(t, fleet(), map[string]slip{
		"none": {says: []string{"apps/old/app: skipped: is for apps/old/ks.yaml, which nothing deploys"}},
		"a variable's value": {edits: []edit{{settings, "'2'", "'9'"}}, status: 1, want: []string{"shop/api: Deny replicas/few@" + api + ":5"},
			says: []string{"[in Kustomization flux-system/api of clusters/prod]"}},
		"a default":               {edits: []edit{{api, "${REPLICAS}", "${COUNT:=5}"}}, status: 1, want: []string{"shop/api: Deny replicas/few@" + api + ":5"}},
		"a misspelt one":          {edits: []edit{{api, "${REPLICAS}", "${REPLICA}"}}, status: 1, want: []string{"shop/api: Deny @" + api + ":5, undecided"}, says: []string{"did you mean REPLICAS?"}},
		"a script's own, escaped": {edits: []edit{{api, "image: app", "image: app, args: ['echo $${HOME} $PWD']"}}},
		"a script's own, not escaped": {edits: []edit{{api, "image: app", "image: app, args: ['echo ${HOME}']"}}, status: 1,
			want: []string{"shop/api: Deny @" + api + ":11"}, says: []string{"the variable HOME is not set"}},
		"substitution turned off":                  {edits: []edit{{api, "{name: api}", "{name: api, annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}}"}}, status: 2, want: []string{"shop/api: undecided"}},
		"an encrypted variable that no rule reads": {edits: []edit{encrypted, fromSecret, {api, "{name: api}", "{name: api, annotations: {a: '${FLAG}'}}"}}},
		"an encrypted variable that a rule reads":  {edits: []edit{encrypted, fromSecret, flag}, status: 2, want: []string{"shop/api: undecided"}},
		"a stand-in for it":                        {edits: []edit{encrypted, fromSecret, flag, {"policies/keys.yaml", "", object("v1", "Secret", "name: keys, namespace: flux-system", "stringData: {FLAG: --verbose}")}}},
		"a stand-in for every namespace":           {edits: []edit{encrypted, fromSecret, flag, {"policies/keys.yaml", "", object("v1", "Secret", "name: keys", "stringData: {FLAG: --verbose}")}}},
		"one that lacks the key": {edits: []edit{encrypted, fromSecret, {api, "${REPLICAS}", "${FLAG}"}, {"policies/keys.yaml", "", object("v1", "Secret", "name: keys", "stringData: {OTHER: a}")}},
			status: 2, want: []string{"shop/api: undecided"}, says: []string{"only the cluster has (FLAG)"}},
		"a key that only the stand-in has": {edits: []edit{encrypted, fromSecret, {api, "image: app", "image: '${OTHER}'"}, {"policies/keys.yaml", "", object("v1", "Secret", "name: keys", "stringData: {OTHER: a}")}},
			status: 1, want: []string{"shop/api: Deny @" + api + ":11"}},
		"no decryption": {edits: []edit{{"apps/api/app/keys.yaml", "", encrypted.new}}, status: 1, want: []string{"flux-system/api: Deny @" + ks + ":5"}},
		"what is made of a Secret's value": {edits: []edit{secret("stringData: {DOMAIN: hunter2.example.com}"), fromSecret, {api, "{name: api}", "{name: '${DOMAIN:0:7}-${DOMAIN//./-}'}"}, {api, "${REPLICAS}", "9"}},
			status: 1, want: []string{"shop/(hidden)-(hidden): Deny replicas/few@" + api + ":5"}},
		"a Policy that is named by one": {edits: []edit{secret("stringData: {TEAM: hunter2}"), fromSecret, {api, "", policyFor("'${TEAM}'", "deployments", rule("object.metadata.name != 'api'"))}},
			args: "--explain .", status: 1, want: []string{"shop/api: Deny (hidden)/rule@" + api + ":1"}},
		"a source in the wrong namespace": {edits: []edit{{ks, "flux-system, namespace: flux-system", "flux-system, namespace: media"}}, args: "clusters", status: 2, want: []string{"flux-system/api: undecided"}},
		"one of the wrong kind":           {edits: []edit{{ks, "GitRepository", "OCIRepository"}}, args: "clusters", status: 2, want: []string{"flux-system/api: undecided"}},
		"a dependency":                    {edits: []edit{{ks, "", "  dependsOn: [{name: web}]\n"}}},
		"a misspelt dependency":           {edits: []edit{{ks, "", "  dependsOn: [{name: webb}]\n"}}, status: 2, want: []string{"flux-system/api: undecided"}, says: []string{`did you mean "web"?`}},
		"a duplicate":                     {edits: []edit{{"apps/api/app/again.yaml", "", deployment("api", 1)}}, status: 1, want: []string{"flux-system/api: Deny @" + ks + ":5"}, says: []string{"Deployment api: two resources"}},
		"a Secret's value stays hidden": {edits: []edit{secret("data: {PULL: " + base64.StdEncoding.EncodeToString([]byte("hunter2")) + "}"), fromSecret, {api, "image: app", "image: app, imagePullPolicy: '${PULL}'"}},
			status: 1, want: []string{"shop/api: Deny spec.template.spec.containers[0].imagePullPolicy@" + api + ":11"}},
		"variables that are not in the input": {edits: []edit{{apps, "name: settings", "name: setings"}}, status: 2,
			want: []string{"flux-system/api: undecided", "flux-system/web: undecided", "shop/api: undecided"}, says: []string{"ConfigMap flux-system/setings is not in the input, and may set REPLICAS"}},
		"a missing path":              {edits: []edit{{ks, "api/app", "api/apps"}}, status: 1, want: []string{"flux-system/api: Deny @" + ks + ":9"}, says: []string{`did you mean "app" for "apps"?`}},
		"a path above the repository": {edits: []edit{{ks, "./apps/api/app", "../../etc"}}, args: "clusters", status: 1, want: []string{"flux-system/api: Deny @" + ks + ":9"}},
		"a file outside the repository": {edits: []edit{{"apps/web/app/kustomization.yaml", "[values.yaml]", "[../../../../values.yaml]"}}, status: 1, args: "clusters",
			want: []string{"flux-system/web: Deny @apps/web/app/kustomization.yaml:2"}, says: []string{"outside the repository"}},
		"a missing component":     {edits: []edit{{ks, "components/labels", "components/label"}}, status: 1, want: []string{"flux-system/api: Deny @" + ks + ":11"}},
		"one that may be missing": {edits: []edit{{ks, "components/labels]", "components/label]\n  ignoreMissingComponents: true"}}},
		"no namespace":            {edits: []edit{{ks, "targetNamespace: shop", ""}}, status: 1, want: []string{"default/api: Deny metadata.namespace@" + api + ":3"}},
		"a stray file of values":  {edits: []edit{{"apps/api/app/values.yaml", "", "replicas: 1\n"}}, status: 1, want: []string{"flux-system/api: Deny @apps/api/app/values.yaml:1"}},
		"one that is ignored":     {edits: []edit{{"apps/api/app/values.yaml", "", "replicas: 1\n"}, {"apps/api/.sourceignore", "", "values.yaml\n"}}},
		"a patch": {edits: []edit{{ks, "", "  patches:\n  - target: {kind: Deployment}\n    patch: |\n      - op: add\n        path: /spec/template/spec/containers/0/securityContext\n        value:\n          privileged: true\n"}},
			status: 1, want: []string{"shop/api: Deny unprivileged/rule@" + ks + ":18"}},
		"a misspelt source": {edits: []edit{{ks, "name: flux-system, namespace", "name: flux-systems, namespace"}}, args: "clusters", status: 2, want: []string{"flux-system/api: undecided"}},
		"another repository": {edits: []edit{{settings, "", gitRepository("other", "https://user:hunter2@example.com/other.git")}, {ks, "name: flux-system, namespace", "name: other, namespace"},
			{".git/config", "", "[remote \"origin\"]\n\turl = https://example.com/fleet.git\n"}}, args: "clusters", status: 2, want: []string{"flux-system/api: undecided"}, says: []string{"--source example.com/other=FOLDER"}},
		"another repository, in a copy of this one": {edits: []edit{{settings, "", gitRepository("other", "https://example.com/other.git")}, {ks, "name: flux-system, namespace", "name: other, namespace"}},
			args: "clusters", status: 2, want: []string{"flux-system/api: undecided"}},
		"this one by another name": {edits: []edit{{settings, "", gitRepository("other", "https://example.com/fleet.git")}, {ks, "name: flux-system, namespace", "name: other, namespace"}}, args: "clusters"},
		"its checkout": {edits: []edit{{settings, "", gitRepository("other", "https://example.com/other.git")}, {ks, "name: flux-system, namespace", "name: other, namespace"}, {ks, "components: [../../../components/labels]", ""},
			{"other/apps/api/app/a.yaml", "", deployment("far", 7)}}, args: "--source git@example.com:other=other clusters", status: 1, want: []string{"shop/far: Deny replicas/few@other/apps/api/app/a.yaml:5"}},
		"an excluded Kustomization":            {edits: []edit{{ks, "api/app", "gone"}}, args: "--exclude " + ks + " clusters", says: []string{"what Kustomization flux-system/api deploys is not judged"}},
		"one that deploys its parent's folder": {edits: []edit{{"apps/api/app/ks.yaml", "", fluxKustomization("again", "./apps", "patches: [{target: {kind: Kustomization}, patch: '- {op: add, path: /spec/postBuild, value: {substituteFrom: [{kind: ConfigMap, name: settings}]}}'}]")}}},
		"two that fight over an object":        {edits: []edit{{"apps/api/app/web.yaml", "", deployment("web", 1)}}, status: 1, want: []string{"shop/web: Deny metadata.name@charts/web/templates/deployment.yaml:4"}},
		"a base that is named": {edits: []edit{{"base/kustomization.yaml", "", "resources: [d.yaml]"}, {"base/d.yaml", "", deployment("base", 9)},
			{"apps/web/app/kustomization.yaml", "[release.yaml]", "[release.yaml, ../../../base]\nreplicas: [{name: base, count: 1}]"}},
			args: "clusters base", status: 1, want: []string{"default/base: Deny replicas/few@base/d.yaml:5"}},
		"a budget holds the whole cluster": {edits: []edit{{"policies/budget.yaml", "", strings.ReplaceAll(cpuBudget(3), "default", "shop")},
			{settings, "", object("v1", "Namespace", "name: shop", "")}, {api, "image: app", "image: app, resources: {limits: {cpu: 1}}"},
			{"charts/web/templates/deployment.yaml", "", "        resources: {limits: {cpu: 1}}\n"}}, status: 1, want: []string{"shop/web: Deny spec@charts/web/templates/deployment.yaml:5"}},
	})
}

func TestFluxHelmReleases(t *testing.T) {
	const release, values = "apps/web/app/release.yaml", "apps/web/app/values.yaml"
	add := func(text string) edit { return edit{release, "", text} }
	runSlips(t, fleet(), map[string]slip{
		"an inline value":       {edits: []edit{add("    securityContext:\n      privileged: true\n")}, status: 1, want: []string{"shop/web: Deny unprivileged/rule@" + release + ":15"}},
		"a value from a file":   {edits: []edit{{values, "2", "5"}}, status: 1, want: []string{"shop/web: Deny replicas/few@" + values + ":2"}},
		"inline values win":     {edits: []edit{{values, "2", "5"}, add("    replicas: 1\n")}},
		"the chart's own value": {edits: []edit{{"charts/web/values.yaml", "{}", "{privileged: true}"}}, status: 1, want: []string{"shop/web: Deny unprivileged/rule@charts/web/values.yaml:2"}},
		"a value in a ConfigMap's text": {edits: []edit{{release, "name: values}", "name: more}"}, add("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: more}\ndata:\n  values.yaml: |\n    a: b\n    replicas: 6\n")},
			status: 1, want: []string{"shop/web: Deny replicas/few@" + release + ":21"}},
		"a targetPath wins": {edits: []edit{{release, "name: values}", "name: more, valuesKey: count, targetPath: replicas}"}, add("    replicas: 1\n" + configMap("name: more", "count: '8'"))},
			status: 1, want: []string{"shop/web: Deny replicas/few@" + release + ":11"}},
		"a Secret's values stay hidden": {edits: []edit{{release, "ConfigMap, name: values", "Secret, name: more"}, add(object("v1", "Secret", "name: more", `stringData: {values.yaml: "securityContext: {procMount: hunter2}"}`))},
			status: 1, want: []string{"shop/web: Deny spec.template.spec.containers[0].securityContext.procMount@" + release + ":15"}},
		"so do its numbers": {edits: []edit{{release, "ConfigMap, name: values", "Secret, name: more"}, add(object("v1", "Secret", "name: more", `stringData: {values.yaml: "securityContext: {runAsUser: -4711}"}`))},
			status: 1, want: []string{"shop/web: Deny spec.template.spec.containers[0].securityContext.runAsUser@" + release + ":15"}, says: []string{"(hidden)"}},
		"values that are not in the input": {edits: []edit{{release, "name: values}", "name: more}"}}, status: 2, want: []string{"shop/web: undecided"}},
		"optional ones":                    {edits: []edit{{release, "name: values}", "name: more, optional: true}"}}},
		"a missing key":                    {edits: []edit{{release, "name: values}", "name: values, valuesKey: other}"}}, status: 1, want: []string{"shop/web: Deny @" + release + ":11"}},
		"a required value": {edits: []edit{{release, "image: app:${TAG}", "a: b"}}, status: 1, says: []string{"image is required"},
			want: []string{"shop/web: Deny @charts/web/templates/deployment.yaml:13"}},
		"valuesFiles": {edits: []edit{{release, "      chart:", "      valuesFiles: [./charts/web/values.yaml, ./prod.yaml]\n      chart:"}, {"prod.yaml", "", "securityContext:\n  privileged: true\n"}},
			status: 1, want: []string{"shop/web: Deny unprivileged/rule@prod.yaml:2"}},
		"a post-renderer": {edits: []edit{add("  postRenderers:\n  - kustomize:\n      patches:\n      - target: {kind: Deployment}\n        patch: |\n          - {op: replace, path: /spec/replicas, value: 7}\n")},
			status: 1, want: []string{"shop/web: Deny replicas/few@" + release + ":19"}},
		"it does not patch crds/": {edits: []edit{{"charts/web/crds/a.yaml", "", gadgetCRD(9)},
			add("  postRenderers: [{kustomize: {patches: [{target: {kind: Deployment|Custom.*}, patch: '- {op: replace, path: /spec/replicas, value: 1}'}]}}]\n")}},
		"a second document is not read": {edits: []edit{{values, "", "---\nreplicas: 9\n---\n[\n"}}},
		"what it leaves alone": {edits: []edit{{values, "2", "5"}, add("  postRenderers: [{kustomize: {images: [{name: app, newTag: v2}]}}]\n")},
			status: 1, want: []string{"shop/web: Deny replicas/few@" + values + ":2"}},
		"a value that SOPS encrypted":    {edits: []edit{add("    replicas: ENC[AES256_GCM,data:x,type:int]\nsops: {version: 3.9.0}\n")}, status: 2, want: []string{"shop/web: undecided"}},
		"a misspelt group":               {edits: []edit{{release, "fluxcd.io", "flux.io"}}, args: "clusters", status: 1, want: []string{"shop/web: Deny kind@" + release + ":2"}},
		"a template that does not parse": {edits: []edit{{"charts/web/templates/deployment.yaml", "", "{{ end }}"}}, status: 1, want: []string{"shop/web: Deny @charts/web/templates/deployment.yaml:15"}},
		"a value that a helper passes on": {edits: []edit{add("    pods:\n      replicas: 9\n"), {"charts/web/templates/deployment.yaml", ".Values.replicas", `get (index (deepCopy .Values) "pods") "replicas"`}},
			status: 1, want: []string{"shop/web: Deny replicas/few@" + release + ":15"}},
		"a missing chart folder": {edits: []edit{{release, "charts/web", "charts/webb"}}, args: "clusters", status: 1, want: []string{"shop/web: Deny @" + release + ":8"}},
		"a chart that is not pulled": {edits: []edit{{release, "./charts/web", "web"}, {release, "GitRepository, name: flux-system, namespace: flux-system", "HelmRepository, name: charts"},
			add(object("source.toolkit.fluxcd.io/v1", "HelmRepository", "name: charts", "spec: {url: 'http://127.0.0.1:1'}"))}, args: "clusters", status: 2, want: []string{"shop/web: undecided"}, says: []string{"--pull"}},
		"a CRD that the chart asks for": {edits: []edit{{"clusters/prod/crd.yaml", "", gadgetCRD(0)}}, status: 1, want: []string{"shop/monitor: Deny size@charts/web/templates/monitor.yaml:1"}},
	})
}

func TestFluxKeepsClustersApart(t *testing.T) {
	repository := files{"policies/all.yaml": inTier(replicasPolicy), "apps/web.yaml": deployment("web", "${REPLICAS}")}
	for cluster, tier := range map[string]string{"staging": "test", "prod": "live"} {
		repository["clusters/"+cluster+"/infra.yaml"] = fluxKustomization("infra", "./infra/"+cluster)
		repository["clusters/"+cluster+"/apps.yaml"] = fluxKustomization("apps", "./apps", "targetNamespace: default", "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}")
		repository["infra/"+cluster+"/settings.yaml"] = configMap("name: settings, namespace: flux-system", "REPLICAS: '3'")
		repository["infra/"+cluster+"/namespace.yaml"] = namespaceWith("tier: " + tier)
	}
	scale := func(cluster string) edit { return edit{"infra/" + cluster + "/settings.yaml", "'3'", "'9'"} }
	together := []edit{{"both/ks.yaml", "", fluxKustomization("a", "./a", "targetNamespace: default") + fluxKustomization("b", "./b", "targetNamespace: default")},
		{"a/all.yaml", "", namespaceWith("tier: live") + workload("a", 9)}, {"b/all.yaml", "", namespaceWith("tier: test") + workload("b", 9)}}
	runSlips(t, repository, map[string]slip{
		"staging may":        {edits: []edit{scale("staging")}},
		"production may not": {edits: []edit{scale("prod")}, status: 1, want: []string{"default/web: Deny replicas/few@apps/web.yaml:5"}, says: []string{"[in Kustomization flux-system/apps of clusters/prod]"}},
		"a cluster's policy holds for it alone": {edits: []edit{{"infra/staging/policy.yaml", "", atMost(1)}}, status: 1,
			want: []string{"default/web: Deny most/rule@apps/web.yaml:1"}, says: []string{"[in Kustomization flux-system/apps of clusters/staging]"}},
		"nothing is borrowed from the other": {edits: []edit{{"infra/prod/settings.yaml", "name: settings", "name: other"}}, status: 2, want: []string{"flux-system/apps: undecided", "default/web: undecided"}},
		"two versions in one folder":         {edits: together, args: "both", status: 1, want: []string{"default/a: Deny replicas/few@a/all.yaml:8"}, says: []string{"one cluster can hold only one of them"}},
	})
}

func TestFluxArtifacts(t *testing.T) {
	const generator = "cluster/artifacts.yaml"
	repository := webChart("charts/web")
	maps.Copy(repository, files{
		"policies/all.yaml":            replicasPolicy,
		"apps/base/kustomization.yaml": "resources: [web.yaml]",
		"apps/base/web.yaml":           deployment("api", 1),
		"apps/live/kustomization.yaml": "{namespace: shop, resources: [../shared]}",
		"live-values.yaml":             "image: app\nreplicas: 2\n",
		"cluster/apps.yaml": strings.Replace(fluxKustomization("apps", "./overlay"), "GitRepository, name: flux-system", "ExternalArtifact, name: apps", 1) +
			object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "name: web, namespace: flux-system", "spec: {interval: 1h, targetNamespace: shop, chartRef: {kind: ExternalArtifact, name: chart}}"),
		generator: `apiVersion: source.extensions.fluxcd.io/v1beta1
kind: ArtifactGenerator
metadata: {name: all, namespace: flux-system}
spec:
  sources: [{alias: repo, kind: GitRepository, name: flux-system}]
  artifacts:
  - name: apps
    copy:
    - {from: "@repo/apps/base/**", to: "@artifact/shared/"}
    - {from: "@repo/apps/live/**", to: "@artifact/overlay/"}
  - name: chart
    copy:
    - {from: "@repo/charts/web/**", to: "@artifact/"}
    - {from: "@repo/live-values.yaml", to: "@artifact/values.yaml", strategy: Merge}
`,
	})
	t.Setenv("TMPDIR", t.TempDir())
	runSlips(t, repository, map[string]slip{
		"none":              {},
		"in a copied file":  {edits: []edit{{"apps/base/web.yaml", "replicas: 1", "replicas: 5"}}, status: 1, want: []string{"shop/api: Deny replicas/few@apps/base/web.yaml:5"}},
		"in merged values":  {edits: []edit{{"live-values.yaml", "2", "5"}}, status: 1, want: []string{"shop/shop-web: Deny replicas/few@charts/web/values.yaml:2"}},
		"nothing to copy":   {edits: []edit{{generator, "apps/base", "apps/bases"}}, args: "cluster", status: 1, want: []string{"flux-system/apps: Deny @" + generator + ":9"}},
		"a file left out":   {edits: []edit{{generator, `shared/"`, `shared/", exclude: [web.yaml]`}}, args: "cluster", status: 1, want: []string{"flux-system/apps: Deny @apps/base/kustomization.yaml:1"}},
		"no such generator": {edits: []edit{{generator, "name: apps", "name: other"}}, args: "cluster", status: 2, want: []string{"flux-system/apps: undecided"}},
	})
	if left, _ := filepath.Glob(filepath.Join(os.TempDir(), "usher-artifact-*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestAChangeToAFluxRepository(t *testing.T) {
	const args, release, values, settings = "-p policies clusters apps", "apps/web/app/release.yaml", "apps/web/app/values.yaml", "clusters/prod/settings.yaml"
	const of = " of clusters/prod "
	scaled := files{settings: fleet().edited(t, []edit{{settings, "'2'", "'9'"}})[settings]}
	unpulled := fleet().edited(t, []edit{{release, "./charts/web", "web"}, {release, "GitRepository, name: flux-system, namespace: flux-system", "HelmRepository, name: charts"},
		{release, "", object("source.toolkit.fluxcd.io/v1", "HelmRepository", "name: charts", "spec: {url: 'http://127.0.0.1:1'}")}})
	reselected := files{"apps/api/app/deployment.yaml": strings.ReplaceAll(deployment("api", 1), "app: a", "app: b")}
	runChangeCases(t, map[string]changeCase{
		"a selector": {base: fleet(), edits: reselected, args: args, status: 1, want: []string{"Kustomization flux-system/api" + of + "api changed: denied"}},
		"one that Flux may force": {base: fleet().edited(t, []edit{{"apps/api/ks.yaml", "", "  force: true\n"}, {"policies/all.yaml", `operations: ["*"]`, "operations: [CREATE, UPDATE]"}}), edits: reselected, args: args,
			want: []string{"Kustomization flux-system/api" + of + "api changed: ok"}},
		"a variable": {base: fleet(), edits: scaled, args: args, status: 1,
			want: []string{"Kustomization flux-system/flux-system" + of + "settings changed: ok", "Kustomization flux-system/api" + of + "api changed: denied"}},
		"a chart outside the paths": {base: fleet(), edits: files{"charts/web/values.yaml": "securityContext: {privileged: true}"}, args: args, status: 1,
			want: []string{"HelmRelease shop/web" + of + "web changed: denied"}},
		"beside a release that cannot be rendered": {base: unpulled, edits: files{"apps/api/app/more.yaml": configMap("name: more", "")}, args: args, old: 1,
			want: []string{"Kustomization flux-system/api" + of + "more added: ok"}},
		"a file that is not listed": {base: fleet(), edits: files{"apps/web/app/more.yaml": configMap("name: more", "")}, args: args, says: "apps/web/app/more.yaml is new, and is not deployed"},
		"to its values": {base: unpulled, edits: files{values: "replicas: 9"}, args: args, status: 2,
			want: []string{"Kustomization flux-system/web" + of + "web changed: undecided", "Kustomization flux-system/web" + of + "values changed: ok"}},
	})
}
