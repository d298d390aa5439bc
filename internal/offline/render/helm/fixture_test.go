package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/test/manifesttest"
)

func metadata(name string) string { return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" }

// configMap returns a template whose data starts on line 6.
func configMap(name, data string) string {
	return manifesttest.Object("ConfigMap", name) + "data:\n  " + data + "\n"
}

// small returns the chart c with one template, and more files.
func small(template string, more manifesttest.Files) manifesttest.Files {
	files := manifesttest.Files{"c/Chart.yaml": metadata("c"), "c/templates/a.yaml": template}
	maps.Copy(files, more)
	return files
}

func packed(t *testing.T, files manifesttest.Files) string {
	t.Helper()
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err := w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644})
		if _, writeErr := w.Write([]byte(files[name])); err != nil || writeErr != nil {
			t.Fatal(err, writeErr)
		}
	}
	if err := errors.Join(w.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return data.String()
}

func read(t *testing.T, paths ...string) *manifest.Input {
	t.Helper()
	in, err := manifest.Read(t.Context(), paths, manifest.Options{Renderers: []manifest.Renderer{Renderer{Namespace: "team", Cache: &Cache{Dir: t.TempDir()}}}})
	if err != nil {
		t.Fatal(err)
	}
	return in
}

func load(t *testing.T, folder string) *Chart {
	t.Helper()
	chart, problem := new(Cache).Load(t.Context(), manifest.Path{Name: folder, Real: folder}.Resolved())
	if problem != nil {
		t.Fatal(problem)
	}
	return chart
}

const shopValues = `replicas: 2
image:
  repository: example.com/shop
  tag: ""
securityContext:
  privileged: true
  capabilities:
    add: [NET_ADMIN]
env:
- name: A
  value: one
- name: B
  value: two
login: {user: admin, password: hunter2}
host: "{{ .Release.Name }}.example.com"
global:
  region: north
tags:
  extras: false
second:
  size: 7
idle:
  enabled: false
`

const shopHelpers = `{{/* Labels. */}}
{{- define "labels" -}}
app: {{ .Chart.Name }}
team: sales
{{- end }}
{{- define "blank" }} {{ end }}
`

const shopDeployment = `{{- if .Values.replicas }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-shop
  labels:
    {{- include "labels" . | nindent 4 }}
  annotations:
    checksum: {{ include (print $.Template.BasePath "/settings.yaml") . | sha256sum }}
spec:
  replicas: {{ .Values.replicas }}
  template:
    spec:
      hostNetwork: true
      serviceAccountName: {{ .Values.login.user }}
      containers:
      - name: shop
        image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
        {{- with .Values.securityContext }}
        securityContext:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        env:
        {{- range $i, $e := .Values.env }}
        - name: {{ $e.name }}
          value: {{ .value | quote }}
        {{- end }}
{{- end }}
`

// shopSettings has each construct that instrumenting rewrites.
const shopSettings = `

apiVersion: v1
kind: ConfigMap
metadata: { {{- "" }}name: settings, namespace: {{ .Release.Namespace }}}
data:
  host: {{ tpl .Values.host . }}
  inner: {{ tpl "{{ define \"in\" }}x{{ end }}{{ include \"in\" . }}{{ tpl .Values.host . }}" $ }}
  piped: {{ . | tpl "{{ .Chart.Name }}" }}
  empty: "{{ tpl "" . }}{{ .Values.absent }}{{ template "blank" }}{{ toYaml .Values.absent }}"
  printed: "{{ .Values.env }} {{ .Values.replicas }} {{ -1 }} {{ 1.5 }} {{ 'a' }} {{ true }} {{ .Capabilities.KubeVersion }}"
  kube: "{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}"
  found: {{ lookup "v1" "Secret" "a" "b" | toJson | quote }}
  address: "{{ getHostByName "localhost" }}"
  file: {{ .Files.Get "files/a.txt" | quote }}
  ignored: {{ .Files.Get "files/b.bak" | quote }}
  {{- (.Files.Glob "files/*").AsConfig | nindent 2 }}
  {{- $sum := 0 }}{{ $files := .Files.Glob "files/*" }}{{ $_ := len $files.AsSecrets }}{{ with $files }}{{ $_ = .AsConfig }}{{ end }}{{ $_ = $.Files.Lines "files/a.txt" }}
  {{- range $n := until 9 }}
  {{- if eq $n 1 }}{{ continue }}{{ else if gt $n 4 }}{{ break }}{{ else }}{{ $sum = add $sum $n }}{{ end }}
  {{- else }}never{{ end }}
  sum: {{ printf "%03d" $sum | squote }}
  same: "{{ eq .Values.absent .Values.gone }} {{ .Values.replicas | ne .Values.second.size }} {{ and .Values.absent .Values.absent.x }}"
  with: {{ with .Values.absent }}a{{ else with $v := .Values.global }}{{ $v.region }}{{ end }}
  raw: {{ ` + "`a\n    b`" + ` }}
  block: {{ block "greeting" .Values.image }}{{ .repository }}{{ end }}
  parsed: {{ (fromYaml "a: {b: c}").a.b }}{{ ("[\"d\"]" | fromJsonArray) | first }}
  merged: {{ mergeOverwrite (deepCopy .Values.image) (dict "tag" "2") | toJson | quote }}
  secret: {{ "text" | encryptAES "key" | decryptAES "key" }}
  library: {{ template "common.name" . }}
  imported: {{ .Values.exported }}
  twice: first
  twice: last
{{- "\n---" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: shop}
---
# Nothing.
`

const shopDependencies = `appVersion: "3"
dependencies:
- {name: db, version: 1.x, alias: first, import-values: [shared]}
- {name: db, version: 1.x, alias: second}
- {name: db, version: 1.x, alias: idle, condition: idle.enabled}
- {name: db, version: 1.x, alias: extra, tags: [extras]}
- {name: cache, version: 1.x}
- {name: common, version: 1.x}
`

func hook(name, events string) string {
	return manifesttest.Object("Pod", name) + "  annotations: {helm.sh/hook: '" + events + "'}\n"
}

func shop(t *testing.T) manifesttest.Files {
	t.Helper()
	sized := configMap("{{ .Chart.Name }}", "size: {{ .Values.size | quote }}\n  region: {{ .Values.global.region }}")
	return manifesttest.Files{
		"shop/Chart.yaml":                        metadata("shop") + shopDependencies,
		"shop/values.yaml":                       shopValues,
		"shop/values.schema.json":                `{"properties": {"replicas": {"type": "integer"}}}`,
		"shop/.helmignore":                       "*.bak\ntemplates/old/\n",
		"shop/files/a.txt":                       "\uFEFFtext",
		"shop/files/b.bak":                       "old",
		"shop/crds/thing.yaml":                   manifesttest.Object("CustomResourceDefinition", "'{{ things }}'"),
		"shop/templates/NOTES.txt":               "Installed {{ .Release.Name }}.",
		"shop/templates/_helpers.tpl":            shopHelpers,
		"shop/templates/deployment.yaml":         shopDeployment,
		"shop/templates/settings.yaml":           shopSettings,
		"shop/templates/empty.yaml":              "",
		"shop/templates/secret.yaml":             manifesttest.Object("Secret", "login") + "stringData:\n  password: {{ .Values.login.password }}\n",
		"shop/templates/hooks.yaml":              hook("migrate", "pre-install, pre-upgrade") + "---\n" + hook("dropped", "crd-install"),
		"shop/templates/tests/ping.yaml":         hook("ping", "test"),
		"shop/templates/old/a.yaml":              "{{ broken",
		"shop/charts/db/Chart.yaml":              metadata("db"),
		"shop/charts/db/values.yaml":             "size: 1\nexports: {shared: {exported: far}}\n",
		"shop/charts/db/templates/a.yaml":        sized,
		"shop/charts/common/Chart.yaml":          metadata("common") + "type: library\n",
		"shop/charts/common/templates/_name.tpl": `{{ define "common.name" }}{{ .Chart.Name }}{{ end }}{{ define "labels" }}overridden{{ end }}`,
		"shop/charts/common/templates/a.yaml":    "{{ broken",
		"shop/charts/cache-1.0.0.tgz": packed(t, manifesttest.Files{
			"cache/Chart.yaml": metadata("cache"), "cache/values.yaml": "size: 3\n", "cache/templates/a.yaml": sized,
			"cache/charts/disk-1.0.0.tgz": packed(t, manifesttest.Files{"disk/Chart.yaml": metadata("disk"), "disk/templates/a.yaml": sized}),
		}),
	}
}
