package webhooks

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/jsondiff"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// admitter turns the reviewer's verdicts into admission responses.
type admitter struct {
	reviewer *review.Reviewer
	failures *failureReporter
	// process tells this replica's answers to probes from those of the others.
	process string
}

func (a *admitter) validate(ctx context.Context, request policy.Request) (*admissionv1.AdmissionResponse, error) {
	if err := a.checkKind(&request); err != nil {
		return nil, err
	}
	return a.respond(&request, a.reviewer.Validate(ctx, request)), nil
}

func (a *admitter) mutate(ctx context.Context, request policy.Request) (*admissionv1.AdmissionResponse, error) {
	if err := a.checkKind(&request); err != nil {
		return nil, err
	}
	mutated, verdict := a.reviewer.Mutate(ctx, request)
	response := a.respond(&request, verdict)
	operations := jsondiff.Patch(request.Object, mutated)
	if !response.Allowed || len(operations) == 0 {
		return response, nil
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	return response, nil
}

func (a *admitter) respond(request *policy.Request, verdict review.Verdict) *admissionv1.AdmissionResponse {
	countFindings(&verdict)
	if !request.IsDryRun() {
		a.failures.report(request.Kind.Kind, verdict.Failures)
	}
	return responseFor(request, &verdict)
}

// checkKind refuses a review that the API server cannot have meant for Usher. One that no
// policy matches is not among them: its policy may have been deleted a moment ago.
func (a *admitter) checkKind(r *policy.Request) error {
	for i := range a.reviewer.Kinds {
		known := &a.reviewer.Kinds[i]
		if known.Type.Empty() || known.Resource != r.GetResource().GroupResource() || r.SubResource == kinds.ScaleSubresource {
			continue
		}
		sent, versions := schema.GroupVersionKind(r.Kind), append([]string{known.Type.Version}, known.OtherVersions...)
		if sent.GroupKind() != known.Type.GroupKind() || !slices.Contains(versions, sent.Version) {
			return badRequest("unknown kind %.200q for resource %s; send a %s in one of the versions %v", sent, r.Resource.Resource, known.Type.Kind, versions)
		}
		return nil
	}
	if len(a.reviewer.Policies().For(r.Resource.Resource)) > 0 {
		return nil
	}
	if _, err := a.reviewer.View.RESTMapper().KindFor(r.GetResource()); meta.IsNoMatchError(err) || r.Resource.Resource == "" {
		return badRequest("unknown kind %.200q: this cluster serves no resource %.200q", schema.GroupVersionKind(r.Kind), r.GetResource())
	}
	return nil
}
