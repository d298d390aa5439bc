package view_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
)

const configMapsPath = "/api/v1/configmaps"

var allConfigMaps = lookup.Query{Kind: corev1.SchemeGroupVersion.WithKind("ConfigMap")}

func lookedUp(name, value string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "team", "name": %q, "uid": %[1]q, "resourceVersion": "1"}, "data": {"k": %s}}`, name, value)
}

func configMapList(items ...string) string {
	return `{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"resourceVersion": "1"}, "items": [` + strings.Join(items, ",") + `]}`
}

// namesIn lists the names of all ConfigMaps, and after a colon those whose value is x.
func namesIn(t *testing.T, live *view.Live) (names string, _ error) {
	t.Helper()
	synctest.Wait()
	objects, err := live.Lookup(t.Context(), allConfigMaps)
	if err != nil {
		return "", err
	}
	found, err := objects.Where("data.k", "x")
	for _, list := range [][]any{objects.List(""), found} {
		for _, object := range list {
			names += object.(map[string]any)["metadata"].(map[string]any)["name"].(string)
		}
		names += ":"
	}
	return strings.TrimSuffix(names, ":"), err
}

func TestALookupFollowsItsWatchAndIsNeverFrozen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &apiServer{bodies: map[string]string{configMapsPath: configMapList(lookedUp("c", `"x"`), lookedUp("a", `"y"`))}}
		live := newLive(t, server)
		watches := live.WatchLookups(t.Context())
		watches.Keep("p", []lookup.Query{allConfigMaps})
		watches.Keep("q", []lookup.Query{allConfigMaps})
		require := func(want string) {
			t.Helper()
			if got, err := namesIn(t, live); got != want || err != nil {
				t.Fatalf("got %q and %v, want %q", got, err, want)
			}
		}
		require("ac:c")
		for _, step := range []struct{ event, name, value, want string }{
			{"ADDED", "b", `"x"`, "abc:bc"}, {"MODIFIED", "c", `"y"`, "abc:b"}, {"MODIFIED", "a", `"x"`, "abc:ab"}, {"DELETED", "b", `"x"`, "ac:a"},
		} {
			fmt.Fprintf(server.events, `{"type": %q, "object": %s}`, step.event, lookedUp(step.name, step.value))
			require(step.want)
		}
		watches.Keep("q", nil)
		require("ac:a")
		server.requireRequests(t, "GET "+configMapsPath)

		server.change(func() { server.status = http.StatusTooManyRequests })
		server.events.Close()
		if got, err := namesIn(t, live); !apierrors.IsTooManyRequests(err) {
			t.Errorf("once the watch has broken, got %q and %v", got, err)
		}
		server.change(func() { server.status = 0 })
		time.Sleep(time.Minute)
		require("ac:c")

		watches.Keep("p", nil)
		synctest.Wait()
		if _, err := fmt.Fprint(server.events, "{}"); err == nil {
			t.Error("the watch outlives its last policy")
		}
	})
}

func TestALookupThatIsNotSyncedIsNoEmptyList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &apiServer{bodies: map[string]string{configMapsPath: configMapList(lookedUp("a", `"x"`))}, held: make(chan struct{})}
		live := newLive(t, server)
		live.WatchLookups(t.Context())
		if got, err := namesIn(t, live); !errors.Is(err, lookup.ErrNotSynced) {
			t.Errorf("while the list is on its way, got %q and %v", got, err)
		}
		close(server.held)
		if got, err := namesIn(t, live); got != "a:a" || err != nil {
			t.Errorf("after that, got %q and %v", got, err)
		}
	})
}

func TestALookupIsBoundedByBytes(t *testing.T) {
	// It is short in JSON, and counts for over half of the limit once it is decoded.
	large := "[" + strings.Repeat("null,", 700_000) + "null]"
	synctest.Test(t, func(t *testing.T) {
		server := &apiServer{bodies: map[string]string{configMapsPath: configMapList(lookedUp("a", large))}}
		live := newLive(t, server)
		live.WatchLookups(t.Context())
		if got, err := namesIn(t, live); got != "a:" || err != nil {
			t.Fatalf("within the limit, got %q and %v", got, err)
		}
		synctest.Wait()
		fmt.Fprintf(server.events, `{"type": "ADDED", "object": %s}`, lookedUp("b", large))
		if got, err := namesIn(t, live); !errors.Is(err, lookup.ErrTooLarge) {
			t.Errorf("past it, got %q and %v", got, err)
		}
		server.change(func() { server.bodies[configMapsPath] = configMapList(lookedUp("a", large), lookedUp("b", large)) })
		if got, err := namesIn(t, newLive(t, server)); !errors.Is(err, lookup.ErrTooLarge) {
			t.Errorf("past it with no watch, got %q and %v", got, err)
		}
		server.change(func() { server.bodies[configMapsPath] = configMapList(lookedUp("b", `"x"`)) })
		time.Sleep(2 * time.Minute)
		if got, err := namesIn(t, live); got != "b:b" || err != nil {
			t.Errorf("within it again, got %q and %v", got, err)
		}
	})
}
