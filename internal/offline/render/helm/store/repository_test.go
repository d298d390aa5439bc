package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usher-k8s/usher/test/charttest"
)

// archiveOf starts as gzip does, and then says which it is.
func archiveOf(label string) []byte { return []byte("\x1f\x8b" + label) }

// pages serves fixed answers. One that starts with -> is a redirect.
type pages map[string]string

func (p pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	page, found := p[r.URL.Path]
	if target, isRedirect := strings.CutPrefix(page, "->"); isRedirect {
		http.Redirect(w, r, target, http.StatusFound)
	} else if found {
		_, _ = w.Write([]byte(page))
	} else {
		http.Error(w, "hunter2", http.StatusNotFound)
	}
}

// repositoryOf has these versions of the charts app and db, below /stable.
func repositoryOf(versions ...string) pages {
	all, index := pages{}, "apiVersion: v1\nentries:\n"
	for _, name := range []string{"app", "db"} {
		index += "  " + name + ":\n"
		for _, version := range versions {
			all["/stable/files/"+name+version] = string(archiveOf(name + version))
			index += fmt.Sprintf("  - version: %s\n    digest: %x\n    urls:\n    - files/%s%[1]s\n", version, sha256.Sum256(archiveOf(name+version)), name)
		}
	}
	all["/stable/index.yaml"] = index + "generated: today\n"
	return all
}

func indexOf(url string) string {
	return "entries:\n  app:\n  - {version: 1.0.0, urls: ['" + url + "']}\n"
}

func pulling(t *testing.T) *Store {
	t.Helper()
	return &Store{Dir: t.TempDir(), Pull: true}
}

// expect requires the archive with that label, or an error with that text.
func expect(t *testing.T, s *Store, ref Reference, want string) {
	t.Helper()
	found, err := s.Find(t.Context(), ref)
	if err != nil {
		if !strings.Contains(err.Error(), want) || !strings.Contains(want, " ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %s", ref, err, want)
		}
	} else if data, err := os.ReadFile(found.Path); err != nil || string(data) != string(archiveOf(want)) {
		t.Errorf("%+v: got %q (%v), want %s", ref, data, err, want)
	}
}

func expectPaths(t *testing.T, server *charttest.Server, want ...string) {
	t.Helper()
	if got := server.Paths(); !slices.Equal(got, want) {
		t.Errorf("the server was asked for %v, want %v", got, want)
	}
}

func filesIn(t *testing.T, dir string) []string {
	t.Helper()
	var files []string
	if err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return files
}

func writeConfig(t *testing.T, variable, content string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv(variable, path)
}

func TestVersionsResolveInARepositoryAndThenInTheCache(t *testing.T) {
	charttest.Isolate(t)
	server := charttest.Serve(t, repositoryOf("1.2.0", "1.10.0", "v2.0.0", "3.0.0-rc.1", "0.1.0+a", "0.1.0+b"))
	app := func(version string) Reference {
		return Reference{Repository: server.URL + "/stable/", Name: "app", Version: version}
	}
	online := pulling(t)
	expect(t, &Store{Dir: online.Dir}, app("1.x"), "chart app 1.x of "+server.URL+"/stable is not in the cache; run with --pull")
	expectPaths(t, server)

	versions := map[string]string{
		"": "v2.0.0", "*": "v2.0.0", "1.x": "1.10.0", "~1.2": "1.2.0", "1.2.0": "1.2.0", "2.0.0": "v2.0.0", ">=1.0.0-0": "3.0.0-rc.1", "0.1.0+a": "0.1.0+a",
	}
	for asked, want := range versions {
		expect(t, online, app(asked), "app"+want)
	}
	expect(t, online, app("4.x"), "has no such chart or version")
	expect(t, online, Reference{Repository: server.URL + "/stable", Name: "absent"}, "has no such chart or version")
	expectPaths(t, server, "/stable/files/app0.1.0+a", "/stable/files/app1.10.0", "/stable/files/app1.2.0", "/stable/files/app3.0.0-rc.1", "/stable/files/appv2.0.0", "/stable/index.yaml")

	for asked, want := range versions {
		expect(t, &Store{Dir: online.Dir}, app(asked), "app"+want)
	}
	expect(t, &Store{Dir: online.Dir, Pull: true}, app("2.0.0"), "appv2.0.0")
	expectPaths(t, server)
	expect(t, &Store{Dir: online.Dir, Pull: true}, app("1.x"), "app1.10.0")
	expectPaths(t, server, "/stable/index.yaml")
}

func TestRunsShareAFolder(t *testing.T) {
	charttest.Isolate(t)
	server, dir := charttest.Serve(t, repositoryOf("1.0.0")), t.TempDir()
	var group sync.WaitGroup
	for range 4 {
		s := &Store{Dir: dir, Pull: true}
		for _, name := range []string{"app", "db", "app", "db"} {
			group.Go(func() { expect(t, s, Reference{Repository: server.URL + "/stable", Name: name}, name+"1.0.0") })
		}
	}
	group.Wait()
	if indexes := strings.Count(fmt.Sprint(server.Paths()), "index.yaml"); indexes != 4 || len(filesIn(t, dir)) != 2 {
		t.Errorf("four runs fetched %d indexes, and left %v", indexes, filesIn(t, dir))
	}
}

func TestLayoutsOfAnIndex(t *testing.T) {
	for name, text := range map[string]string{
		"Helm's":       "entries:\n  a:\n  - description: |\n      b:\n\n  b:\n  # note\n  - version: 1.0\n    urls: [x]\n  - version: 2.0.0\n  c: []\ngenerated: x\n",
		"wide, CRLF":   "entries:\r\n    a: []\r\n    \"b\":\r\n        - version: 1.0\r\n          urls: [x]",
		"JSON":         `{"entries": {"b": [{"version": "1.0", "urls": ["x"]}]}}`,
		"flow":         "entries: {b: [{version: 1.0, urls: [x]}]}",
		"with anchors": "entries:\n  a:\n  - urls: &u [x]\n  b:\n  - {version: 1.0, urls: *u}\n",
		"huge":         "entries:\n  a:\n" + strings.Repeat("  - description: "+strings.Repeat("x", 1<<10)+"\n", 20<<10) + "  b:\n  - {version: 1.0, urls: [x]}\n",
	} {
		if got, err := newIndex([]byte(text)).entries("b"); fmt.Sprint(got) != "[{1.0  [x]}]" {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestWhatCannotBePulledLeavesNothing(t *testing.T) {
	charttest.Isolate(t)
	tampered := repositoryOf("1.0.0")
	tampered["/stable/files/app1.0.0"] = string(archiveOf("other"))
	for want, handler := range map[string]http.Handler{
		"does not have the digest":         tampered,
		"answers 404 Not Found; check":     pages{"/stable/index.yaml": indexOf("gone?token=hunter2")},
		"is not the index of a chart":      pages{"/stable/index.yaml": "<html>hunter2</html>"},
		"something other than a chart's":   pages{"/stable/index.yaml": indexOf("/login"), "/login": "<html>hunter2</html>"},
		"redirects more than 10 times":     pages{"/stable/index.yaml": "->/stable/index.yaml?hunter2"},
		"is not that of a chart repositor": pages{"/stable/index.yaml": indexOf("file:///hunter2")},
		"the index is larger than 100 MiB": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for range 101 {
				_, _ = w.Write(make([]byte, 1<<20))
			}
		}),
	} {
		s := pulling(t)
		expect(t, s, Reference{Repository: "http://me:hunter2@" + charttest.Serve(t, handler).Host() + "/stable?key=hunter2", Name: "app"}, want)
		if left := filesIn(t, s.Dir); len(left) > 0 {
			t.Errorf("%s: left %v", want, left)
		}
	}
}

func TestAPullHasADeadline(t *testing.T) {
	charttest.Isolate(t)
	usual := maxPullTime
	maxPullTime = 50 * time.Millisecond
	defer func() { maxPullTime = usual }()
	server := charttest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	expect(t, pulling(t), Reference{Repository: server.URL, Name: "app"}, "did not answer in time")
}

func TestALoginGoesOnlyToItsRepository(t *testing.T) {
	charttest.Isolate(t)
	other := charttest.Serve(t, pages{"/app": string(archiveOf("app"))})
	private := pages{
		"/linked/index.yaml": indexOf(other.URL + "/app"), "/moved/index.yaml": indexOf("app"), "/moved/app": "->" + other.URL + "/app",
	}
	server := charttest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		private.ServeHTTP(w, r)
	}))
	expect(t, pulling(t), Reference{Repository: server.URL + "/linked", Name: "app"}, "401 Unauthorized; log in with `helm repo add")
	writeConfig(t, "HELM_REPOSITORY_CONFIG", fmt.Sprintf("repositories:\n- {url: %s/linked/, username: me, password: hunter2}\n- {url: %[1]s/moved, username: me, password: hunter2}", server.URL))
	s := pulling(t)
	for _, repository := range []string{server.URL + "/linked", server.URL + "/moved?key=hunter2", "http://me:hunter2@" + server.Host() + "/moved"} {
		expect(t, s, Reference{Repository: repository, Name: "app"}, "app")
	}
	expect(t, s, Reference{Repository: server.URL + "/unlisted", Name: "app"}, "401 Unauthorized")
	requests := other.Requests()
	for _, r := range requests {
		if sent := cmp.Or(r.Header.Get("Authorization"), r.Referer(), r.URL.RawQuery); sent != "" {
			t.Errorf("the other server got %s", sent)
		}
	}
	if names := fmt.Sprint(filesIn(t, s.Dir)); len(requests) != 3 || strings.Contains(names, "hunter2") {
		t.Errorf("the other server got %d requests, and the cache has %s", len(requests), names)
	}
}

func TestTLSIsAsHelmWasTold(t *testing.T) {
	charttest.Isolate(t)
	plain := charttest.Serve(t, pages{})
	all := repositoryOf("1.0.0")
	all["/stable/files/db1.0.0"] = "->" + plain.URL
	server := charttest.ServeTLS(t, all)
	ref := Reference{Repository: server.URL + "/stable", Name: "app"}
	expect(t, pulling(t), ref, "certificate is not trusted")

	writeConfig(t, "TEST_CA", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	writeConfig(t, "HELM_REPOSITORY_CONFIG", fmt.Sprintf("repositories: [{url: %q, caFile: %q}]", ref.Repository, os.Getenv("TEST_CA")))
	expect(t, pulling(t), ref, "app1.0.0")
	expect(t, pulling(t), Reference{Repository: ref.Repository, Name: "db"}, "redirects from https to http")
	expectPaths(t, plain)
}

func TestEachReferenceHasAFolderOfItsOwnInTheCache(t *testing.T) {
	folders := map[string]bool{}
	for _, ref := range []Reference{
		{Repository: "https://a/b", Name: "c"}, {Repository: "http://a/b", Name: "c"}, {Repository: "https://a", Name: "b/c"}, {Repository: "https://a:1/b", Name: "c"},
		{Repository: "https://a/b?x", Name: "c"}, {Repository: "oci://a/b/c"}, {Repository: "oci://a/b/c", PlainHTTP: true},
		{Repository: "https://a/../../../..", Name: ".."}, {Repository: "https://../%2e%2e/..%2F..", Name: `..\..`},
	} {
		chart, err := ref.parse()
		if err != nil {
			t.Fatal(err)
		}
		folder := chart.folder()
		if folders[folder] || strings.Count(folder, string(filepath.Separator)) < 3 || !filepath.IsLocal(folder) {
			t.Errorf("%+v is kept in %s", ref, folder)
		}
		folders[folder] = true
	}
	for want, ref := range map[string]Reference{
		"is not a URL":        {Repository: "s3://me:hunter2@bucket", Name: "a"},
		"no chart of":         {Repository: "https://me:hunter2@charts.invalid"},
		"the digest of chart": {Repository: "oci://registry.invalid/a", Digest: "sha256:../a"},
	} {
		expect(t, &Store{Dir: t.TempDir()}, ref, want)
	}
}
