package charttest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const token = "the-token"

var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|tags)/(.+)$`)

// Registry is as much of an OCI registry as Helm needs. Like the public ones, it wants a token for
// everything, and lists tags in pages.
type Registry struct {
	// Password, if it is set, is needed for a token.
	Password string

	lock sync.Mutex
	// content is by digest, and tags map a repository's tags to digests.
	content map[string][]byte
	tags    map[string]map[string]string
}

// Put stores content, and returns its digest.
func (g *Registry) Put(data []byte) string {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
	g.Replace(digest, data)
	return digest
}

// Replace stores content under a digest that need not be its own.
func (g *Registry) Replace(digest string, data []byte) {
	g.lock.Lock()
	defer g.lock.Unlock()
	if g.content == nil {
		g.content, g.tags = map[string][]byte{}, map[string]map[string]string{}
	}
	g.content[digest] = data
}

// Push stores a chart's archive under a tag, and returns the manifest's digest.
func (g *Registry) Push(repository, tag string, archive []byte) string {
	return g.Tag(repository, tag, fmt.Appendf(nil,
		`{"schemaVersion":2,"layers":[{"mediaType":"application/vnd.cncf.helm.chart.content.v1.tar+gzip","digest":%q,"size":%d}]}`, g.Put(archive), len(archive)))
}

// Tag stores a manifest, and returns its digest.
func (g *Registry) Tag(repository, tag string, manifest []byte) string {
	digest := g.Put(manifest)
	g.lock.Lock()
	defer g.lock.Unlock()
	if g.tags[repository] == nil {
		g.tags[repository] = map[string]string{}
	}
	if tag != digest {
		g.tags[repository][tag] = digest
	}
	return digest
}

func (g *Registry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	parts := route.FindStringSubmatch(r.URL.Path)
	switch {
	case r.URL.Path == "/token":
		if _, password, _ := r.BasicAuth(); g.Password != "" && password != g.Password && r.PostFormValue("password") != g.Password {
			http.Error(w, "wrong password "+password, http.StatusUnauthorized)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]string{"token": token, "access_token": token})
	case r.Header.Get("Authorization") != "Bearer "+token:
		scheme := "http"
		if r.TLS != nil {
			scheme = "https"
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s://%s/token",service="test"`, scheme, r.Host))
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodPost:
		w.Header().Set("Location", r.URL.Path+"1")
		w.WriteHeader(http.StatusAccepted)
	case parts == nil:
	case r.Method == http.MethodPut:
		data, _ := io.ReadAll(r.Body) // The client checks the digest.
		if parts[2] == "manifests" {
			g.Tag(parts[1], parts[3], data)
		}
		w.Header().Set("Docker-Content-Digest", g.Put(data))
		w.WriteHeader(http.StatusCreated)
	default:
		g.get(w, r, parts[1], parts[2], parts[3])
	}
}

func (g *Registry) get(w http.ResponseWriter, r *http.Request, repository, kind, reference string) {
	g.lock.Lock()
	defer g.lock.Unlock()
	if kind == "tags" {
		tags := slices.DeleteFunc(slices.Sorted(maps.Keys(g.tags[repository])), func(tag string) bool { return tag <= r.FormValue("last") })
		if len(tags) > 2 {
			tags = tags[:2]
			w.Header().Set("Link", fmt.Sprintf(`<%s?last=%s>; rel="next"`, r.URL.Path, tags[1]))
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"tags": tags})
		return
	}
	if !strings.Contains(reference, ":") {
		reference = g.tags[repository][reference]
	}
	data, found := g.content[reference]
	if !found {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Docker-Content-Digest", reference)
	w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	_, _ = w.Write(data)
}
