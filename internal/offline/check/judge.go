package check

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/report"
)

const maxRequestBytes = 3 << 20

var (
	nameField = fieldpath.MustParse("metadata.name")
	specField = fieldpath.MustParse("spec")
)

var errNoUser = view.Unknown("it reads request.userInfo; say who applies this with --as and --as-group")

// judge fills in an item's result, and returns the object as it would be stored.
func (c *checker) judge(ctx context.Context, it *item) map[string]any {
	if c.comparison != nil {
		return c.judgeInChange(ctx, it)
	}
	if c.AsWritten {
		c.judgeAsWritten(ctx, it)
		return nil
	}
	request, ok := c.requestFor(ctx, it)
	if !ok {
		return nil
	}
	if request.Operation == admissionv1.Delete {
		it.note(it.result, c.reviewer.Validate(ctx, request))
		return nil
	}
	if c.Subresource != "" {
		c.judgeSubresource(ctx, it, request)
		return nil
	}
	return c.judgeRequest(ctx, it, request).object
}

// judgement is how far a write got.
type judgement struct {
	// object is as it would be stored, or as the last step left it.
	object map[string]any
	// final is the request that validation got, or nil.
	final *policy.Request
}

// judgeRequest takes a write through the API server's steps. Like the server, it stops after one that leaves nothing sound to go on with.
func (c *checker) judgeRequest(ctx context.Context, it *item, request policy.Request) (j judgement) {
	result, submitted := it.result, request
	defer func() { c.explain(ctx, it, submitted, j.final) }()
	c.noteOverruled(it, &request)
	c.checkTemplates(ctx, it, request.Object)
	defer c.judgeByAuthorityAlone(ctx, it, request)
	object, verdict := c.admit(ctx, it, &request)
	it.note(result, verdict)
	c.keep(it, object)
	if object == nil || verdict.Denied() {
		return judgement{object: object}
	}
	stored, ok := c.prepare(it, result, it.named(object), request.OldObject)
	if !ok {
		return judgement{object: object}
	}

	request.Object, request.Name = stored, (&unstructured.Unstructured{Object: stored}).GetName()
	c.judgeByProposedCRD(ctx, it, request)
	c.applyPodSecurity(ctx, it, stored, request.OldObject)
	if it.source.Encrypted {
		request.Object = withoutCiphertext(request.Object)
	}
	final := c.withLedger(ctx, it, request, (*review.Reviewer).Validate)
	// A policy's own rules may rest on the defaults that it could not decide.
	final.Violations = slices.DeleteFunc(final.Violations, func(v review.Violation) bool { return slices.Contains(verdict.Unjudged, v.Policy) })
	it.noteAbout(request.Object, result, final)
	if len(verdict.Unjudged) == 0 {
		c.judgeByProposedParams(ctx, it, request)
	}
	c.judgeRelabelling(ctx, it, request)
	c.noteAmbiguous(ctx, it, request)
	return judgement{stored, &request}
}

// keep hands an item's mutated object to whoever asked for it.
func (c *checker) keep(it *item, object map[string]any) {
	if c.KeepObjects {
		keepObject(it.result, object)
	}
	if c.Admitted != nil {
		c.Admitted(object)
	}
}

// admit runs the mutating steps of admission. The object is nil if they leave none that can be read.
// After a webhook has changed a new pod, the API server runs its plugins again, and then the webhook.
func (c *checker) admit(ctx context.Context, it *item, request *policy.Request) (object map[string]any, verdict review.Verdict) {
	object, isNewPod := request.Object, it.gvk == podKind && request.Operation == admissionv1.Create
	var refusals []error
	for round := range 2 {
		if isNewPod {
			admitted, err := (&pod.Factory{Reader: c.files, Namespace: request.Namespace}).Admit(ctx, object)
			if err != nil {
				return nil, review.Verdict{Undecided: []string{err.Error()}}
			}
			unchanged := round > 0 && reflect.DeepEqual(admitted.Object, object)
			object, request.Gaps, refusals = admitted.Object, admitted.Gaps, admitted.Refusals
			if unchanged {
				break
			}
		}
		request.Object = object
		object, verdict = c.mutate(ctx, *request)
		if reflect.DeepEqual(object, request.Object) {
			break
		}
		var findings apiserver.Findings
		object, findings = c.files.server.Redefault(it.kind, object)
		it.noteServer(it.result, findings)
		if !isNewPod || object == nil || verdict.Denied() {
			break
		}
	}
	for _, refusal := range refusals {
		verdict.Deny(specField, "%v", refusal)
	}
	for _, gap := range request.Gaps {
		if c.Cluster != nil && apierrors.IsNotFound(gap) {
			verdict.Warn("the API server will refuse this pod until its %s exists: %v", gap.Kind, gap.Err)
		}
	}
	return object, verdict
}

// creationOf is the request that creates an item as object.
func (c *checker) creationOf(it *item, object map[string]any) policy.Request {
	request := policy.From(c.User, errNoUser).Creating(it.kind.Resource, it.gvk.Kind, it.key.Namespace, it.key.Name)
	if it.mayHaveVariables() || it.gvk.GroupKind() == requestKind.GroupKind() { // A request's templates are other objects.
		request.Conceal = concealVariables(it.source.Unresolved)
	}
	request.Object = object
	return request
}

func (c *checker) requestFor(ctx context.Context, it *item) (request policy.Request, ok bool) {
	object := c.decode(it, it.result)
	if object == nil {
		return request, false
	}
	request = c.creationOf(it, nil)

	var err error
	switch {
	case c.Delete:
		request.Operation, request.OldObject = admissionv1.Delete, object
		return request, true
	case c.Replaces != nil:
		if request.Object, request.OldObject = object, c.replacedObject(it); request.OldObject == nil {
			return request, false
		}
	default:
		if request.Object, request.OldObject, err = c.applyToStored(ctx, it, object); err != nil {
			it.result.Undecided = append(it.result.Undecided, err.Error())
			return request, false
		}
	}
	if request.OldObject != nil {
		request.Operation = admissionv1.Update
	}
	return request, true
}

// named gives an object with generateName a name of its own, the same in every run.
func (it *item) named(object map[string]any) map[string]any {
	u := unstructured.Unstructured{Object: object}
	prefix := u.GetGenerateName()
	if prefix == "" || u.GetName() != "" {
		return object
	}
	object, _ = nameField.Set(object, fmt.Sprintf("%.*s%05x", names.MaxGeneratedNameLength, prefix, it.position))
	return object
}

// decode returns nil for an object that cannot be judged further.
func (c *checker) decode(it *item, result *report.Result) map[string]any {
	if _, unread := errors.AsType[*apiserver.FetchError](it.err); unread {
		result.Undecided = append(result.Undecided, it.err.Error())
		return nil
	} else if it.err != nil {
		it.refuse(result, field.ErrorList{field.Invalid(field.NewPath("kind"), it.gvk.Kind, it.err.Error())})
		return nil
	}
	if len(it.data) > maxRequestBytes {
		var verdict review.Verdict
		verdict.Deny(nil, "is larger than the %d MiB that an API server takes in a request; split it", maxRequestBytes>>20)
		it.note(result, verdict)
		return nil
	}
	object, findings := c.files.decode(it, it.data)
	if !it.kind.Known {
		findings.Warnings = nil // noteUnknownKinds says it once for each kind.
	}
	it.noteServer(result, findings)
	c.secrets.learn(it.gvk.GroupKind(), object)
	return object
}

// prepare does the server's part between mutation and validation.
func (c *checker) prepare(it *item, result *report.Result, object, old map[string]any) (prepared map[string]any, ok bool) {
	prepared, findings := c.files.server.Prepare(it.kind, object, old)
	it.noteServer(result, findings)
	return prepared, prepared != nil && len(findings.Errors)+len(findings.Undecided) == 0
}
