package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// provisionerPatience is three of Cluster Autoscaler's rounds.
const provisionerPatience = 30 * time.Second

var (
	jobKind     = schema.GroupKind{Group: "batch", Kind: "Job"}
	podKind     = schema.GroupKind{Kind: "Pod"}
	requestKind = schema.GroupKind{Group: provreqv1.GroupName, Kind: "ProvisioningRequest"}
)

// Workload is a kind whose objects come to an end, and that can tell when one has.
type Workload interface {
	Finished(ctx context.Context, object map[string]any) (bool, error)
}

func ended(health v1alpha1.Health, message string) Verdict {
	return Verdict{Health: health, Message: message, Ended: true}
}

func progressing(format string, args ...any) Verdict {
	return Verdict{Health: v1alpha1.HealthProgressing, Message: fmt.Sprintf(format, args...)}
}

// job never counts a Job as unhealthy. One that waits in a queue, or runs for days, is doing what Jobs do.
func job(object *unstructured.Unstructured) Verdict {
	if c := condition(object, "Failed"); isTrue(c) {
		return ended(v1alpha1.HealthFailed, describe(c))
	} else if isTrue(condition(object, "Complete")) {
		return ended(v1alpha1.HealthSucceeded, "the Job is complete")
	}
	active, ready := number(object, "status", "active"), number(object, "status", "ready")
	var failures string
	if failed := number(object, "status", "failed"); failed > 0 {
		failures = fmt.Sprintf("; pods that have failed: %d", failed)
	}
	switch {
	case isTrue(condition(object, "Suspended")):
		return progressing("the Job is suspended")
	case active == 0 && text(object, "status", "startTime") == "":
		return progressing("the Job has not started yet")
	case active == 0:
		return progressing("the Job has no active pod%s; if this lasts, its Events on the member say why", failures)
	case ready < active:
		return progressing("%d of %d pods run; the others wait for a node, or are starting%s", ready, active, failures)
	}
	return progressing("%d of %d pods run%s", ready, active, failures)
}

// podThatEnds judges a pod that is not restarted for ever. It is false for one that runs.
func podThatEnds(object *unstructured.Unstructured) (Verdict, bool) {
	if policy := text(object, "spec", "restartPolicy"); policy != "Never" && policy != "OnFailure" {
		return Verdict{}, false
	}
	switch text(object, "status", "phase") {
	case "Succeeded":
		// A program may exit with 0 when it is told to stop.
		if c := condition(object, "DisruptionTarget"); isTrue(c) {
			return ended(v1alpha1.HealthFailed, describe(c)), true
		}
		return ended(v1alpha1.HealthSucceeded, "the Pod has succeeded"), true
	case "Failed":
		return ended(v1alpha1.HealthFailed, podFailure(object)), true
	case "Pending":
		if c := condition(object, "PodScheduled"); c != nil && !isTrue(c) {
			return progressing("%s", describe(c)), true
		}
		return progressing("the Pod is starting"), true
	}
	return Verdict{}, false
}

// request looks for an end first, because a request's conditions accumulate.
func request(object *unstructured.Unstructured, now time.Time) Verdict {
	for _, name := range []string{provreqv1.Failed, provreqv1.CapacityRevoked} {
		if c := condition(object, name); isTrue(c) {
			return ended(v1alpha1.HealthFailed, describe(c))
		}
	}
	if c := condition(object, provreqv1.BookingExpired); isTrue(c) {
		return ended(v1alpha1.HealthExpired, describe(c))
	} else if c := condition(object, provreqv1.Provisioned); isTrue(c) {
		return healthy(describe(c))
	} else if c != nil {
		return progressing("%s", describe(c))
	} else if len(list(object, "status", "conditions")) > 0 {
		return progressing("the request is not provisioned yet")
	}
	class := text(object, "spec", "provisioningClassName")
	if due := object.GetCreationTimestamp().Add(provisionerPatience); now.Before(due) {
		verdict := progressing("waits for a provisioner of the class %s", class)
		verdict.Until = due
		return verdict
	}
	remedy := "run Cluster Autoscaler there with --enable-provisioning-requests, or correct the class"
	if class == v1alpha1.ReserveClass {
		remedy = "install Usher there"
	}
	return unhealthy(fmt.Sprintf("nothing on the member provisions the class %s; %s", class, remedy))
}

// stateFields are where operators put the state of a job in a word.
var stateFields = []string{"jobDeploymentStatus", "jobStatus", "phase", "state"}

// custom judges a workload that an operator runs. Its kind says only that it has finished, so how
// is read from the places that operators use.
func custom(ctx context.Context, object *unstructured.Unstructured, kind Workload) Verdict {
	var states []string
	for _, field := range stateFields {
		if state := text(object, "status", field); state != "" {
			states = append(states, state)
		}
	}
	switch finished, err := kind.Finished(ctx, object.Object); {
	case err != nil:
		return unknown(err.Error())
	case !finished && len(states) > 0:
		return progressing("it is %s", states[0])
	case !finished:
		return progressing("it has not finished")
	}
	says := func(words ...string) (string, bool) {
		has := func(state string) bool {
			return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(state), word) })
		}
		for _, name := range []string{"Failed", "Complete", "Completed", "Succeeded"} {
			if c := condition(object, name); isTrue(c) && has(name) {
				return describe(c), true
			}
		}
		if i := slices.IndexFunc(states, has); i >= 0 {
			return strings.TrimSuffix(fmt.Sprintf("it is %s: %s", states[i], text(object, "status", "message")), ": "), true
		}
		return "", false
	}
	if message, ok := says("fail", "error", "stopped"); ok {
		return ended(v1alpha1.HealthFailed, message)
	} else if message, ok := says("succe", "complete"); ok {
		return ended(v1alpha1.HealthSucceeded, message)
	}
	return ended(v1alpha1.HealthUnknown, "it has finished; to tell how, add an interpreter whose health gives 'Succeeded' or 'Failed'")
}

// Lingering says that a finished object may still have pods.
type Lingering struct {
	// For is how long after its end, and 0 for as long as it exists.
	For time.Duration
	// Remedy says what would end them sooner.
	Remedy string
}

// LingeringOf is nil if the pods of a finished object are gone.
func LingeringOf(object *unstructured.Unstructured) *Lingering {
	switch object.GroupVersionKind().GroupKind().String() {
	case jobKind.String():
		if number(object, "status", "active")+number(object, "status", "terminating") > 0 {
			return &Lingering{Remedy: "they are terminating"}
		}
	case "RayJob.ray.io":
		if shutsDown, _, _ := unstructured.NestedBool(object.Object, "spec", "shutdownAfterJobFinishes"); !shutsDown {
			return &Lingering{Remedy: "delete it, and next time set spec.shutdownAfterJobFinishes: true"}
		} else if seconds := number(object, "spec", "ttlSecondsAfterFinished"); seconds > 0 {
			return &Lingering{time.Duration(seconds) * time.Second, "they stay for its spec.ttlSecondsAfterFinished"}
		}
	case "PyTorchJob.kubeflow.org", "MPIJob.kubeflow.org":
		if cmp.Or(text(object, "spec", "runPolicy", "cleanPodPolicy"), "None") == "None" {
			return &Lingering{Remedy: "delete it, and next time set spec.runPolicy.cleanPodPolicy: Running"}
		}
	}
	return nil
}
