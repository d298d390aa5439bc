package review_test

import (
	"slices"
	"testing"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestAnAuditCountsWhatItCannotJudge(t *testing.T) {
	for name, tc := range map[string]struct{ spec, object string }{
		"the rights of an unknown user": {
			`validations: [{expression: "authorizer.requestResource.check('approve').allowed()"}]`, fixture.Widget("spec: {}"),
		},
		"a pod whose defaults cannot be read": {
			fixture.PolicyOn("pods", "CREATE", `validations: [{expression: "false"}]`),
			"{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {template: {spec: {containers: [{name: a, image: a}]}}}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fixture.NewView(t)
			cluster.Access, cluster.Errors = fixture.Granting(), map[string]error{"LimitRange": fixture.ErrAway}
			reviewer, request := newReviewer(t, []string{tc.spec}), fixture.Request(t, tc.object, "")
			reviewer.View, request.UnknownUser = cluster, view.Unknown("nobody is asking")
			p := reviewer.Policies().Get("a")
			verdict := reviewer.Audit(t.Context(), request, policy.NewSet(p))
			if len(verdict.Violations) > 0 || !slices.Contains(verdict.Matched, p) || !slices.Contains(verdict.Unjudged, p.Name) {
				t.Errorf("got %q, with %d matched and %q unjudged", fixture.Lines(verdict), len(verdict.Matched), verdict.Unjudged)
			}
		})
	}
}
