package flux

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
	"github.com/usher-k8s/usher/test/manifesttest"
)

// program returns a function that runs one of bin/, with no cluster to reach, and gives what it prints.
func program(t *testing.T, name string) func(t *testing.T, args ...string) []byte {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../../../../bin", name))
	if _, statErr := os.Stat(path); err != nil || statErr != nil {
		t.Skipf("there is no bin/%s to compare with", name)
	}
	return func(t *testing.T, args ...string) []byte {
		t.Helper()
		var stderr bytes.Buffer
		command := exec.CommandContext(t.Context(), path, args...)
		command.Env, command.Stderr = []string{"HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir()}, &stderr
		printed, err := command.Output()
		if err != nil {
			t.Fatalf("%s: %v: %s", name, err, &stderr)
		}
		return printed
	}
}

// deployed returns the objects of the target whose name starts with prefix.
func deployed(t *testing.T, path, prefix string) []any {
	t.Helper()
	d := &Deployer{Charts: &helm.Cache{Dir: t.TempDir()}}
	defer d.Close()
	in, err := render.Read(t.Context(), []string{path}, render.Options{
		Options: manifest.Options{Renderers: []manifest.Renderer{kustomize.Renderer{}}}, Deployers: []render.Deployer{d}, DefaultNamespace: "default",
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range in.Entries {
		if e.Object != nil && slices.ContainsFunc(e.Object.Problems, func(p *yamldoc.Problem) bool { return p.Denied }) {
			t.Errorf("%s: %v", e.Object.Name, *e.Object.Problems[0])
		}
	}
	in.Entries = slices.DeleteFunc(in.Entries, func(e manifest.Entry) bool { return !strings.HasPrefix(e.Target.Name, prefix) })
	objects, problems := manifesttest.Decoded(t, in)
	for _, problem := range problems {
		t.Error(*problem)
	}
	return objects
}

func compare(t *testing.T, printed []byte, got []any) {
	t.Helper()
	want, err := manifesttest.KubectlObjects(printed)
	if err != nil || len(want) == 0 {
		t.Fatalf("%d objects were printed: %v", len(want), err)
	}
	name := func(object any) string {
		u := unstructured.Unstructured{Object: object.(map[string]any)}
		return u.GetKind() + "/" + u.GetName()
	}
	for _, objects := range [][]any{want, got} {
		slices.SortFunc(objects, func(a, b any) int { return strings.Compare(name(a), name(b)) })
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +usher):\n%s", diff)
	}
}

const web = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {note: "${NOTE:=none}", script: "$${HOME} $PWD", zone: "${ZONE/-/.}-${ZONE^^}-${ZONE:0:2}"}
spec:
  replicas: ${REPLICAS}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: app:1
        tty: ${TTY}
        envFrom: [{configMapRef: {name: settings}}]
`

func TestKustomizationsEqualThoseOfFluxBuild(t *testing.T) {
	flux := program(t, "flux")
	repository := manifesttest.Files{
		"base/kustomization.yaml": "resources: [web.yaml]\nconfigMapGenerator: [{name: settings, files: [../settings.ini]}]\n",
		"base/web.yaml":           web,
		"settings.ini":            "zone = ${ZONE}\n",
		"overlay/kustomization.yaml": `namespace: own
namePrefix: own-
resources: [../base]
images: [{name: app, newName: own, newTag: "2"}]
patches: [{patch: '- {op: add, path: /spec/paused, value: true}', target: {kind: Deployment}}]
`,
		"component/kustomization.yaml":      "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, labels: [{pairs: {a: b}, includeTemplates: true}], resources: [more.yaml]}",
		"component/more.yaml":               manifesttest.Object("ServiceAccount", "more"),
		"plain/web.yaml":                    web,
		"plain/notes.txt":                   "Not YAML.",
		"plain/ignored.json":                `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "json"}}`,
		"plain/deep/down/two.yml":           manifesttest.Object("Namespace", "one") + "---\n" + manifesttest.Object("ConfigMap", "raw") + "  labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}\ndata: {a: '${ZONE}'}\n",
		"plain/deep/own/kustomization.yaml": "resources: [used.yaml]",
		"plain/deep/own/used.yaml":          manifesttest.Object("ConfigMap", "used"),
		"plain/deep/own/unused.yaml":        manifesttest.Object("ConfigMap", "unused"),
	}
	const variables = "  postBuild: {substitute: {REPLICAS: '2', TTY: 'true', ZONE: eu-west}}\n"
	const everything = variables + `  targetNamespace: shop
  namePrefix: a-
  nameSuffix: -z
  components: [../component]
  commonMetadata: {labels: {team: a}, annotations: {owner: b}}
  images: [{name: app, newName: other, newTag: "3"}]
  patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/minReadySeconds, value: 5}
  - target: {kind: Deployment, labelSelector: a=b}
    patch: |
      {apiVersion: apps/v1, kind: Deployment, metadata: {name: any}, spec: {template: {spec: {containers: [{name: side, image: "side:${ZONE}"}]}}}}
`
	for _, path := range []string{"base", "overlay", "plain"} {
		for name, spec := range map[string]string{"alone": "", "with variables": variables, "with everything": everything} {
			t.Run(path+" "+name, func(t *testing.T) {
				files := maps.Clone(repository)
				files["cluster/ks.yaml"] = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./` + path + "\n" + spec
				files.Enter(t)
				got := deployed(t, "cluster", "Kustomization")
				compare(t, flux(t, "build", "kustomization", "apps", "--path", path, "--kustomization-file", "cluster/ks.yaml", "--dry-run"), got)
			})
		}
	}
}

// The corpus is fluxcd/flux2-kustomize-helm-example. Its artifacts are copies of these folders.
func TestTheCorpusEqualsFluxBuild(t *testing.T) {
	flux, corpus := program(t, "flux"), os.Getenv("USHER_CORPUS")
	if corpus == "" {
		t.Skip("USHER_CORPUS is not set")
	}
	// Flux writes into the folder that it builds.
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", os.DirFS(filepath.Join(corpus, "flux"))); err != nil {
		t.Fatal(err)
	}
	for _, cluster := range []string{"staging", "production"} {
		for _, k := range []struct{ name, file, path string }{
			{"apps", "apps.yaml", "apps/" + cluster},
			{"infra-controllers", "infrastructure.yaml", "infrastructure/controllers"},
			{"infra-configs", "infrastructure.yaml", "infrastructure/configs"},
		} {
			got := deployed(t, ".", "Kustomization flux-system/"+k.name+" of clusters/"+cluster)
			compare(t, flux(t, "build", "kustomization", k.name, "--path", k.path, "--kustomization-file", "clusters/"+cluster+"/"+k.file, "--dry-run"), got)
		}
	}
}

// Flux has no command that renders a HelmRelease. Its controller runs Helm, and then Kustomize for each post-renderer.
func TestReleasesEqualThoseOfHelmAndKustomize(t *testing.T) {
	helm, kubectl := program(t, "helm"), program(t, "kubectl")
	const patches = `patches: [{target: {kind: Deployment}, patch: '- {op: add, path: /spec/paused, value: true}'}], images: [{name: app, newTag: "9"}]`
	manifesttest.Files{
		"chart/Chart.yaml":  "{apiVersion: v2, name: web, version: 1.0.0}",
		"chart/values.yaml": "{a: default, b: default, c: default, d: default, gone: default}",
		"chart/templates/all.yaml": strings.NewReplacer("${REPLICAS}", "1", "${TTY}", "true", "name: web", "name: {{ .Release.Name }}").Replace(web) +
			"---\n" + manifesttest.Object("ConfigMap", "values") + "data: {all: {{ toJson .Values | quote }}, in: {{ .Release.Namespace }}}\n",
		"first.yaml":  "{b: first, c: first, d: first, list: [1, 2]}",
		"inline.yaml": "{c: inline, d: inline, gone: null}",
		"cluster/all.yaml": `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: flux-system}
spec:
  targetNamespace: shop
  chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}
  valuesFrom: [{kind: ConfigMap, name: values}, {kind: ConfigMap, name: values, valuesKey: d, targetPath: d}, {kind: ConfigMap, name: values, valuesKey: e, targetPath: "list[1]"}]
  values: {c: inline, d: inline, gone: null}
  postRenderers: [{kustomize: {` + patches + `}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: values, namespace: flux-system}
data: {values.yaml: "{b: first, c: first, d: first, list: [1, 2]}", d: "7", e: "'8'"}
`,
		"post/kustomization.yaml": "{resources: [rendered.yaml], " + patches + `,
  labels: [{pairs: {helm.toolkit.fluxcd.io/name: web, helm.toolkit.fluxcd.io/namespace: flux-system, app.kubernetes.io/managed-by: Helm}}],
  transformers: ["{apiVersion: builtin, kind: AnnotationsTransformer, metadata: {name: helm}, fieldSpecs: [{path: metadata/annotations, create: true}],
    annotations: {meta.helm.sh/release-name: shop-web, meta.helm.sh/release-namespace: shop}}"]}`,
	}.Enter(t)
	rendered := helm(t, "template", "shop-web", "chart", "-n", "shop", "-f", "first.yaml", "-f", "inline.yaml", "--set", "d=7", "--set-string", "list[1]=8")
	if err := os.WriteFile("post/rendered.yaml", rendered, 0o600); err != nil {
		t.Fatal(err)
	}
	compare(t, kubectl(t, "kustomize", "post"), deployed(t, "cluster", "HelmRelease"))
}
