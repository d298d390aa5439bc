package check

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
)

// judgeAsWritten judges an item under Options.AsWritten. Its kind need not be served.
func (c *checker) judgeAsWritten(ctx context.Context, it *item) {
	if it.err != nil {
		it.kind.Resource = it.gvk.GroupVersion().WithResource(apiserver.Plural(it.gvk.Kind))
	}
	request := c.creationOf(it, asWritten(it.data, it.key.Namespace))
	if c.Delete {
		request.Operation, request.Object, request.OldObject = admissionv1.Delete, nil, request.Object
	} else if c.Replaces != nil {
		request.Operation, request.OldObject = admissionv1.Update, asWritten(c.Replaces.JSON, it.key.Namespace)
	}
	object, verdict := c.mutate(ctx, request)
	it.note(it.result, verdict)
	c.keep(it, object)
	if !verdict.Denied() {
		request.Object = object
		it.note(it.result, c.reviewer.Validate(ctx, request))
	}
}

func asWritten(data []byte, namespace string) map[string]any {
	var object unstructured.Unstructured
	_ = json.Unmarshal(data, &object.Object) // A manifest's JSON is an object.
	object.SetNamespace(namespace)
	return object.Object
}
