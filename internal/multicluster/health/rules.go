package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const notObserved = "its controller has not seen the latest change"

// rules judge an object that kstatus calls Current, which is its word for anything that it has
// no objection to: a failed Pod, or a kind that it does not know.
var rules = map[schema.GroupKind]func(*unstructured.Unstructured) Verdict{
	{Kind: "Pod"}:                                 pod,
	{Kind: "Service"}:                             service,
	{Kind: "PersistentVolume"}:                    volume,
	{Group: "apps", Kind: "StatefulSet"}:          statefulSet,
	{Group: "networking.k8s.io", Kind: "Ingress"}: loadBalancer,
}

// healthyIfPresent lists, by group, the kinds that have no status to wait for.
var healthyIfPresent = map[string][]string{
	"":                          {"ConfigMap", "LimitRange", "Namespace", "PodTemplate", "ResourceQuota", "Secret", "ServiceAccount"},
	"autoscaling":               {"HorizontalPodAutoscaler"},
	"batch":                     {"CronJob"},
	"networking.k8s.io":         {"IngressClass", "NetworkPolicy"},
	"node.k8s.io":               {"RuntimeClass"},
	"rbac.authorization.k8s.io": {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
	"resource.k8s.io":           {"DeviceClass", "ResourceClaimTemplate"},
	"scheduling.k8s.io":         {"PriorityClass"},
	"storage.k8s.io":            {"StorageClass"},
}

// builtIn judges an object that runs to an end by how far it has come, and any other by whether it is ready.
func (r Rules) builtIn(ctx context.Context, object *unstructured.Unstructured) Verdict {
	verdict, ends := Verdict{}, true
	switch kind := object.GroupVersionKind().GroupKind(); {
	case kind == jobKind:
		verdict = job(object)
	case kind == requestKind:
		verdict = request(object, r.Now)
	case kind == podKind:
		verdict, ends = podThatEnds(object)
	case r.Workload != nil:
		verdict = custom(ctx, object, r.Workload)
	default:
		ends = false
	}
	switch {
	case !verdict.Ended && object.GetDeletionTimestamp() != nil:
		return unhealthy("it is being deleted")
	case ends:
		return verdict
	}
	return readiness(object)
}

// readiness takes an object that is not ready yet to be Unhealthy, unless it will say so itself if that lasts.
func readiness(object *unstructured.Unstructured) Verdict {
	kind := object.GroupVersionKind().GroupKind()
	if kind.Group == v1alpha1.GroupName && (kind.Kind == "Proxy" || kind.Kind == "ProxyPool") {
		return proxy(object)
	}
	if slices.Contains(healthyIfPresent[kind.Group], kind.Kind) {
		return healthy("it exists")
	}
	byReady := rules[kind] == nil && kstatus.GetLegacyConditionsFn(object) == nil
	if c := condition(object, v1alpha1.ConditionReady); byReady && c == nil {
		return unknown(fmt.Sprintf("%s has no health rule and no Ready condition; if it will get none, add an interpreter", kind))
	} else if byReady && !isTrue(c) {
		return ready(object)
	}
	result, err := kstatus.Compute(object)
	if err != nil {
		return unknown("its status cannot be read: " + err.Error())
	} else if len(result.Conditions) > 0 && result.Conditions[0].Reason == "LatestGenerationNotObserved" {
		result.Message = notObserved
	}
	switch {
	case result.Status == kstatus.InProgressStatus && isWithinProgressDeadline(object):
		return progressing("%s", result.Message)
	case result.Status != kstatus.CurrentStatus:
		return unhealthy(cmp.Or(result.Message, result.Status.String()))
	case rules[kind] != nil:
		return rules[kind](object)
	case byReady:
		return ready(object)
	}
	return healthy(result.Message)
}

// isWithinProgressDeadline reports whether a Deployment is in a rollout that its controller has not given up. The
// condition stays true once that is complete, whatever becomes of the pods.
func isWithinProgressDeadline(object *unstructured.Unstructured) bool {
	if object.GroupVersionKind().GroupKind() != (schema.GroupKind{Group: "apps", Kind: "Deployment"}) {
		return false
	}
	c := condition(object, "Progressing")
	return number(object, "status", "observedGeneration") < object.GetGeneration() || isTrue(c) && c.Reason != "NewReplicaSetAvailable"
}

func pod(object *unstructured.Unstructured) Verdict {
	switch text(object, "status", "phase") {
	case "Failed":
		return unhealthy(podFailure(object))
	case "Succeeded":
		return healthy("the Pod has succeeded")
	}
	return healthy("the Pod is ready")
}

func podFailure(object *unstructured.Unstructured) string {
	return strings.TrimSuffix("the Pod has failed: "+text(object, "status", "message"), ": ")
}

// statefulSet matters under the OnDelete strategy, where kstatus counts no pods.
func statefulSet(object *unstructured.Unstructured) Verdict {
	want, got := kstatus.GetIntField(object.Object, ".spec.replicas", 1), kstatus.GetIntField(object.Object, ".status.readyReplicas", 0)
	message := fmt.Sprintf("%d of %d pods are ready", got, want)
	if got < want {
		return unhealthy(message)
	}
	return healthy(message)
}

func service(object *unstructured.Unstructured) Verdict {
	if text(object, "spec", "type") == "LoadBalancer" {
		return loadBalancer(object)
	}
	return healthy("it exists")
}

func loadBalancer(object *unstructured.Unstructured) Verdict {
	if len(list(object, "status", "loadBalancer", "ingress")) == 0 {
		return unhealthy("its load balancer has no address yet")
	}
	return healthy("its load balancer has an address")
}

func volume(object *unstructured.Unstructured) Verdict {
	phase := text(object, "status", "phase")
	if phase == "Available" || phase == "Bound" {
		return healthy("the volume is " + phase)
	}
	return unhealthy(fmt.Sprintf("the volume's phase is %q", phase))
}

func proxy(object *unstructured.Unstructured) Verdict {
	if condition(object, v1alpha1.ConditionReady) == nil {
		return unhealthy("the proxy is not provisioned yet")
	}
	return ready(object)
}

// ready judges an object that has a Ready condition.
func ready(object *unstructured.Unstructured) Verdict {
	switch c := condition(object, v1alpha1.ConditionReady); {
	case c.ObservedGeneration != 0 && c.ObservedGeneration < object.GetGeneration():
		return unhealthy(notObserved)
	case isTrue(c):
		return healthy(describe(c))
	case c.Status == metav1.ConditionFalse:
		return unhealthy(describe(c))
	default:
		return unknown(describe(c))
	}
}

// condition is lenient, since a custom kind's conditions can have any shape.
func condition(object *unstructured.Unstructured, name string) *metav1.Condition {
	var conditions []metav1.Condition
	for _, element := range list(object, "status", "conditions") {
		fields, _ := element.(map[string]any)
		c := &unstructured.Unstructured{Object: fields}
		generation, _ := fields["observedGeneration"].(int64)
		conditions = append(conditions, metav1.Condition{
			Type: text(c, "type"), Status: metav1.ConditionStatus(text(c, "status")),
			Reason: text(c, "reason"), Message: text(c, "message"), ObservedGeneration: generation,
		})
	}
	return meta.FindStatusCondition(conditions, name)
}

func isTrue(c *metav1.Condition) bool { return c != nil && c.Status == metav1.ConditionTrue }

func describe(c *metav1.Condition) string {
	parts := []string{fmt.Sprintf("%s is %s", c.Type, c.Status), c.Reason, c.Message}
	if c.Type == "Failed" && isTrue(c) {
		parts[0] = "it has failed"
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

func text(object *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, fields...)
	return value
}

func number(object *unstructured.Unstructured, fields ...string) int64 {
	value, _, _ := unstructured.NestedInt64(object.Object, fields...)
	return value
}

func list(object *unstructured.Unstructured, fields ...string) []any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, fields...)
	elements, _ := value.([]any)
	return elements
}
