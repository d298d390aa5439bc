package view_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestEachQuestionOfAccessIsPutToTheAPIServer(t *testing.T) {
	const path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
	question := authorizer.AttributesRecord{
		User: &user.DefaultInfo{Name: "alice", Groups: []string{"team"}}, ResourceRequest: true, Verb: "get", Resource: "secrets", Namespace: "ops", Name: "s",
	}
	want := authorizationv1.SubjectAccessReviewSpec{
		User: "alice", Groups: []string{"team"}, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "secrets", Namespace: "ops", Name: "s"},
	}
	// The clock stands still, so an answer that was kept for any time at all would be seen.
	synctest.Test(t, func(t *testing.T) {
		server, start := &apiServer{}, time.Now()
		access, err := newLive(t, server).Authorizer()
		if err != nil {
			t.Fatal(err)
		}
		for _, allowed := range []bool{false, true, false} {
			server.bodies = map[string]string{path: map[bool]string{false: "{}", true: `{"status": {"allowed": true}}`}[allowed]}
			if decision, _, err := access.Authorize(t.Context(), question); (decision == authorizer.DecisionAllow) != allowed || err != nil {
				t.Errorf("got %v and %v, when the API server says %t", decision, err, allowed)
			}
			server.requireRequests(t, "POST "+path)
		}
		if diff := cmp.Diff(want, fixture.Typed[authorizationv1.SubjectAccessReview](t, server.posted).Spec); diff != "" {
			t.Errorf("the review (-want +got):\n%s", diff)
		}

		server.status = http.StatusInternalServerError
		decision, _, err := access.Authorize(t.Context(), question)
		if decision == authorizer.DecisionAllow || !apierrors.IsInternalError(err) || !strings.HasPrefix(err.Error(), "asking what alice may do: ") || time.Since(start) > 0 {
			t.Errorf("from a server that fails, got %v and %v after %s", decision, err, time.Since(start))
		}
	})
}

func TestWhoAmI(t *testing.T) {
	server := &apiServer{bodies: map[string]string{"/apis/authentication.k8s.io/v1/selfsubjectreviews": `{"status": {"userInfo": {"username": "alice"}}}`}}
	live := newLive(t, server)
	if got, err := live.WhoAmI(t.Context()); err != nil || got.Username != "alice" {
		t.Errorf("got %v and %v", got, err)
	}
	server.status = http.StatusUnauthorized
	if _, err := live.WhoAmI(t.Context()); !apierrors.IsUnauthorized(err) {
		t.Errorf("with bad credentials, got %v", err)
	}
}
