package main

import (
	"strings"
	"testing"
)

func TestCheckReadsFilesAsPeopleKeepThem(t *testing.T) {
	big, small := deployment("a", 4), deployment("a", 1)
	const denied = "default/a: Deny replicas/few@"
	chart := files{
		"app/chart/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "app/chart/values.yaml": "size: 9",
		"app/chart/templates/a.yaml": strings.Replace(big, "replicas: 4", "replicas: {{ .Values.size }}", 1),
	}
	cases := []checkCase{
		{
			name: "a kustomization", status: 1, want: []string{"prod/a: Deny replicas/few@app/big/patch.yaml:5"}, says: []string{"app/big/patch.yaml:5:3", "replicas: 9"},
			files: files{
				"app/base/kustomization.yaml": "resources: [a.yaml]", "app/base/a.yaml": small,
				"app/big/kustomization.yaml":  "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{path: patch.yaml}]",
				"app/big/patch.yaml":          "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\nspec:\n  replicas: 9\n",
				"app/prod/kustomization.yaml": "namespace: prod\nresources: [../base]\ncomponents: [../big]",
			},
		},
		{name: "a Helm chart", files: chart, status: 1, want: []string{denied + "app/chart/values.yaml:1"}, says: []string{"size: 9"}},
		{name: "a Helm chart by name", files: chart, args: "-n shop app/chart", status: 1, want: []string{"shop/a: Deny replicas/few@app/chart/values.yaml:1"}},
		{name: "values in a folder", files: files{"app/a.yaml": small, "app/values.yaml": "n: 1"}, want: []string{"default/a: ok"}, says: []string{"app/values.yaml: skipped"}},
		{name: "values by name", files: files{"values.yaml": "n: 1"}, args: "values.yaml", status: 2, want: []string{"values.yaml:1: undecided"}},
		{name: "no kind", files: files{"app/a.yaml": strings.Replace(small, "kind: Deployment\n", "", 1)}, status: 2, want: []string{"app/a.yaml:1: undecided"}},
		{name: "too large for a request", files: files{"app/a.yaml": configMap("name: a, annotations: {a: "+strings.Repeat("a", 3<<20)+"}", "")}, status: 1, want: []string{"default/a: Deny @2"}, says: []string{"3 MiB"}},
		{name: "excluded", files: files{"app/a.yaml": small, "app/old/a.yaml": big}, args: "--exclude **/old app", want: []string{"default/a: ok"}},
		{name: "empty documents", files: files{"app/a.yaml": "---\n---\n# nothing\n---\n" + big + "---\n"}, status: 1, want: []string{denied + "9"}},
		{name: "CRLF and a byte-order mark", files: files{"app/a.yaml": "\ufeff" + strings.ReplaceAll(big, "\n", "\r\n")}, status: 1, want: []string{denied + "5"}},
		{
			name: "JSON", status: 1, want: []string{denied + "3"},
			files: files{"app/a.json": `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"},
				"spec": {"selector": {"matchLabels": {"a": "b"}},
				"replicas": 4,
				"template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "app"}]}}}}`},
		},
		{
			name: "a List", status: 1, want: []string{"default/b: ok", denied + "9"},
			files: files{"app/a.yaml": "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}\n- " + strings.ReplaceAll(big, "\n", "\n  ")},
		},
		{
			name: "anchors and merge keys", want: []string{"default/a: ok"},
			files: files{"app/a.yaml": configMap("name: a, labels: &shared {a: b, c: d}", "<<: *shared, c: e")},
		},
		{name: "a duplicate key", files: files{"app/a.yaml": small + "  replicas: 2\n"}, status: 2, want: []string{"app/a.yaml:12: undecided"}, says: []string{"replicas"}},
		{name: "${VAR} in a typed field", files: files{"app/a.yaml": deployment("a", "${N}")}, status: 2, want: []string{"default/a: undecided"}, says: []string{"spec.replicas"}},
		{name: "variables in a script", files: files{"app/a.yaml": configMap("name: a", `run.sh: "echo $HOME ${USER}"`)}, want: []string{"default/a: ok"}},
		{
			name: "-n", files: files{"app/a.yaml": configMap("name: a", "") + configMap("name: b, namespace: own", "") + object("v1", "Namespace", "name: c", "")},
			args: "-n web app", want: []string{"web/a: ok", "own/b: ok", "c: ok"},
		},
		{
			name: "generateName", files: files{"app/a.yaml": strings.Replace(big, "name: a", "generateName: a-", 1)},
			status: 1, want: []string{"default/a-: Deny replicas/few@5"},
		},
		{name: "the same object twice", files: files{"app/a.yaml": big + "---\n" + small}, status: 1, want: []string{denied + "5", "default/a: Deny metadata.name@15"}, says: []string{"differs from the Deployment of this name at app/a.yaml:1:1"}},
		{
			name: "broken input hides nothing", status: 2,
			files: files{"app/a.yaml": "apiVersion: v1\nkind: Pod\nspec: a: b\n---\n" + big, "app/b/kustomization.yaml": "resources: [gone.yaml]", "app/c.yaml": big},
			want:  []string{"app/a.yaml:3: undecided", denied + "9", "app/b/kustomization.yaml:1: undecided", denied + "5"},
		},
		{
			name: "a custom resource without its CRD", status: 1, want: []string{"default/a: Deny widgets/rule@2"}, says: []string{"warning: Widget default/a", "schema"},
			files: files{"app/a.yaml": object("example.com/v1", "Widget", "name: a", "size: 2"), "policies/w.yaml": policyFor("widgets", "widgets", rule("object.size < 2"))},
		},
	}
	for i := range cases {
		c := &cases[i]
		if c.args == "" {
			c.args = "app"
		}
		c.files["policies/replicas.yaml"], c.args = replicasPolicy, "-p policies "+c.args
	}
	runCheckCases(t, cases)
}
