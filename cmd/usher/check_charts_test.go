package main

import (
	"net/http"
	"testing"

	"github.com/usher-k8s/usher/test/charttest"
)

func TestPullFillsTheCacheForLaterRuns(t *testing.T) {
	charttest.Isolate(t)
	published := t.TempDir()
	server := charttest.Serve(t, http.FileServer(http.Dir(published)))
	usher(t, files{"db/Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}", "db/templates/a.yaml": deployment("db", "{{ .Values.replicas }}")}, "version")
	charttest.Helm(t, "package", "db", "--destination", published)
	charttest.Helm(t, "repo", "index", published)
	all := files{
		"policy.yaml":      replicasPolicy,
		"shop/Chart.yaml":  "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: db, version: 1.x, repository: '" + server.URL + "'}]}",
		"shop/values.yaml": "db:\n  replicas: 5\n",
	}
	usher(t, all, "check .").expect(t, 2, "is not in the cache; run with --pull")
	if asked := server.Paths(); len(asked) > 0 {
		t.Errorf("without --pull, the server was asked for %v", asked)
	}
	const denial = "shop/values.yaml:2:3: denied: Deployment default/db"
	usher(t, all, "check --pull .").expect(t, 1, denial)
	server.Close()
	usher(t, all, "check .").expect(t, 1, denial)
	usher(t, all, "check --cache-dir other .").expect(t, 2, "is not in the cache")
	usher(t, all, "check --pull .").expect(t, 2, "cannot be pulled: the server cannot be reached")
}
