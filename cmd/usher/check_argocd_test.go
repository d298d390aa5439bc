package main

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const fleetURL = "https://example.com/fleet.git"

// application has its source's lines from line 9.
func application(name, path string, source ...string) string {
	return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s, namespace: argocd}
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc", namespace: shop}
  source:
    repoURL: %s
    path: %s
    %s
`, name, fleetURL, path, strings.Join(source, "\n    "))
}

// appOfApps has one Application that deploys the others.
func appOfApps() files {
	all := webChart("charts/web")
	maps.Copy(all, files{
		"policies/all.yaml":          replicasPolicy + unprivilegedPolicy,
		"root.yaml":                  application("root", "apps"),
		"apps/plain.yaml":            application("plain", "plain"),
		"apps/overlay.yaml":          application("overlay", "overlay", "kustomize:", "  namePrefix: live-"),
		"apps/web.yaml":              application("web", "charts/web", "helm:", "  valueFiles: [../../values/live.yaml]"),
		"plain/api.yaml":             deployment("api", 1),
		"overlay/kustomization.yaml": "resources: [worker.yaml]",
		"overlay/worker.yaml":        deployment("worker", 1),
		"values/live.yaml":           "image: app\nreplicas: 2\n",
	})
	return all
}

func TestArgoCDJudgesEachObjectOnceAsItIsDeployed(t *testing.T) {
	want := []string{
		": Application argocd/root",
		"Application argocd/root: Application argocd/overlay",
		"Application argocd/root: Application argocd/plain",
		"Application argocd/root: Application argocd/web",
		"Application argocd/overlay: Deployment shop/live-worker",
		"Application argocd/plain: Deployment shop/api",
		"Application argocd/web: Deployment shop/web",
	}
	for _, args := range []string{"--exclude policies .", "root.yaml"} {
		if diff := cmp.Diff(want, targets(t, appOfApps(), args)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", args, diff)
		}
	}
}

func TestArgoCDApplications(t *testing.T) {
	const plain, overlay, web = "apps/plain.yaml", "apps/overlay.yaml", "apps/web.yaml"
	nested := edit{"plain/more/big.yaml", "", deployment("big", 9)}
	multiSource := func(sources string) edit {
		return edit{"apps/multi.yaml", "", strings.Split(application("multi", ""), "  source:")[0] + "  sources:\n" + strings.ReplaceAll(sources, "URL,", fmt.Sprintf("%q,", fleetURL))}
	}
	runSlips(t, appOfApps(), map[string]slip{
		"none":                 {},
		"in a directory":       {edits: []edit{{"plain/api.yaml", "replicas: 1", "replicas: 5"}}, status: 1, want: []string{"shop/api: Deny replicas/few@plain/api.yaml:5"}},
		"below it":             {edits: []edit{nested}, args: "root.yaml"},
		"below it, recursing":  {edits: []edit{nested, {plain, "", "    directory: {recurse: true}\n"}}, args: "root.yaml", status: 1, want: []string{"shop/big: Deny replicas/few@plain/more/big.yaml:5"}},
		"below it, excluded":   {edits: []edit{nested, {plain, "", "    directory: {recurse: true, exclude: '{more/*,other}'}\n"}}, args: "root.yaml"},
		"Jsonnet":              {edits: []edit{{"plain/a.jsonnet", "", "{}"}}, status: 2, want: []string{"argocd/plain: undecided"}, says: []string{"plain/a.jsonnet:1:1: Jsonnet"}},
		"a plugin":             {edits: []edit{{plain, "", "    plugin: {name: cdk8s}\n"}}, args: "root.yaml", status: 2, want: []string{"argocd/plain: undecided"}},
		"a missing path":       {edits: []edit{{plain, "path: plain", "path: plan"}}, args: "root.yaml", status: 1, want: []string{"argocd/plain: Deny @" + plain + ":9"}},
		"one at a tag":         {edits: []edit{{plain, "path: plain", "path: plan\n    targetRevision: v1.2.0"}}, args: "root.yaml", status: 2, want: []string{"argocd/plain: undecided"}},
		"another repository":   {edits: []edit{{plain, "fleet.git\n    path: plain", "other.git\n    path: deploy"}}, args: "root.yaml", status: 2, want: []string{"argocd/plain: undecided"}},
		"no namespace":         {edits: []edit{{plain, ", namespace: shop", ""}}, status: 1, want: []string{"default/api: Deny metadata.namespace@plain/api.yaml:3"}},
		"Kustomize's replicas": {edits: []edit{{overlay, "", "      replicas:\n      - name: worker\n        count: 6\n"}}, status: 1, want: []string{"shop/live-worker: Deny replicas/few@" + overlay + ":14"}},
		"a file of values":     {edits: []edit{{"values/live.yaml", "2", "5"}}, status: 1, want: []string{"shop/web: Deny replicas/few@values/live.yaml:2"}},
		"a missing one":        {edits: []edit{{web, "live.yaml", "prod.yaml"}}, status: 1, want: []string{"argocd/web: Deny @" + web + ":11"}},
		"values as text":       {edits: []edit{{web, "", "      values: |\n        a: b\n        replicas: 5\n"}}, status: 1, want: []string{"shop/web: Deny replicas/few@" + web + ":14"}},
		"values as an object":  {edits: []edit{{web, "", "      valuesObject:\n        securityContext:\n          privileged: true\n"}}, status: 1, want: []string{"shop/web: Deny unprivileged/rule@" + web + ":14"}},
		"a file with two documents": {edits: []edit{{"values/live.yaml", "", "---\n# None.\n---\nreplicas: 5\n"}},
			status: 1, want: []string{"shop/web: Deny replicas/few@values/live.yaml:6"}},
		"text with two": {edits: []edit{{web, "", "      values: |\n        a: b\n        ---\n        replicas: 5\n"}},
			status: 1, want: []string{"shop/web: Deny replicas/few@" + web + ":15"}},
		"a file with too many": {edits: []edit{{"values/live.yaml", "", strings.Repeat("---\na: b\n", 100)}},
			status: 2, want: []string{"argocd/web: undecided"}, says: []string{"more than 100 documents"}},
		"a parameter wins": {edits: []edit{{web, "", "      valuesObject: {replicas: 1}\n      parameters:\n      - {name: replicas, value: '5'}\n"}},
			status: 1, want: []string{"shop/web: Deny replicas/few@" + web + ":14"}},
		"the folder's own options": {edits: []edit{{"charts/web/.argocd-source-web.yaml", "", "helm: {parameters: [{name: replicas, value: '5'}]}\n"}},
			status: 1, want: []string{"shop/web: Deny replicas/few@" + web + ":10"}},
		"values from another source": {edits: []edit{{"values/big.yaml", "", "image: app\nreplicas: 5\n"}, multiSource("  - {repoURL: URL, path: charts/web, helm: {valueFiles: [$v/values/big.yaml]}}\n  - {repoURL: URL, ref: v}\n")},
			status: 1, want: []string{"shop/multi: Deny replicas/few@values/big.yaml:2"}},
		"a ref that no source has": {edits: []edit{multiSource("  - {repoURL: URL, path: charts/web, helm: {valueFiles: [$w/values/live.yaml]}}\n  - {repoURL: URL, ref: v}\n")},
			status: 1, want: []string{"argocd/multi: Deny @apps/multi.yaml:8"}, says: []string{"no source has the ref"}},
		"a later source wins": {edits: []edit{{"one/a.yaml", "", deployment("a", 9)}, {"two/a.yaml", "", deployment("a", 1)}, multiSource("  - {repoURL: URL, path: one}\n  - {repoURL: URL, path: two}\n")}},
		"a chart that is not pulled": {edits: []edit{multiSource("  - {repoURL: 'http://127.0.0.1:1', chart: web, targetRevision: 1.0.0}\n")},
			status: 2, want: []string{"argocd/multi: undecided"}, says: []string{"--pull"}},
		"a managed namespace": {edits: []edit{{"plain/pod.yaml", "", object("v1", "Pod", "name: p", "spec: {hostPID: true, containers: [{name: a, image: a}]}")},
			{plain, "", "  syncPolicy: {syncOptions: [CreateNamespace=true], managedNamespaceMetadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}\n"}},
			status: 1, want: []string{"shop/p: Deny spec@plain/pod.yaml:2"}},
	})
}

// applicationSet has its generators on line 6, and its template from line 7.
func applicationSet(goTemplate bool, generators, name, cluster, path string) string {
	return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: set, namespace: argocd}
spec:
  goTemplate: %v
  generators: [%s]
  template:
    metadata: {name: %q}
    spec:
      project: default
      destination: {name: %q, namespace: default}
      source: {repoURL: %q, path: %q}
`, goTemplate, strings.ReplaceAll(generators, "URL,", fmt.Sprintf("%q,", fleetURL)), name, cluster, fleetURL, path)
}

func TestApplicationSetGenerators(t *testing.T) {
	repository := files{
		"apps/a/a.yaml": deployment("a", 1), "apps/B_x/b.yaml": deployment("b", 1), "apps/.hidden/c.yaml": deployment("c", 1),
		"envs/eu/live/config.json": `{"cluster": {"name": "eu"}, "app": "a"}`, "envs/us/config.json": `[{"cluster": {"name": "us"}, "app": "B_x"}]`,
	}
	const folders, clusters = "{git: {repoURL: URL, revision: HEAD, directories: [{path: apps/*}]}}", "{list: {elements: [{cluster: eu}, {cluster: us}]}}"
	const configs = "{git: {repoURL: URL, revision: HEAD, files: [{path: 'envs/*/config.json'}]}}"
	for name, tt := range map[string]struct{ set, want string }{
		"list":                 {applicationSet(false, clusters, "{{cluster}}-a", "{{ cluster }}", "apps/a"), "eu-a:a us-a:a"},
		"list with a selector": {applicationSet(true, "{list: {elements: [{c: eu}, {c: us}]}, selector: {matchLabels: {c: us}}}", "{{.c | upper | lower}}", "{{.c}}", "apps/a"), "us:a"},
		"directories":          {applicationSet(false, folders, "{{path[0]}}-{{path.basenameNormalized}}", "one", "{{path}}"), "apps-b-x:b apps-a:a"},
		"directories, in Go":   {applicationSet(true, strings.Replace(folders, "apps/*}", "apps/*}, {path: apps/a, exclude: true}", 1), "{{normalize .path.basename}}", "one", "{{.path.path}}"), "b-x:b"},
		"files":                {applicationSet(false, configs, "{{cluster.name}}-{{path.basename}}", "{{cluster.name}}", "apps/{{app}}"), "eu-live:a us-us:b"},
		"files, in Go":         {applicationSet(true, configs, "{{index .path.segments 1}}", "{{.cluster.name}}", "apps/{{.app}}"), "eu:a us:b"},
		"matrix":               {applicationSet(true, "{matrix: {generators: ["+clusters+", "+folders+"]}}", "{{.cluster}}-{{.path.basenameNormalized}}", "{{.cluster}}", "{{.path.path}}"), "eu-b-x:b eu-a:a us-b-x:b us-a:a"},
		"matrix that feeds its second": {applicationSet(true, "{matrix: {generators: ["+configs+", {git: {repoURL: URL, revision: HEAD, directories: [{path: 'apps/{{.app}}'}], pathParamPrefix: p, values: {id: '{{.cluster.name}}-{{.p.path.basenameNormalized}}'}}}]}}",
			"{{.values.id}}", "{{.cluster.name}}", "{{.p.path.path}}"), "eu-a:a us-b-x:b"},
		"merge":                  {applicationSet(false, "{merge: {mergeKeys: [c], generators: [{list: {elements: [{c: eu, p: a}, {c: us, p: a}]}}, {list: {elements: [{c: us, p: B_x}]}}]}}", "{{c}}", "{{c}}", "apps/{{p}}"), "eu:a us:b"},
		"a generator's template": {applicationSet(false, "{list: {elements: [{}], template: {metadata: {}, spec: {project: '', destination: {}, source: {repoURL: '', path: apps/B_x}}}}}", "one", "one", "apps/a"), "one:b"},
		"templatePatch":          {applicationSet(true, clusters, "{{.cluster}}", "{{.cluster}}", "apps/a") + "  templatePatch: '{{if eq .cluster \"us\"}}spec: {source: {path: apps/B_x}}{{end}}'\n", "eu:a us:b"},
	} {
		t.Run(name, func(t *testing.T) {
			o := usher(t, repository.and("set.yaml", tt.set), "check -o json set.yaml")
			o.expect(t, 0)
			var got []string
			for _, r := range o.json(t).Results {
				if r.Kind == "Deployment" {
					got = append(got, strings.TrimPrefix(r.Target, "Application argocd/")+":"+r.Name)
				}
			}
			if strings.Join(got, " ") != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestApplicationSetSlips(t *testing.T) {
	const set = "set.yaml"
	repository := files{
		"policies/all.yaml":  inTier(replicasPolicy),
		set:                  applicationSet(true, "{list: {elements: [{env: live}, {env: test}]}}", "{{.env}}", "{{.env}}", "envs/{{.env}}"),
		"envs/live/all.yaml": namespaceWith("tier: live") + workload("web", 1),
		"envs/test/all.yaml": namespaceWith("tier: test") + workload("web", 9),
	}
	runSlips(t, repository, map[string]slip{
		"none":                         {},
		"in one cluster":               {edits: []edit{{"envs/live/all.yaml", "replicas: 1", "replicas: 9"}}, status: 1, want: []string{"default/web: Deny replicas/few@envs/live/all.yaml:8"}},
		"no namespace is borrowed":     {edits: []edit{{"envs/live/all.yaml", namespaceWith("tier: live") + workload("web", 1), workload("other", 9)}}, status: 2, want: []string{"default/other: undecided"}},
		"a missing folder":             {edits: []edit{{set, "{env: test}", "{env: test}, {env: dev}"}}, status: 1, want: []string{"argocd/dev: Deny @set.yaml:12"}},
		"one name twice":               {edits: []edit{{set, `{name: "{{.env}}"}`, "{name: same}"}}, args: set, status: 1, want: []string{"argocd/set: Deny @set.yaml:7"}},
		"a misspelt parameter":         {edits: []edit{{set, "envs/{{.env}}", "envs/{{.enw}}"}, {set, "", "  goTemplateOptions: [missingkey=error]\n"}}, args: set, status: 1, want: []string{"argocd/set: Deny @set.yaml:7"}, says: []string{`no entry for key "enw"`}},
		"a generator of the cluster's": {edits: []edit{{set, "{list: {elements: [{env: live}, {env: test}]}}", "{clusters: {}}"}}, args: set, status: 2, want: []string{"argocd/set: undecided"}},
		"a misspelt plain parameter":   {edits: []edit{{set, "true", "false"}, {set, `"{{.env}}"}`, `"{{env}}"}`}, {set, "{{.env}}", "{{enw}}"}}, args: set, status: 1, want: []string{"argocd/set: Deny @set.yaml:7"}},
		"a runaway template":           {edits: []edit{{set, "envs/{{.env}}", "{{range 99999999999}}{{end}}"}}, args: set, status: 2, want: []string{"argocd/set: undecided"}, says: []string{"too many steps"}},
	})
}

func TestAChangeToWhatArgoCDAloneCanRender(t *testing.T) {
	const sources = "sources: [{repoURL: 'http://127.0.0.1:1', chart: web, targetRevision: 1.0.0, helm: {valueFiles: ['$v/envs/{{name}}/web.yaml']}}, {repoURL: '" + fleetURL + "', ref: v}]"
	set, _, _ := strings.Cut(applicationSet(false, "{clusters: {}}", "{{name}}", "{{name}}", ""), "source:")
	app, _, _ := strings.Cut(application("set", ""), "source:")
	for name, text := range map[string]string{"a generator": set + sources, "a chart": app + strings.Replace(sources, "{{name}}", "prod", 1)} {
		base := files{"argo/set.yaml": text, "argo/a.yaml": application("a", "a"), "a/a.yaml": deployment("a", 1), "envs/prod/web.yaml": "a: b"}
		runChangeCases(t, map[string]changeCase{
			name + ", to its values": {base: base, edits: files{"envs/prod/web.yaml": "privileged: true"}, args: "argo", status: 2, want: []string{"set changed: undecided"}},
			name + ", beside it":     {base: base, edits: files{"a/a.yaml": deployment("a", 2)}, args: "argo", old: 1, want: []string{"Application argocd/a of argo a changed: ok"}},
		})
	}
}
