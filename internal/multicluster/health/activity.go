package health

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// Budgets rest on these two, so no interpreter has a say in them.

// IsActive reports whether an object that has not finished may have pods or capacity now.
func IsActive(object *unstructured.Unstructured) bool {
	switch kind := object.GroupVersionKind().GroupKind(); {
	case kind == jobKind:
		return number(object, "status", "active")+number(object, "status", "terminating") > 0
	case kind.String() == "CronJob.batch":
		return len(list(object, "status", "active")) > 0
	case kind == podKind:
		return text(object, "spec", "nodeName") != "" && text(object, "status", "phase") != "Failed"
	case kind == requestKind:
		return isTrue(condition(object, provreqv1.Provisioned)) && text(object, "spec", "provisioningClassName") != provreqv1.ProvisioningClassCheckCapacity
	}
	// An operator's word, and not the spec's: it may not know the field.
	return !isTrue(condition(object, "Suspended")) && text(object, "status", "jobDeploymentStatus") != "Suspended"
}

// IsRolledOut reports whether all of a workload's pods are of its present spec, and it has at most so
// many replicas. It is false for a kind that leaves old pods running, or does not say.
func IsRolledOut(object *unstructured.Unstructured, replicas int64) bool {
	status := func(field string) int64 { return number(object, "status", field) }
	seen := status("observedGeneration") >= object.GetGeneration()
	switch object.GroupVersionKind().GroupKind().String() {
	case "Deployment.apps", "StatefulSet.apps", "LeaderWorkerSet.leaderworkerset.x-k8s.io":
		return seen && number(object, "spec", "replicas") <= replicas && status("replicas") <= replicas &&
			status("updatedReplicas") == status("replicas") && status("terminatingReplicas") == 0
	case "CronJob.batch":
		return !IsActive(object)
	case "RayService.ray.io":
		return seen && text(object, "status", "pendingServiceStatus", "rayClusterName") == "" && text(object, "spec", "upgradeStrategy", "type") != "None"
	}
	return false
}
