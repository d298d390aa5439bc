package review

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// Each exemption is here twice: in Go, and in CEL for the API server, which must grant it while
// Usher is down. A test holds the two to the same answers.

// Exemptions keep Policies away from what a cluster needs to run and to be repaired.
type Exemptions struct {
	// Namespaces are skipped on built-in kinds, as kube-system always is.
	Namespaces []string
}

// exemptResources are group/resource pairs that no Policy applies to, with their subresources.
var exemptResources = []string{
	"/nodes",
	"coordination.k8s.io/leases",
	v1alpha1.GroupName + "/" + kinds.Policies.Resource,
	v1alpha1.GroupName + "/" + kinds.PolicyExceptions.Resource,
	v1alpha1.GroupName + "/clusterusagerecords",
	v1alpha1.GroupName + "/usagerecords",
}

// exemptGroups store nothing, or are never sent to webhooks. Usher itself asks for access
// reviews while it decides, so judging those could recurse.
var exemptGroups = []string{"admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"}

// exemptSubresources are group/subresource pairs: Usher's own records, and a namespace's finalizers.
var exemptSubresources = []string{v1alpha1.GroupName + "/status", "/finalize"}

// The audit's reports are exempt by their name, so that a policy on every kind cannot refuse the news of its own
// violations. Other tools' reports are judged.
const (
	reportsGroup = "openreports.io"
	// ReportName is that of each report which the audit writes.
	ReportName = "usher"
)

func isOwnReport(r *policy.Request) bool {
	return r.Resource.Group == reportsGroup && r.Name == ReportName
}

// AllNamespaces lists the exempt namespaces in order, with kube-system.
func (e Exemptions) AllNamespaces() []string {
	return slices.Compact(slices.Sorted(slices.Values(append([]string{metav1.NamespaceSystem}, e.Namespaces...))))
}

// Cover reports whether no Policy applies to a request.
func (e Exemptions) Cover(r *policy.Request) bool {
	group := r.Resource.Group
	return NeverMatched(group, r.Resource.Resource) || SubresourceNeverMatched(group, r.SubResource) || isOwnReport(r) || e.coverByNamespace(r)
}

// coverByNamespace reports whether a request is beyond the governed kinds' rules too.
func (e Exemptions) coverByNamespace(r *policy.Request) bool {
	return e.hasNamespace(r.Namespace) && slices.Contains(kinds.BuiltInGroups, r.Resource.Group)
}

func (e Exemptions) hasNamespace(name string) bool {
	return name == metav1.NamespaceSystem || slices.Contains(e.Namespaces, name)
}

// NeverMatched reports whether a resource is exempt in every namespace.
func NeverMatched(group, resource string) bool {
	return slices.Contains(exemptGroups, group) || slices.Contains(exemptResources, group+"/"+resource)
}

// SubresourceNeverMatched reports whether a subresource is exempt on every resource of a group.
func SubresourceNeverMatched(group, subresource string) bool {
	return subresource != "" && slices.Contains(exemptSubresources, group+"/"+subresource)
}

// Condition is CEL that is true for a request which the exemptions do not Cover.
func (e Exemptions) Condition() string {
	return fmt.Sprintf(`!(request.?resource.group.orValue('') in %s
 || request.?resource.group.orValue('') + '/' + request.resource.resource in %s
 || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in %s
 || request.?resource.group.orValue('') == %q && request.?name.orValue('') == %q
 || request.?namespace.orValue('') in %s && request.?resource.group.orValue('') in %s)`,
		CELList(exemptGroups), CELList(exemptResources), CELList(exemptSubresources), reportsGroup, ReportName,
		CELList(e.AllNamespaces()), CELList(kinds.BuiltInGroups))
}

// CELList writes values as a CEL list of strings.
func CELList[T ~string](values []T) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(string(value))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// onlyBookkeeping reports whether an update changes nothing but finalizers, owner references
// and what the server manages. No rule applies to it but guardRecords, so no object is ever trapped.
func onlyBookkeeping(r *policy.Request) bool {
	return r.Operation == admissionv1.Update && r.OldObject != nil &&
		reflect.DeepEqual(withoutBookkeeping(r.Object), withoutBookkeeping(r.OldObject))
}

var gatesField = fieldpath.MustParse("spec.schedulingGates")

// onlyRemovesGate reports whether an update does nothing but take Usher's gate off a pod. No policy
// may refuse that, or the pod would stay gated for ever.
func onlyRemovesGate(r *policy.Request) bool {
	gates, _ := gatesField.Get(r.OldObject).([]any)
	if len(gates) != 1 || !r.Is(kinds.Pods) || nameField.Get(gates[0]) != v1alpha1.GateReservation {
		return false
	}
	ungated := *r
	ungated.OldObject = gatesField.With(r.OldObject, nil)
	return onlyBookkeeping(&ungated)
}

func withoutBookkeeping(object map[string]any) map[string]any {
	metadata, _ := object["metadata"].(map[string]any)
	content := map[string]any{}
	maps.Copy(content, object)
	content["metadata"] = []any{metadata["labels"], metadata["annotations"]}
	return content
}

// NotBookkeeping is CEL that is false for an update which is only bookkeeping, and which its author may make.
var NotBookkeeping = `request.operation != 'UPDATE' || oldObject == null
 || object.?metadata.labels != oldObject.?metadata.labels
 || object.?metadata.annotations != oldObject.?metadata.annotations
 || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
 || oldObject.exists(k, k != 'metadata' && !(k in object))
 || ` + removesGuardedFinalizer()
