package kustomize

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/test/manifesttest"
)

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 1
  template:
    spec:
      containers:
      - name: app
        image: app:1
      - name: side
        image: side:1
`

var overlays = manifesttest.Files{
	"base/kustomization.yaml": "resources: [all.yaml]\nconfigMapGenerator:\n- name: other\n- name: settings\n  files: [k=settings.yaml]\n",
	"base/all.yaml":           manifesttest.Object("Service", "we") + "---\n" + manifesttest.Object("Service", "web") + "---\n" + deployment,
	"base/settings.yaml":      "a: b\n",
	"base/forgotten.yaml":     manifesttest.Object("Pod", "forgotten"),
	"gpu/Kustomization": `kind: Component
patches:
- target: {kind: Deployment}
  patch: |-
    - op: add
      path: /spec/template/spec/nodeSelector
      value:
        gpu: a100
`,
	"idle/kustomization.yaml": "kind: Component\nresources: [pod.yaml]\n",
	"idle/pod.yaml":           manifesttest.Object("Pod", "idle"),
	"plain/pod.yaml":          manifesttest.Object("Pod", "plain"),
	"prod/kustomization.yml": `namePrefix: prod-
namespace: prod
resources: [../base]
components: [../gpu]
images:
- {name: app, newTag: "2"}
replicas:
- {name: web, count: 3}
patches:
- path: limits.yaml
- patch: '[{"op": "add", "path": "/spec/paused", "value": true}]'
  target: {name: web, kind: Deployment}
secretGenerator:
- {name: token, literals: [k=hunter2], options: {disableNameSuffixHash: true}}
`,
	"prod/limits.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
      - name: side
        resources:
          limits: {cpu: 9}
`,
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, paths ...string) *manifest.Input {
	t.Helper()
	in, err := manifest.Read(t.Context(), paths, manifest.Options{Renderers: []manifest.Renderer{Renderer{}}})
	must(t, err)
	return in
}

func TestOverlays(t *testing.T) {
	overlays.Enter(t)
	built := []string{
		"base/kustomization.yaml:3:3 ConfigMap/prod-other-…",
		"base/kustomization.yaml:4:3 ConfigMap/prod-settings-…",
		"prod/kustomization.yml:14:4 Secret/prod-token",
		"base/all.yaml:1:1 Service/prod-we",
		"base/all.yaml:6:1 Service/prod-web",
		"base/all.yaml:11:1 Deployment/prod-web",
	}
	manifesttest.CheckInput(t, read(t, "prod"), built...)
	manifesttest.CheckInput(t, read(t, "prod/limits.yaml", "prod/kustomization.yml"), built...)
	manifesttest.CheckInput(t, read(t, "."), append(append([]string{"plain/pod.yaml:1:1 Pod/plain"}, built...),
		"skip base/forgotten.yaml is in the folder of a kustomization, but none uses it…",
		"skip idle/kustomization.yaml is a Component that no kustomization here uses…")...)
}

func TestTracing(t *testing.T) {
	overlays.Enter(t)
	entries := read(t, "prod").Entries
	const settings, secret, web = 1, 2, 5
	// The patch has moved the container named side to the front.
	for _, tt := range []struct {
		entry      int
		path, want string
	}{
		{web, "", "base/all.yaml:11:1|apiVersion: apps/v1"},
		{web, "metadata.name", "base/all.yaml:14:3|  name: web"},
		{web, "metadata.namespace", "prod/kustomization.yml:2:1|namespace: prod"},
		{web, "spec.replicas", "prod/kustomization.yml:8:15|- {name: web, count: 3}"},
		{web, "spec.paused", "prod/kustomization.yml:11:10|"},
		{web, "spec.template.spec.nodeSelector.gpu", "gpu/Kustomization:8:9|        gpu: a100"},
		{web, "spec.template.spec.containers[0].image", "base/all.yaml:23:9|        image: side:1"},
		{web, "spec.template.spec.containers[0].resources.limits.cpu", "prod/limits.yaml:10:20|          limits: {cpu: 9}"},
		{web, "spec.template.spec.containers[0].resources.requests", "prod/limits.yaml:9:9|        resources:"},
		{web, "spec.template.spec.containers[1].image", `prod/kustomization.yml:6:4|- {name: app, newTag: "2"}`},
		{web, "spec.template.spec.containers[1].resources", "base/all.yaml:20:9|      - name: app"},
		{settings, "data.k", "base/settings.yaml:1:1|"},
		{settings, "data", "base/kustomization.yaml:4:3|- name: settings"},
		{secret, "data.k", "prod/kustomization.yml:14:4|"},
	} {
		if got := manifesttest.Located(entries[tt.entry].Object, tt.path); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.path, got, tt.want)
		}
	}
}

func TestBuildsAsKubectl(t *testing.T) {
	annotated := strings.Replace(deployment, "name: web", "name: web\n  annotations: {a: b}", 1)
	for name, tree := range map[string]manifesttest.Files{
		"overlay":           overlays,
		"origins asked for": {"prod/kustomization.yaml": "resources: [a.yaml]\nbuildMetadata: [originAnnotations]\n", "prod/a.yaml": deployment},
		"origins copied": {"prod/a.yaml": annotated, "prod/kustomization.yaml": `resources: [a.yaml]
replacements:
- source: {kind: Deployment, fieldPath: metadata.annotations}
  targets: [{select: {kind: Deployment}, fieldPaths: [spec.template.metadata.annotations], options: {create: true}}]
`},
		"YAML that only kustomize reads": {
			"prod/kustomization.yaml": "# a\n---\nresources: [a.yaml]\n",
			"prod/a.yaml":             "--- !!map\n" + manifesttest.Object("Pod", "a") + "spec: {a: yes, b: 0644, c: &c [1], d: *c}\n",
		},
		"built-in plugins": {
			"prod/kustomization.yaml":         "resources: [a.yaml]\ntransformers: [plugins]\ngenerators: [generator.yaml]\nconfigurations: [config.yaml]\n",
			"prod/a.yaml":                     deployment,
			"prod/config.yaml":                "namePrefix: [{path: metadata/name}]\n",
			"prod/generator.yaml":             "apiVersion: builtin\nkind: ConfigMapGenerator\nmetadata: {name: g}\nenvs: [a.env]\n",
			"prod/a.env":                      "A=b\n",
			"prod/plugins/kustomization.yaml": "resources: [patch.yaml]\n",
			"prod/plugins/patch.yaml":         "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: patch.yaml\n",
			"prod/patch.yaml":                 annotated,
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree.Enter(t)
			options := krusty.MakeDefaultOptions()
			options.Reorder = krusty.ReorderOptionUnspecified
			built, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), "prod")
			must(t, err)
			text, err := built.AsYaml()
			must(t, err)
			want, err := manifesttest.KubectlObjects(text)
			must(t, err)
			got, problems := manifesttest.Decoded(t, read(t, "prod"))
			if diff := cmp.Diff(want, got); diff != "" || len(problems) > 0 {
				t.Errorf("problems %v (-kubectl +got):\n%s", problems, diff)
			}
		})
	}
}

func TestBrokenKustomizations(t *testing.T) {
	const k = "k/kustomization.yaml"
	for name, tt := range map[string]struct {
		tree manifesttest.Files
		want string
	}{
		"missing file":     {manifesttest.Files{k: "resources:\n- none.yaml\n"}, k + ":2:3 refers to a file or folder that does not exist…"},
		"plain folder":     {manifesttest.Files{k: "resources: [sub]\n", "k/sub/a.txt": ""}, k + ":1:13 refers to a folder that has no kustomization…"},
		"unknown field":    {manifesttest.Files{k: "namespace: a\nresourcez: []\n"}, k + `:2:1 a kustomization has no field "resourcez"…`},
		"duplicate key":    {manifesttest.Files{k: "namespace: a\nnamespace: b\n"}, k + ":2:1 duplicate key…"},
		"empty":            {manifesttest.Files{k: "kind: Kustomization\n"}, k + ":1:1 cannot be built: a kustomization is empty…"},
		"two files":        {manifesttest.Files{k: "namespace: a\n", "k/Kustomization": "namespace: a\n"}, "k/Kustomization:0:0 the folder has more than one…"},
		"cycle":            {manifesttest.Files{k: "resources: [../l]\n", "l/kustomization.yaml": "resources: [../k]\n"}, "l/kustomization.yaml:1:13 kustomizations include each other…"},
		"outside":          {manifesttest.Files{k: "resources: [../a.yaml]\n", "a.yaml": deployment}, k + ":1:1 cannot be built: it uses a file outside its folder…"},
		"broken resource":  {manifesttest.Files{k: "resources: [a.yaml]\n", "k/a.yaml": "apiVersion: v1\nkind: Thing\na: b: hunter2\n"}, "k/a.yaml:3:1 invalid YAML…"},
		"broken patch":     {manifesttest.Files{k: "patches: [{path: a.yaml}]\n", "k/a.yaml": "apiVersion: v1\nkind: Thing\na: b: hunter2\n"}, "k/a.yaml:3:1 invalid YAML…"},
		"stray patch":      {manifesttest.Files{k: "patches: [{path: a.yaml}]\n", "k/a.yaml": deployment}, k + ":1:1 cannot be built: Deployment web: a patch matches no resource…"},
		"repeated":         {manifesttest.Files{k: "resources: [a.yaml, a.yaml]\n", "k/a.yaml": deployment}, k + ":1:1 cannot be built: Deployment web: two resources…"},
		"secret literal":   {manifesttest.Files{k: "secretGenerator: [{name: a, literals: [hunter2]}]\n"}, k + ":1:1 cannot be built: a generator has a literal…"},
		"alias bomb":       {manifesttest.Files{k: "resources: [a.yaml]\n", "k/a.yaml": manifesttest.AliasBomb("{a: b}")}, "k/a.yaml:14:23 aliases expand too far…"},
		"Helm":             {manifesttest.Files{k: "namespace: a\nhelmCharts: [{name: a}]\n"}, k + ":2:1 uses a Helm chart, and no program is run; pipe the build in: `kustomize build --enable-helm k | usher check -`"},
		"plugin":           {manifesttest.Files{k: "generators: [a.yaml]\n", "k/a.yaml": manifesttest.Object("Ksops", "a")}, k + ":1:14 uses a plugin, and no program is run…"},
		"base of overlays": {manifesttest.Files{k: "resources: [a]\n", "l/kustomization.yaml": "resources: [../k]\n", "m/kustomization.yaml": "resources: [../k]\n"}, k + ":1:13 refers to a file…"},
	} {
		t.Run(name, func(t *testing.T) {
			tt.tree["z.yaml"] = manifesttest.Object("Pod", "z")
			tt.tree.Enter(t)
			manifesttest.CheckInput(t, read(t, "."), tt.want, "z.yaml:1:1 Pod/z")
		})
	}
}

func TestKustomizeStaysOffline(t *testing.T) {
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.Start()
	defer server.Close()

	plugin := func(kind, settings string) string {
		quoted, _ := json.Marshal("apiVersion: builtin\nkind: " + kind + "\nmetadata: {name: p}\n" + settings)
		return "[" + string(quoted) + "]"
	}
	for _, spec := range []string{
		"resources: [URL]", "Resources: [URL]", "bases: [URL]", "components: [URL]", "resources: ['git::URL']",
		"resources: ['ssh://git@HOST/a/b']", "resources: ['HTTP://HOST/a']",
		"crds: [URL]", "configurations: [URL]", "openapi: {path: URL}", "replacements: [{path: URL}]",
		"patches: [{path: URL}]", "patchesJson6902: [{path: URL, target: {name: a}}]", "patchesStrategicMerge: [URL]",
		"configMapGenerator: [{name: a, files: [k=URL]}]", "configMapGenerator: [{name: a, env: URL}]",
		"secretGenerator: [{name: a, envs: [URL]}]", "secretGenerator: [{name: a, files: [URL]}]",
		"generators: [URL]", "transformers: [URL]", "validators: [URL]",
		"transformers: [remote.yaml]", "transformers: [collected]", "transformers: [patched]",
		"transformers: " + plugin("PatchTransformer", "PATH: URL"),
		"transformers: " + plugin("PatchStrategicMergeTransformer", "paths: [URL]"),
		"transformers: " + plugin("ReplacementTransformer", "replacements: [{path: URL}]"),
		"validators: " + plugin("ValueAddTransformer", "targetFilePath: URL"),
		"generators: " + plugin("SecretGenerator", "files: [URL]"),
	} {
		t.Run(spec, func(t *testing.T) {
			const settings = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\n"
			expand := strings.NewReplacer("URL", server.URL+"/org/repo", "HOST", server.Listener.Addr().String()).Replace
			manifesttest.Files{
				"top/kustomization.yaml":            "resources: [../base]\n",
				"base/kustomization.yaml":           expand(spec),
				"base/remote.yaml":                  expand(settings + "path: URL\n"),
				"base/collected/kustomization.yaml": "resources: [a.yaml]\n",
				"base/collected/a.yaml":             expand(settings + "path: URL\n"),
				"base/patched/kustomization.yaml":   expand("resources: [a.yaml]\npatches: [{target: {name: p}, patch: '[{op: add, path: /path, value: \"URL\"}]'}]\n"),
				"base/patched/a.yaml":               settings,
			}.Enter(t)
			_, problems := manifesttest.Decoded(t, read(t, "top"))
			if len(problems) != 1 || !strings.Contains(problems[0].Message, "`kustomize build base | usher check -`") {
				t.Errorf("got %v", problems)
			}
			if connections.Swap(0) > 0 {
				t.Error("kustomize connected to the server")
			}
		})
	}
}

func TestRemoteFolderForms(t *testing.T) {
	for name, want := range map[string]bool{
		"git@example.com:org/repo": true, "github.com/org/repo?ref=v1": true, "github.com:org/repo": true,
		"../base": false, "user@home.yaml": false, "vendor/github.com/org/repo": false,
	} {
		if got := remoteFolder.MatchString(name); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
