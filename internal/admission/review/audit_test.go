package review

import (
	"context"
	"errors"
	"slices"
	"testing"

	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
)

// strictView grants nobody anything, and can list nothing.
type strictView struct{ view.View }

func (strictView) Authorizer() (authorizer.UnconditionalAuthorizer, error) {
	return authorizerfactory.NewAlwaysDenyAuthorizer(), nil
}

func (strictView) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errors.New("the API server is away")
}

func TestAnAuditCountsWhatItCannotJudge(t *testing.T) {
	for name, tc := range map[string]struct{ spec, object string }{
		"the rights of an unknown user": {
			`validations: [{expression: "authorizer.requestResource.check('approve').allowed()"}]`, widget("spec: {}"),
		},
		"a pod whose defaults cannot be read": {
			policyOn("pods", "CREATE", `validations: [{expression: "false"}]`), deployment("name: d", "app"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			reviewer, request := newReviewer(t, []string{tc.spec}), requestFor(t, tc.object, "")
			reviewer.View, request.UnknownUser = strictView{reviewer.View}, view.Unknown("nobody is asking")
			p := reviewer.Policies().Get("a")
			verdict := reviewer.Audit(t.Context(), request, map[*policy.Policy]bool{p: true})
			if len(verdict.Violations) > 0 || !slices.Contains(verdict.Matched, p) || !slices.Contains(verdict.Unjudged, p.Name) {
				t.Errorf("got %q, with %d matched and %q unjudged", lines(verdict), len(verdict.Matched), verdict.Unjudged)
			}
		})
	}
}
