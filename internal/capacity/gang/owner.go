package gang

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// Ref names one object for as long as it exists.
type Ref struct {
	schema.GroupVersionKind
	types.NamespacedName
	UID types.UID
}

// String is the kind and the name.
func (r Ref) String() string { return r.Kind + " " + r.Name }

// ControllerOf is the zero Ref for an object that has no controller.
func ControllerOf(object metav1.Object) Ref {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return Ref{}
	}
	return Ref{schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), types.NamespacedName{Namespace: object.GetNamespace(), Name: owner.Name}, owner.UID}
}

// Owners reads the controllers of a gang's pods.
type Owners struct {
	Reader    client.Reader
	Mapper    meta.RESTMapper
	Workloads *pod.Workloads
}

// ErrGone means that an owner has been deleted, so that its pods soon will be.
var ErrGone = errors.New("the owner no longer exists")

// maxDepth is the longest chain, which is a LeaderWorkerSet's, with room for custom kinds above it.
const maxDepth = 8

var podKind = schema.GroupKind{Kind: "Pod"}

// GangOf returns the highest workload that is a gang, from ref up through its controllers, or the zero
// Ref. Operators copy labels to what they make, so a lower one may have the label too.
func (o Owners) GangOf(ctx context.Context, ref Ref) (found Ref, _ error) {
	var below schema.GroupKind
	for range maxDepth {
		kind, err := o.KindOf(ref)
		if err != nil {
			return Ref{}, err
		}
		// A LeaderWorkerSet's leader pod owns the StatefulSet of its workers.
		isLeader := ref.GroupKind() == podKind && below == StatefulSet
		if !isLeader && (kind == nil || kind.GroupKind == CronJob) {
			break
		}
		owner := &metav1.PartialObjectMetadata{}
		switch err := o.Get(ctx, ref, owner); {
		case apierrors.IsForbidden(err) && found != Ref{}:
			return found, nil
		case err != nil:
			return Ref{}, err
		case !isLeader && CanBe(kind) && Is(owner):
			found = ref
		}
		below, ref = ref.GroupKind(), ControllerOf(owner)
	}
	return found, nil
}

// KindOf returns nil for an object that is no workload.
func (o Owners) KindOf(ref Ref) (*pod.WorkloadKind, error) {
	// To ask about a kind that the mapper lacks costs a discovery, and a tenant chooses the kind.
	if ref.Kind == "" || !slices.ContainsFunc(o.Workloads.Resources(), func(r schema.GroupResource) bool { return r.Group == ref.Group }) {
		return nil, nil
	}
	mapping, err := o.Mapper.RESTMapping(ref.GroupKind(), ref.Version)
	if meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("looking up the kind %s: %w", ref.Kind, err)
	}
	return o.Workloads.For(mapping.Resource.GroupResource(), ref.Kind), nil
}

// Get reads the object that ref names, and no later one of its name.
func (o Owners) Get(ctx context.Context, ref Ref, into client.Object) error {
	into.GetObjectKind().SetGroupVersionKind(ref.GroupVersionKind)
	switch err := o.Reader.Get(ctx, ref.NamespacedName, into); {
	case apierrors.IsNotFound(err), err == nil && into.GetUID() != ref.UID:
		return ErrGone
	case err != nil:
		return fmt.Errorf("reading %s: %w", ref, err)
	}
	return nil
}
