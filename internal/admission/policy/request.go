package policy

import (
	"reflect"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// Request is an admission request with its objects decoded. Nothing changes those in place:
// a mutation gives a new object that shares the untouched parts.
type Request struct {
	admissionv1.AdmissionRequest
	Object, OldObject map[string]any
	// Predecessor is what a create takes the place of, such as the pod of a workload's old template.
	// Its violations count as existing ones.
	Predecessor map[string]any
	// UnknownUser is what an expression gets for request.userInfo and authorizer, if it is set.
	UnknownUser error

	// Gaps are the parts of Object, a pod, that are only guessed. An expression that reads one fails.
	Gaps pod.Gaps
	// Conceal, if set, returns an object as expressions get it, with an error in place of what is not final.
	Conceal func(map[string]any) map[string]any

	// Exempt means that none of Usher's policies applies.
	Exempt bool
	// Simulated means that no API server gets this request. It stands for part of another.
	Simulated bool
	// Incidental means that the sender only adjusts what someone else made, as an autoscaler or
	// kubectl debug does. It answers for what it changes, and not for who it is or when it asks.
	Incidental bool
	// Stored means that the object exists already, and is only being judged as if it were written.
	Stored bool
}

// Creating returns the same user's request to create an object, which is yet to be filled in.
func (r *Request) Creating(resource schema.GroupVersionResource, kind, namespace, name string) Request {
	create := Request{AdmissionRequest: r.AdmissionRequest, UnknownUser: r.UnknownUser, Conceal: r.Conceal}
	create.Kind, create.Resource = metav1.GroupVersionKind(resource.GroupVersion().WithKind(kind)), metav1.GroupVersionResource(resource)
	create.RequestKind, create.RequestResource = new(create.Kind), new(create.Resource)
	create.Operation, create.Namespace, create.Name = admissionv1.Create, namespace, name
	if create.Is(kinds.Namespaces) {
		create.Namespace = name
	}
	return create
}

func (r *Request) concealed(object map[string]any) map[string]any {
	if r.Conceal == nil || object == nil {
		return object
	}
	return r.Conceal(object)
}

// From returns a request that has only its user, or if that is nil, why the user is unknown.
func From(user *authenticationv1.UserInfo, unknown error) *Request {
	r := &Request{AdmissionRequest: admissionv1.AdmissionRequest{DryRun: new(false)}, UnknownUser: unknown}
	if user != nil {
		r.UserInfo, r.UnknownUser = *user, nil
	}
	return r
}

// GetName is the name of the object, which is empty while it is yet to be generated.
func (r *Request) GetName() string { return r.Name }

// GetNamespace is the namespace of the request.
func (r *Request) GetNamespace() string { return r.Namespace }

// GetResource is the resource in the version that the objects are in.
func (r *Request) GetResource() schema.GroupVersionResource {
	return schema.GroupVersionResource(r.Resource)
}

// GetSubresource is the subresource, if any.
func (r *Request) GetSubresource() string { return r.SubResource }

// Is reports whether the request is for resource itself, and not for a subresource of it.
func (r *Request) Is(resource schema.GroupResource) bool {
	return r.SubResource == "" && r.GetResource().GroupResource() == resource
}

// replaced is the object whose violations the request may keep, or nil.
func (r *Request) replaced() map[string]any {
	if r.Operation == admissionv1.Update && !r.Stored {
		return r.OldObject
	}
	return r.Predecessor
}

// Unchanged reports whether this is an update that leaves the value at path alone.
func (r *Request) Unchanged(path fieldpath.Path) bool {
	return r.Operation == admissionv1.Update && reflect.DeepEqual(path.Get(r.Object), path.Get(r.OldObject))
}

// IsDryRun reports whether nothing will be stored.
func (r *Request) IsDryRun() bool { return r.DryRun != nil && *r.DryRun }

// User is the requester.
func (r *Request) User() user.Info {
	info := &user.DefaultInfo{Name: r.UserInfo.Username, UID: r.UserInfo.UID, Groups: r.UserInfo.Groups, Extra: map[string][]string{}}
	for key, values := range r.UserInfo.Extra {
		info.Extra[key] = values
	}
	return info
}
