package apiserver

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	genericrequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/kubernetes/pkg/apis/batch"
	"k8s.io/kubernetes/pkg/apis/core"
)

// request is a write of a built-in kind on its way through the kind's strategy. It takes the steps of
// rest.BeforeCreate and rest.BeforeUpdate, which return their errors only as text, without the values.
type request struct {
	kind        Kind
	subresource string
	release     Release
	// object and old are in the internal version, and both are changed. old is nil on a create.
	object, old typedObject

	errs     field.ErrorList
	warnings []string
}

// AddWarning implements warning.Recorder.
func (r *request) AddWarning(_, text string) { r.warnings = append(r.warnings, text) }

// run prepares and validates the object. It fails only if there is no verdict.
func (r *request) run() (err error) {
	// An API server, too, survives a strategy that panics.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the API server's code failed on it: %v", cause)
		}
	}()
	// A manifest may leave its namespace to the request.
	if r.kind.Namespaced && r.object.GetNamespace() == "" {
		r.object.SetNamespace(metav1.NamespaceDefault)
		defer r.object.SetNamespace("")
	}
	// Strategies log what only their own authors can act on.
	ctx := warning.WithWarningRecorder(logr.NewContext(context.Background(), logr.Discard()), r)
	ctx = genericrequest.WithRequestInfo(genericrequest.WithNamespace(ctx, r.object.GetNamespace()), &genericrequest.RequestInfo{
		IsResourceRequest: true, APIGroup: r.kind.GVK.Group, APIVersion: r.kind.GVK.Version,
		Resource: r.kind.Resource.Resource, Subresource: r.subresource,
	})

	name := r.kind.GVK.GroupKind().String()
	strategy := strategies()[name]
	return r.release.withGates(func() {
		switch {
		case r.subresource != "":
			r.update(ctx, subresourceStrategies()[name+"/"+r.subresource])
		case strategy == nil:
			if validate := unstoredKinds[name].validate; validate != nil {
				r.errs = validate(ctx, r.object)
			}
		case r.old == nil:
			r.create(ctx, strategy)
		default:
			r.update(ctx, strategy)
		}
	})
}

func (r *request) create(ctx context.Context, strategy rest.RESTCreateStrategy) {
	stampNew(r.object)
	if service, ok := r.object.(*core.Service); ok {
		defer r.allocate(service, &core.Service{})()
	}
	strategy.PrepareForCreate(ctx, r.object)
	r.errs = append(r.errs, rest.ValidateCreate(ctx, r.object, boundedCreate{strategy, bounded{strategy}})...)
	if len(r.errs) == 0 {
		r.warnings = append(r.warnings, strategy.WarningsOnCreate(ctx, r.object)...)
		strategy.Canonicalize(r.object)
	}
}

func (r *request) update(ctx context.Context, strategy rest.RESTUpdateStrategy) {
	// An old object that comes from a file may lack what makes it the same object.
	defer r.object.SetResourceVersion(r.old.GetResourceVersion())
	r.old.SetResourceVersion(cmp.Or(r.old.GetResourceVersion(), "1"))
	r.old.SetName(r.object.GetName())
	r.old.SetNamespace(r.object.GetNamespace())
	stampStored(r.object, r.old)

	switch object := r.object.(type) {
	case *core.Service:
		defer r.allocate(object, r.old.(*core.Service))()
	case *batch.Job:
		keepGeneratedSelector(object, r.old.(*batch.Job))
	}
	strategy.PrepareForUpdate(ctx, r.object, r.old)
	r.errs = append(r.errs, rest.ValidateUpdate(ctx, r.object, r.old, boundedUpdate{strategy, bounded{strategy}})...)
	if len(r.errs) == 0 {
		r.warnings = append(r.warnings, strategy.WarningsOnUpdate(ctx, r.object, r.old)...)
		strategy.Canonicalize(r.object)
	}
}
