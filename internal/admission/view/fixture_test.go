package view_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/paged"
	"github.com/usher-k8s/usher/test/fixture"
)

// apiServer is a transport that answers by itself. It opens no socket, so it works under synctest.
type apiServer struct {
	mu sync.Mutex
	// bodies maps a path to its JSON. Any other path has an empty object.
	bodies map[string]string
	// status, if set, is the code of every answer.
	status int
	// requests has the method, path and selectors of each request but the watches, and posted the last body.
	requests []string
	posted   string
	// events is the stream of the latest watch.
	events *io.PipeWriter
	// held, if set, delays every answer until it is closed.
	held chan struct{}
}

func (s *apiServer) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.held != nil {
		<-s.held
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	query := r.URL.Query()
	if !query.Has("watch") {
		s.requests = append(s.requests, strings.TrimSpace(r.Method+" "+r.URL.Path+" "+query.Get("labelSelector")+query.Get("fieldSelector")))
	}
	if r.Body != nil {
		posted, _ := io.ReadAll(r.Body)
		s.posted = string(posted)
	}
	body, known := s.bodies[r.URL.Path]
	if !known {
		body = "{}"
	}
	response := &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body)), Request: r,
	}
	switch {
	case query.Has("sendInitialEvents"):
		response.StatusCode = http.StatusBadRequest // It streams no lists.
	case s.status != 0:
		response.StatusCode = s.status
	case query.Has("watch"):
		response.Body, s.events = io.Pipe()
	}
	return response, nil
}

func (s *apiServer) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

// requireRequests checks the requests since it was last called.
func (s *apiServer) requireRequests(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if diff := cmp.Diff(want, s.requests); diff != "" {
		t.Errorf("the requests (-want +got):\n%s", diff)
	}
	s.requests = nil
}

func newLive(t *testing.T, server *apiServer) *view.Live {
	t.Helper()
	config := &rest.Config{Host: "http://127.0.0.1", Transport: server, WrapTransport: paged.Transport, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	live, err := view.NewLive(config, client.Options{Scheme: kinds.Scheme(), Mapper: new(fixture.View).RESTMapper()})
	if err != nil {
		t.Fatal(err)
	}
	return live
}
