package action

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

type (
	comment struct {
		ID   int    `json:"id"`
		Body string `json:"body"`
		User user   `json:"user"`
	}
	user struct {
		Login string `json:"login"`
	}
)

// pullRequest serves the comments of one pull request as GitHub's API does. A comment's ID is its index.
type pullRequest struct {
	mu       sync.Mutex
	comments []comment
}

func servePullRequest(t *testing.T, j *job) *pullRequest {
	t.Helper()
	for _, tool := range []string{"curl", "jq"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip(err)
		}
	}
	p, mux := &pullRequest{comments: []comment{}}, http.NewServeMux()
	mux.HandleFunc("GET /repos/acme/shop/issues/7/comments", func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		size, _ := strconv.Atoi(r.FormValue("per_page"))
		_ = json.NewEncoder(w).Encode(p.comments[min((page-1)*size, len(p.comments)):min(page*size, len(p.comments))])
	})
	mux.HandleFunc("POST /repos/acme/shop/issues/7/comments", func(_ http.ResponseWriter, r *http.Request) {
		p.comments = append(p.comments, comment{ID: len(p.comments), User: user{"github-actions[bot]"}})
		_ = json.NewDecoder(r.Body).Decode(&p.comments[len(p.comments)-1])
	})
	mux.HandleFunc("PATCH /repos/acme/shop/issues/comments/{id}", func(_ http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		_ = json.NewDecoder(r.Body).Decode(&p.comments[id])
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer the-token" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		p.edit(func() { mux.ServeHTTP(w, r) })
	}))
	t.Cleanup(server.Close)
	j.api = server.URL
	return p
}

func (p *pullRequest) edit(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func TestOneCommentIsKeptUpToDate(t *testing.T) {
	j := deniedJob(t)
	p := servePullRequest(t, j)
	expect := func(status, count int, last string) {
		t.Helper()
		got := j.run(t, "check", "comment", "verdict")
		p.edit(func() {
			if got != status || len(p.comments) != count {
				t.Fatalf("exit status %d and %d comments, want %d and %d:\n%s", got, len(p.comments), status, count, j.log)
			}
			wantIn(t, p.comments[count-1].Body, last, read(t, j.output("markdown")))
		})
	}
	expect(1, 1, "Usher: denied")

	// People's copies of the comment push it to the second page.
	p.edit(func() {
		ours := p.comments[0]
		p.comments = nil
		for id := range 120 {
			p.comments = append(p.comments, comment{id, ours.Body, user{"jo"}})
		}
		p.comments = append(p.comments, comment{120, ours.Body, ours.User})
	})
	write(t, filepath.Join(j.workspace, "my apps/pod.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
	expect(0, 121, "Usher: admitted")

	j.values["inputs.args"] = "--namespace=staging"
	expect(0, 122, "Usher: admitted")
}

func TestRefusedCommentChangesNoVerdict(t *testing.T) {
	j := deniedJob(t)
	servePullRequest(t, j)
	j.values["github.token"], j.values["inputs.args"] = "a-forks-token", "--exempt-namespaces=default"
	if status := j.run(t, "check", "comment", "verdict"); status != 0 {
		t.Errorf("exit status %d:\n%s", status, j.log)
	}
	wantIn(t, j.log, "::warning title=usher check::Could not comment")
}
