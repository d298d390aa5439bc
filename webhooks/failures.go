package webhooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
)

// failureInterval is the least time between two writes about one generation of a policy.
const failureInterval = time.Minute

// failureReporter notes in a policy's status that it could not be evaluated. It works in the
// background, and drops reports before it would delay a request.
type failureReporter struct {
	client  client.Client
	pending chan failure
}

type failure struct {
	review.Failure
	kind string
}

func newFailureReporter(c client.Client) *failureReporter {
	return &failureReporter{client: c, pending: make(chan failure, 64)}
}

func (r *failureReporter) report(kind string, failures []review.Failure) {
	for _, f := range failures {
		select {
		case r.pending <- failure{f, kind}:
		default:
		}
	}
}

func (r *failureReporter) run(ctx context.Context) {
	written := map[*policy.Policy]time.Time{}
	for {
		select {
		case <-ctx.Done():
			return
		case f := <-r.pending:
			maps.DeleteFunc(written, func(_ *policy.Policy, at time.Time) bool { return time.Since(at) > failureInterval })
			if _, recent := written[f.Policy]; recent {
				continue
			}
			written[f.Policy] = time.Now()
			if err := r.write(ctx, f); client.IgnoreNotFound(err) != nil {
				log.FromContext(ctx).Error(err, "Could not record a failure in a policy's status", "policy", f.Policy.Name)
			}
		}
	}
}

func (r *failureReporter) write(ctx context.Context, f failure) error {
	before := &v1alpha1.Policy{ObjectMeta: metav1.ObjectMeta{Name: f.Policy.Name}}
	after := before.DeepCopy()
	after.Status.LastFailure = &v1alpha1.PolicyFailure{Time: metav1.Now(), Generation: f.Policy.Generation, Message: f.message()}
	return r.client.Status().Patch(ctx, after, client.MergeFrom(before))
}

// message leaves out the text of most errors, because it can quote the object, even a Secret.
func (f failure) message() string {
	cause := "the requester was shown the error"
	for _, safe := range []error{policy.ErrCost, policy.ErrTime, review.ErrWorkloadForbidden} {
		if errors.Is(f.Err, safe) {
			cause = safe.Error()
		}
	}
	return fmt.Sprintf("%s could not be evaluated on a %.63s: %s", cmp.Or(f.Rule, "the policy"), f.kind, cause)
}
