package check

import (
	"context"
	"maps"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

var statusField = fieldpath.MustParse("status")

// judgeSubresource judges a request for Options.Subresource. request is the one that would write the item itself.
func (c *checker) judgeSubresource(ctx context.Context, it *item, request policy.Request) {
	kind, subresource, err := it.kind.Through(c.Subresource)
	if err != nil {
		c.addError(err)
		return
	}
	request.SubResource, request.RequestSubResource, request.Operation = c.Subresource, c.Subresource, subresource.Operation
	if subresource.Body.Empty() {
		it.kind = kind
		c.judgeRequest(ctx, it, request)
		return
	}

	request.Kind = metav1.GroupVersionKind(subresource.Body)
	request.RequestKind = new(request.Kind)
	if request.Object, request.OldObject, err = kind.DecodeBody(subresource, c.Body, request.Object); err != nil {
		c.addError(err)
		return
	}
	if request.Operation != admissionv1.Connect {
		var verdict review.Verdict
		request.Object, verdict = c.mutate(ctx, request)
		if it.note(it.result, verdict); verdict.Denied() {
			return
		}
	}
	c.keep(it, request.Object)
	it.note(it.result, c.withLedger(ctx, it, request, (*review.Reviewer).Validate))
}

// replacedObject returns Options.Replaces as a server would have stored it, or nil. A create drops
// the status, so what the object has of one is put back.
func (c *checker) replacedObject(it *item) map[string]any {
	written := c.decode(c.files.newItem(c.Replaces), it.result)
	if written == nil {
		return nil
	}
	stored, _ := c.files.server.Prepare(it.kind, written, nil)
	if stored == nil {
		stored = written
	}
	writtenStatus, _ := statusField.Get(written).(map[string]any)
	if len(writtenStatus) == 0 {
		return stored
	}
	status := map[string]any{}
	if initial, ok := statusField.Get(stored).(map[string]any); ok {
		maps.Copy(status, initial)
	}
	maps.Copy(status, writtenStatus)
	return statusField.With(stored, status)
}
