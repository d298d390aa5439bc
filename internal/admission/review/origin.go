package review

import (
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// resourcesWithOrigin have the annotation by which a restored object finds what is its own.
var resourcesWithOrigin = []schema.GroupResource{
	kinds.MemberClusters, kinds.ProvisioningRequests, kinds.Proxies, kinds.ProxyPools, kinds.ProxyProviders, kinds.Works,
}

var (
	annotationsField = fieldpath.MustParse("metadata.annotations")
	// OriginField is that annotation.
	OriginField   = annotationsField.Child(v1alpha1.AnnotationOrigin)
	takeOverField = annotationsField.Child(v1alpha1.AnnotationTakeOver)
)

// changesOrigin reports whether a request sets, changes or removes an object's record of its origin.
func changesOrigin(r *policy.Request) bool {
	return (r.Operation == admissionv1.Create || r.Operation == admissionv1.Update) && slices.ContainsFunc(resourcesWithOrigin, r.Is) &&
		!reflect.DeepEqual(OriginField.Get(r.Object), OriginField.Get(r.OldObject))
}

// onlyRecordsOrigin reports whether an update is how Usher's controllers store that record, and answer a
// request to take over. No policy may refuse it, nor take it as an occasion to change the spec.
func onlyRecordsOrigin(r *policy.Request) bool {
	if r.Operation != admissionv1.Update || OriginField.Get(r.Object) == nil || !slices.ContainsFunc(resourcesWithOrigin, r.Is) {
		return false
	}
	recorded := *r
	recorded.OldObject = OriginField.With(r.OldObject, OriginField.Get(r.Object))
	if takeOverField.Get(r.Object) == nil {
		recorded.OldObject = takeOverField.With(recorded.OldObject, nil)
	}
	return onlyBookkeeping(&recorded)
}
