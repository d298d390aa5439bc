package helm

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/test/charttest"
	"github.com/usher-k8s/usher/test/manifesttest"
)

func TestDependenciesAreThoseThatHelmBuilds(t *testing.T) {
	charttest.Isolate(t)
	repository, registry := charttest.Serve(t, http.FileServer(http.Dir("repository"))), charttest.Serve(t, &charttest.Registry{Password: "hunter2"})
	versioned := configMap("{{ .Chart.Name }}", "version: {{ .Chart.Version }}\n  ignored: '{{ .Files.Get \"a.bak\" }}'")
	all := small(versioned, files{"c/Chart.yaml": metadata("c") + strings.NewReplacer("URL", repository.URL, "HOST", registry.Host()).Replace(`dependencies:
- {name: db, version: 1.x, repository: "URL"}
- {name: db, version: 1.x, repository: "URL", alias: second}
- {name: queue, version: 1.x, repository: "oci://HOST/team"}
- {name: local, version: 1.x, repository: "file://../local"}
`), "local/.helmignore": "/a.bak", "local/a.bak": "old"})
	for _, name := range []string{"db", "queue", "local"} {
		all[name+"/Chart.yaml"], all[name+"/templates/a.yaml"] = metadata(name), versioned
	}
	all.Enter(t)
	publish := func(version string) {
		charttest.Helm(t, "package", "db", "queue", "--version", version, "--destination", "repository")
		charttest.Helm(t, "repo", "index", "repository")
	}
	publish("1.1.0")
	charttest.Helm(t, "registry", "login", registry.Host(), "--plain-http", "--username", "me", "--password", "hunter2")
	charttest.Helm(t, "push", "repository/queue-1.1.0.tgz", "oci://"+registry.Host()+"/team", "--plain-http")
	charttest.Helm(t, "dependency", "update", "c", "--plain-http")
	want, err := manifesttest.KubectlObjects(charttest.Helm(t, "template", "one", "c"))
	if err != nil || len(want) != 5 {
		t.Fatalf("Helm printed %d objects: %v", len(want), err)
	}
	// Chart.lock now holds the dependencies to what is no longer the newest.
	publish("1.2.0")
	dir, folder := t.TempDir(), manifest.Path{Name: "c", Real: "c"}.Resolved()
	if err := os.RemoveAll("c/charts"); err != nil {
		t.Fatal(err)
	}
	_, problem := (&Cache{Dir: dir}).Load(t.Context(), folder)
	manifesttest.CheckInput(t, manifest.Failed(problem), "c/Chart.yaml:5:4 a dependency is missing: chart db 1.1.0 of "+repository.URL+" is not in the cache; run with --pull")

	for _, cache := range []*Cache{{Dir: dir, Pull: true}, {Dir: dir}} {
		chart, problem := cache.Load(t.Context(), folder)
		if problem != nil {
			t.Fatal(*problem)
		}
		in := chart.Render(t.Context(), Release{Name: "one"})
		got, _ := manifesttest.Decoded(t, in)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-helm +usher):\n%s", diff)
		}
		manifesttest.CheckInput(t, in, "c/Chart.yaml:5:4 ConfigMap/db", "local/templates/a.yaml:1:1 ConfigMap/local", "c/Chart.yaml:7:4 ConfigMap/queue",
			"c/Chart.yaml:5:4 ConfigMap/second", "c/templates/a.yaml:1:1 ConfigMap/c")
		repository.Close()
		registry.Close()
	}
}

func TestAChartIsLoadedOnce(t *testing.T) {
	charttest.Isolate(t)
	registry := &charttest.Registry{}
	registry.Push("c", "1.0.0", []byte(packed(t, small(configMap("a", "a: b"), nil))))
	registry.Push("c", "0.1.0", []byte("\x1f\x8b broken"))
	cache, ref := &Cache{Dir: t.TempDir(), Pull: true}, Reference{Repository: "oci://" + charttest.Serve(t, registry).Host(), Name: "c", PlainHTTP: true}
	newest, err := cache.Get(t.Context(), ref)
	ref.Version = "1.0.0"
	if exact, _ := cache.Get(t.Context(), ref); err != nil || exact != newest {
		t.Errorf("got %p and %p: %v", newest, exact, err)
	}
	ref.Version = "0.1.0"
	if _, err := cache.Get(t.Context(), ref); err == nil || !strings.HasPrefix(err.Error(), "c-0.1.0: is not a chart archive") {
		t.Errorf("a broken archive gave %v", err)
	}
}

func TestADependencyThatCannotBeFoundIsAProblem(t *testing.T) {
	for repository, want := range map[string]string{
		"file://../absent": "c/Chart.yaml:4:17 depends on db, but absent has no Chart.yaml…",
		"file://.":         "c/Chart.yaml:4:1 depends on db, but no subchart has that name…",
		"@stable":          "c/Chart.yaml:4:17 depends on db, which charts/ lacks, and gives no URL…",
		"s3://hunter2":     "c/Chart.yaml:4:17 a dependency is missing: the chart's repository is not a URL…",
	} {
		small("", files{"c/Chart.yaml": metadata("c") + "dependencies: [{name: db, repository: '" + repository + "'}]"}).Enter(t)
		manifesttest.CheckInput(t, read(t, "c"), want)
	}
}
