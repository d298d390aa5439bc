package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// pods charges a pod at each write that can raise what it holds: its creation, a resize, the lifting
// of someone else's last scheduling gate, and a move to another request.
var pods = review.Kind{
	Resource: kinds.Pods,
	Mutating: []review.Match{{
		PerBudget: mayAskOf, Operations: creates, Optional: true,
		Conditions: []string{"!has(object.metadata.name)", isControlled, "!" + isGated("object")},
	}},
	Validating: []review.Match{
		{PerBudget: mayAskOf, Conditions: []string{"!" + isGated("object"), "oldObject == null || " + isGated("oldObject") + " || " +
			anyConsumeAnnotation("object.metadata.?annotations[?%[1]q] != oldObject.metadata.?annotations[?%[1]q]")}},
		{PerBudget: mayAskOf, Subresource: "resize", Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update}},
	},
	Mutate: nameRetry,
	Charge: chargePod,
}

const isControlled = "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))"

func isGated(pod string) string {
	return fmt.Sprintf("%s.spec.?schedulingGates.orValue([]).exists(gate, gate.name != %q)", pod, v1alpha1.GateReservation)
}

// mayAskOf is CEL for a pod that may ask for something that a budget limits. By then the API server has
// copied its limits to its missing requests.
func mayAskOf(b *v1alpha1.Budget) string {
	names := slices.DeleteFunc(budget.Counted(b), budget.IsProxies)
	switch {
	case len(names) == 0:
		return review.Never
	case slices.Contains(names, corev1.ResourcePods):
		return ""
	}
	limited, claims := "name in "+review.CELList(names), ""
	if budget.LimitsClasses(b) {
		limited += " || name.contains('/')"
	} else if budget.LimitsDevices(b) {
		limited += fmt.Sprintf(" || name.startsWith(%q)", resourcev1.ResourceDeviceClassPrefix)
	}
	if budget.LimitsDevices(b) {
		claims = " || has(object.spec.resourceClaims)"
	}
	return fmt.Sprintf(`(object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([]) + [object.spec]).exists(c,
 c.?resources.requests.orValue({}).exists(name, %[1]s)) || object.spec.?overhead.orValue({}).exists(name, %[1]s)%[2]s`, limited, claims)
}

var nameField = fieldpath.MustParse("metadata.name")

// nameRetry keeps a controller whose pods are refused after Usher from filling its budget with them.
func nameRetry(ctx context.Context, r *review.Review, pod map[string]any) (map[string]any, error) {
	meta := &unstructured.Unstructured{Object: pod}
	if meta.GetName() != "" || meta.GetGenerateName() == "" || metav1.GetControllerOfNoCopy(meta) == nil || r.IsDryRun() {
		return pod, nil
	}
	if name := r.Ledger.NameForRetry(ctx, r.Namespace, meta.GetGenerateName()); name != "" {
		return nameField.With(pod, name), nil
	}
	return pod, nil
}

func chargePod(ctx context.Context, r *review.Review) error {
	write, adds, err := growthOf(ctx, r, budget.PodKind)
	if !adds {
		return err
	}
	budgets, err := askLedger(ctx, r, write, specField)
	if err != nil {
		return err
	}
	return reportGaps(r, budgets, r.Gaps.Overhead(), nil)
}

// hasConsumeAnnotation is CEL for an object that names a request to consume.
var hasConsumeAnnotation = anyConsumeAnnotation("object.metadata.?annotations[?%q].hasValue()")

// anyConsumeAnnotation is CEL for a test that holds for any spelling of the annotation.
func anyConsumeAnnotation(test string) string {
	var tests []string
	for _, key := range budget.ConsumeAnnotations {
		tests = append(tests, fmt.Sprintf(test, key))
	}
	return strings.Join(tests, " || ")
}

// consumedName is the name of the request that a pod consumes, if any.
func consumedName(pod map[string]any) string {
	return budget.Consumed((&unstructured.Unstructured{Object: pod}).GetAnnotations())
}
