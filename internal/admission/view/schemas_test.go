package view_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestSchemasFollowTheAPIServerWithinASecond(t *testing.T) {
	const index = "GET /openapi/v3"
	// publishing has a Widget with one field, in a document whose address changes with it.
	publishing := func(field string) map[string]string {
		return map[string]string{
			"/openapi/v3": `{"paths": {"apis/example.com/v1": {"serverRelativeURL": "/` + field + `"}}}`,
			"/" + field: `{"components": {"schemas": {"Widget": {"type": "object", "properties": {"` + field + `": {"type": "string"}},
				"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}]}}}}`,
		}
	}
	synctest.Test(t, func(t *testing.T) {
		server := &apiServer{}
		live := newLive(t, server)
		for _, step := range []struct {
			name      string
			after     time.Duration
			published map[string]string
			status    int
			want      string
			requests  []string
		}{
			{name: "before the CRD", want: "none", requests: []string{index}},
			{name: "at once after it", published: publishing("a"), want: "a", requests: []string{index, "GET /a"}},
			{name: "a change may go unnoticed", after: time.Second, published: publishing("b"), want: "a"},
			{name: "but not for longer", after: time.Nanosecond, published: publishing("b"), want: "b", requests: []string{index, "GET /b"}},
			{name: "no change needs only the index", after: time.Minute, published: publishing("b"), want: "b", requests: []string{index}},
			{name: "an error serves nothing stale", after: time.Minute, status: http.StatusForbidden, want: "error", requests: []string{index}},
			{name: "after the CRD", want: "none", requests: []string{index}},
		} {
			time.Sleep(step.after)
			server.bodies, server.status = step.published, step.status
			got := "none"
			if s, err := live.Schema(t.Context(), schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}); err != nil {
				got = "error"
			} else if s != nil {
				got = strings.Join(s.Root().Fields(), " ")
			}
			if got != step.want {
				t.Errorf("%s: got %s, want %s", step.name, got, step.want)
			}
			server.requireRequests(t, step.requests...)
		}
	})
}
