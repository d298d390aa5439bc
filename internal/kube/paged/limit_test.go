package paged

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestPagesAreBoundedByBytes(t *testing.T) {
	// Large objects follow small ones, so no page foretells them. One of them is larger than a page.
	sizes := make([]int, 1000)
	for i := 200; i < 210; i++ {
		sizes[i] = 1 << 20
	}
	sizes[205] = maxPageBytes + 1
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		from, _ := strconv.Atoi(r.FormValue("continue"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		to, next := min(from+limit, len(sizes)), ""
		if to < len(sizes) {
			next = strconv.Itoa(to)
		}
		var items []string
		for i := from; i < to; i++ {
			items = append(items, fmt.Sprintf(`{"metadata": {"name": "%d", "namespace": "page-%d"}, "data": {"a": "%s"}}`, i, from, strings.Repeat("x", sizes[i])))
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"continue": %q}, "items": [%s]}`, next, strings.Join(items, ","))
	}))
	defer server.Close()
	c, err := client.New(&rest.Config{Host: server.URL, QPS: -1, WrapTransport: Transport}, client.Options{Mapper: testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)})
	if err != nil {
		t.Fatal(err)
	}

	visited, bytesByPage := 0, map[string]int{}
	err = Each(t.Context(), c, "", &corev1.ConfigMapList{}, 100, func(object runtime.Object) error {
		configMap := object.(*corev1.ConfigMap)
		before := bytesByPage[configMap.Namespace]
		bytesByPage[configMap.Namespace] += len(configMap.Data["a"])
		if configMap.Name != strconv.Itoa(visited) || before > 0 && bytesByPage[configMap.Namespace] > maxPageBytes {
			t.Errorf("object %d is %s, in a page of %d bytes", visited, configMap.Name, bytesByPage[configMap.Namespace])
		}
		visited++
		return nil
	})
	if err != nil || visited != len(sizes) || requests.Load() > 30 {
		t.Errorf("got %v after %d objects and %d requests", err, visited, requests.Load())
	}
}
