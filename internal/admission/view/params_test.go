package view_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view"
)

func TestParametersComeFromAWatchForAsLongAsItWorks(t *testing.T) {
	const path = "/api/v1/namespaces/team/configmaps"
	configMap := func(version string) string {
		return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "team", "name": "c", "resourceVersion": "` + version + `"}}`
	}
	// Each read gives the version of the one ConfigMap.
	for selector, read := range map[string]func(*testing.T, view.View) (string, error){
		"metadata.name=c": func(t *testing.T, v view.View) (string, error) {
			object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap"}}
			err := v.Get(t.Context(), client.ObjectKey{Namespace: "team", Name: "c"}, object)
			return object.GetResourceVersion(), err
		},
		"a=b": func(t *testing.T, v view.View) (string, error) {
			list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMapList"}}
			if err := v.List(t.Context(), list, client.InNamespace("team"), client.MatchingLabels{"a": "b"}); err != nil || len(list.Items) != 1 {
				return "", err
			}
			return list.Items[0].GetResourceVersion(), nil
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &apiServer{bodies: map[string]string{
				path:        `{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"resourceVersion": "1"}, "items": [` + configMap("1") + `]}`,
				path + "/c": configMap("1"),
			}}
			live := newWatchingLive(t, server, new(struct{ client.Reader }))
			requireVersion := func(want string) {
				t.Helper()
				if got, err := read(t, live); got != want || err != nil {
					t.Fatalf("%s: got version %q and %v, want %s", selector, got, err, want)
				}
				synctest.Wait()
			}

			// The first read starts a watch of just what it asks for.
			requireVersion("1")
			server.change(func() {
				for _, request := range server.requests {
					if request != "GET "+path+"/c" && request != "GET "+path+" "+selector {
						t.Errorf("it asks for more than %s: %s", selector, request)
					}
				}
				server.requests = nil
			})

			fmt.Fprintf(server.events, `{"type": "MODIFIED", "object": %s}`, configMap("2"))
			synctest.Wait()
			requireVersion("2")
			server.requireRequests(t)

			// An informer would keep trying after this error, and serve what it has meanwhile.
			server.change(func() { server.status = http.StatusTooManyRequests })
			server.events.Close()
			synctest.Wait()
			if got, err := read(t, live); !apierrors.IsTooManyRequests(err) {
				t.Errorf("%s: once the watch has broken, got version %q and %v", selector, got, err)
			}
		})
	}
}

func TestParametersAreBoundedByBytes(t *testing.T) {
	const path = "/api/v1/namespaces/team/configmaps"
	large := func(name string) string {
		return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "` + name + `", "uid": "` + name + `"}, "data": {"a": "` + strings.Repeat("x", 5<<20) + `"}}`
	}
	listOf := func(items ...string) string {
		return `{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"resourceVersion": "1"}, "items": [` + strings.Join(items, ",") + `]}`
	}
	synctest.Test(t, func(t *testing.T) {
		server := &apiServer{bodies: map[string]string{path: listOf(large("a"))}}
		live := newWatchingLive(t, server, new(struct{ client.Reader }))
		read := func() error {
			defer synctest.Wait()
			list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMapList"}}
			return live.List(t.Context(), list, client.InNamespace("team"), client.MatchingLabels{"a": "b"}, view.Parameters)
		}
		if err := read(); err != nil {
			t.Fatal(err)
		}

		server.change(func() { server.bodies[path], server.requests = listOf(large("a"), large("b")), nil })
		fmt.Fprintf(server.events, `{"type": "ADDED", "object": %s}`, large("b"))
		synctest.Wait()
		if err := read(); err == nil || !strings.Contains(err.Error(), "larger than 8 MiB") {
			t.Errorf("past the limit: got %v", err)
		}
		// The watch stays off, and so does not list them again.
		server.requireRequests(t, "GET "+path+" a=b")

		server.change(func() { server.bodies[path] = listOf(large("a")) })
		if err := read(); err != nil {
			t.Errorf("within the limit again: %v", err)
		}
	})
}
