package health

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func object(t *testing.T, apiVersion, kind, rest string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s}", apiVersion, kind, rest), u); err != nil {
		t.Fatal(err)
	}
	return u
}

// conditions turns "Ready=True" into a status.
func conditions(pairs ...string) string {
	for i, pair := range pairs {
		name, status, _ := strings.Cut(pair, "=")
		pairs[i] = fmt.Sprintf("{type: %s, status: %q, reason: Because}", name, status)
	}
	return "status: {conditions: [" + strings.Join(pairs, ", ") + "]}"
}

func TestRules(t *testing.T) {
	const requests, usher, custom = "autoscaling.x-k8s.io/v1", "usher.dev/v1alpha1", "example.com/v1"
	const once, deleted = "spec: {restartPolicy: Never}, ", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}, "
	created := func(clock, class string) string {
		return "metadata: {creationTimestamp: '2026-01-01T" + clock + "Z'}, spec: {provisioningClassName: " + class + "}"
	}
	rollout := func(status, reason string) string {
		return "spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 1, conditions: [{type: Progressing, status: '" + status + "', reason: " + reason + "}]}"
	}
	for _, c := range []struct{ apiVersion, kind, rest, want string }{
		{"batch/v1", "Job", "", "Progressing: the Job has not started yet"},
		{"batch/v1", "Job", "status: {startTime: '2027-01-01T00:00:00Z'}", "Progressing: the Job has no active pod; if this lasts"},
		{"batch/v1", "Job", "status: {active: 2, ready: 0}", "Progressing: 0 of 2 pods run; the others wait for a node"},
		{"batch/v1", "Job", "status: {active: 2, ready: 2, failed: 1}", "Progressing: 2 of 2 pods run; pods that have failed: 1"},
		{"batch/v1", "Job", conditions("Suspended=True"), "Progressing: the Job is suspended"},
		{"batch/v1", "Job", conditions("FailureTarget=True"), "Progressing"},
		{"batch/v1", "Job", conditions("Failed=True"), "ended Failed: it has failed: Because"},
		{"batch/v1", "Job", conditions("Complete=True"), "ended Succeeded"},
		{"batch/v1", "Job", deleted + conditions("Complete=True"), "ended Succeeded"},
		{"batch/v1", "Job", deleted, "Unhealthy: it is being deleted"},
		{"v1", "Pod", once + "status: {phase: Failed, message: evicted}", "ended Failed: the Pod has failed: evicted"},
		{"v1", "Pod", once + "status: {phase: Succeeded}", "ended Succeeded"},
		{"v1", "Pod", once + "status: {phase: Succeeded, conditions: [{type: DisruptionTarget, status: 'True'}]}", "ended Failed: DisruptionTarget"},
		{"v1", "Pod", once + "status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}", "Progressing: PodScheduled is False: Unschedulable"},
		{"v1", "Pod", once + "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", "Healthy"},
		{"v1", "Pod", "status: {phase: Failed, message: evicted}", "Unhealthy: the Pod has failed: evicted"},
		{"v1", "Pod", "status: {phase: Succeeded}", "Healthy"},
		{"v1", "Pod", "status: {phase: Unknown}", "Unknown"},
		{"v1", "Service", "spec: {type: LoadBalancer, clusterIP: None}", "Unhealthy: its load balancer"},
		{"v1", "Service", "spec: {}", "Healthy"},
		{"networking.k8s.io/v1", "Ingress", "status: {loadBalancer: {ingress: [{hostname: example.com}]}}", "Healthy"},
		{"v1", "PersistentVolume", "status: {phase: Bound}", "Healthy"},
		{"v1", "PersistentVolume", "status: {phase: Failed}", "Unhealthy"},
		{"apps/v1", "StatefulSet", "spec: {replicas: 2, updateStrategy: {type: OnDelete}}, status: {readyReplicas: 1}", "Unhealthy: 1 of 2"},
		{"apps/v1", "StatefulSet", "spec: {replicas: 2, updateStrategy: {type: OnDelete}}, status: {readyReplicas: 2}", "Healthy"},
		{"apps/v1", "StatefulSet", "metadata: {generation: 2}, status: {observedGeneration: 1}", "Unhealthy: its controller has not seen"},
		{"apps/v1", "Deployment", "spec: {replicas: 1}", "Unhealthy"},
		{"apps/v1", "Deployment", "metadata: {generation: 2}, status: {observedGeneration: 1}", "Progressing: its controller has not seen"},
		{"apps/v1", "Deployment", rollout("True", "ReplicaSetUpdated"), "Progressing: Updated: 1/2"},
		{"apps/v1", "Deployment", rollout("True", "NewReplicaSetAvailable"), "Unhealthy"},
		{"apps/v1", "Deployment", rollout("False", "ProgressDeadlineExceeded"), "Unhealthy: Progress deadline exceeded"},
		{"apps/v1", "Deployment", rollout("Unknown", "DeploymentPaused"), "Unhealthy"},
		{"batch/v1", "CronJob", "", "Healthy"},
		{"v1", "PodTemplate", "", "Healthy"},
		{"v1", "ConfigMap", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", "Unhealthy: it is being deleted"},

		{requests, "ProvisioningRequest", created("11:59:45", "a"), "Progressing: waits for a provisioner of the class a"},
		{requests, "ProvisioningRequest", created("11:59:00", "a"), "Unhealthy: nothing on the member provisions the class a; run Cluster Autoscaler"},
		{requests, "ProvisioningRequest", created("11:59:00", "reserve.usher.dev"), "Unhealthy: nothing on the member provisions the class reserve.usher.dev; install Usher"},
		{requests, "ProvisioningRequest", conditions("Accepted=True"), "Progressing: the request is not provisioned"},
		{requests, "ProvisioningRequest", conditions("Provisioned=False"), "Progressing: Provisioned is False: Because"},
		{requests, "ProvisioningRequest", conditions("Provisioned=True", "Failed=False"), "Healthy"},
		{requests, "ProvisioningRequest", conditions("Provisioned=True", "Failed=False", "BookingExpired=True"), "ended Expired"},
		{requests, "ProvisioningRequest", conditions("Provisioned=True", "Failed=True"), "ended Failed: it has failed"},
		{requests, "ProvisioningRequest", conditions("Provisioned=True", "BookingExpired=True", "CapacityRevoked=True"), "ended Failed: CapacityRevoked"},
		{usher, "Proxy", "", "Unhealthy: the proxy is not provisioned"},
		{usher, "Proxy", conditions("Ready=True"), "Healthy"},
		{usher, "Proxy", conditions("Provisioned=True", "Ready=False"), "Unhealthy"},
		{usher, "Proxy", "metadata: {generation: 2}, status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", "Unhealthy: its controller"},

		{custom, "Widget", "status: {phase: Running}", "Unknown: Widget.example.com has no health rule"},
		{custom, "Job", conditions("Complete=True"), "Unknown"},
		{custom, "Widget", "status: {conditions: [1, null, {type: 2}]}", "Unknown"},
		{custom, "Widget", conditions("Ready=True"), "Healthy"},
		{custom, "Widget", conditions("Ready=False"), "Unhealthy: Ready is False: Because"},
		{custom, "Widget", conditions("Ready=Unknown"), "Unknown"},
		{custom, "Widget", conditions("Ready=True", "Stalled=True"), "Unhealthy: Failed"},
	} {
		_, got := Rules{Now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)}.Read(t.Context(), object(t, c.apiVersion, c.kind, c.rest))
		if !strings.HasPrefix(show(got), c.want) {
			t.Errorf("%s with %s is %s, want %s", c.kind, c.rest, show(got), c.want)
		}
	}
}

func show(v Verdict) string {
	if v.Ended {
		return fmt.Sprintf("ended %s: %s", v.Health, v.Message)
	}
	return fmt.Sprintf("%s: %s", v.Health, v.Message)
}

type finished bool

func (f finished) Finished(context.Context, map[string]any) (bool, error) { return bool(f), nil }

func TestOnlyAWorkloadsKindEndsIt(t *testing.T) {
	for _, c := range []struct {
		finished                  finished
		status, interpreter, want string
	}{
		{false, "status: {phase: Running}", "", "Progressing: it is Running"},
		{false, "", "'Succeeded'", "Succeeded: the interpreter says"},
		{true, conditions("Created=True", "Succeeded=True"), "", "ended Succeeded"},
		{true, conditions("Completed=True", "Failed=False"), "", "ended Succeeded"},
		{true, conditions("Failed=True"), "", "ended Failed"},
		{true, "status: {jobDeploymentStatus: Complete, jobStatus: STOPPED}", "", "ended Failed: it is STOPPED"},
		{true, "status: {jobDeploymentStatus: Complete, jobStatus: SUCCEEDED}", "", "ended Succeeded"},
		{true, "status: {code: 3}", "", "ended Unknown: it has finished; to tell how"},
		{true, "status: {code: 3}", "object.status.code == 0 ? 'Succeeded' : 'Failed'", "ended Failed"},
		{true, conditions("Failed=True"), "object.nope", "ended Failed"},
	} {
		rules := Rules{Workload: c.finished, Interpreters: []v1alpha1.Interpreter{{Group: "example.com", Kind: "Trainer", Health: c.interpreter}}}
		if _, got := rules.Read(t.Context(), object(t, "example.com/v1", "Trainer", c.status)); !strings.HasPrefix(show(got), c.want) {
			t.Errorf("%s with %q is %s, want %s", c.status, c.interpreter, show(got), c.want)
		}
	}
}

func TestWhatBudgetsGoBy(t *testing.T) {
	const rolled = "metadata: {generation: 2}, spec: {replicas: 2}, status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2"
	for _, c := range []struct{ apiVersion, kind, rest, want string }{
		{"batch/v1", "Job", "spec: {suspend: true}", ""},
		{"batch/v1", "Job", "status: {terminating: 1}", "active lingers"},
		{"batch/v1", "CronJob", "", "rolled-out"},
		{"batch/v1", "CronJob", "status: {active: [{name: a}]}", "active"},
		{"v1", "Pod", "spec: {}", ""},
		{"v1", "Pod", "spec: {nodeName: a}", "active"},
		{"autoscaling.x-k8s.io/v1", "ProvisioningRequest", conditions("Provisioned=True"), "active"},
		{"autoscaling.x-k8s.io/v1", "ProvisioningRequest", "spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io}, " + conditions("Provisioned=True"), ""},
		{"apps/v1", "Deployment", rolled + "}", "active rolled-out"},
		{"apps/v1", "Deployment", rolled + ", terminatingReplicas: 1}", "active"},
		{"apps/v1", "Deployment", strings.Replace(rolled, "generation: 2", "generation: 3", 1) + "}", "active"},
		{"apps/v1", "Deployment", strings.Replace(rolled, "updatedReplicas: 2", "updatedReplicas: 1", 1) + "}", "active"},
		{"apps/v1", "Deployment", strings.ReplaceAll(rolled, "eplicas: 2", "eplicas: 5") + "}", "active"},
		{"apps/v1", "ReplicaSet", rolled + "}", "active"},
		{"ray.io/v1", "RayJob", "spec: {suspend: true}", "active lingers"},
		{"ray.io/v1", "RayJob", "spec: {shutdownAfterJobFinishes: true}, status: {jobDeploymentStatus: Suspended}", ""},
		{"kubeflow.org/v2beta1", "MPIJob", "", "active lingers"},
		{"kubeflow.org/v2beta1", "MPIJob", "spec: {runPolicy: {cleanPodPolicy: Running}}, " + conditions("Suspended=True"), ""},
	} {
		o := object(t, c.apiVersion, c.kind, c.rest)
		var got []string
		for i, holds := range []bool{IsActive(o), LingeringOf(o) != nil, IsRolledOut(o, 2)} {
			if holds {
				got = append(got, []string{"active", "lingers", "rolled-out"}[i])
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s with %s is %q, want %q", c.kind, c.rest, got, c.want)
		}
	}
}

func TestInterpreters(t *testing.T) {
	numbers := "[" + strings.Repeat("1, ", 200) + "1]"
	widget := object(t, "example.com/v1", "Widget", "spec: {list: "+numbers+", text: "+strings.Repeat("x", 10_000)+"}, status: {count: 2}")
	for _, c := range []struct{ status, health, wantStatus, want string }{
		{"", "object.status.count == 2", `{"count":2}`, "Healthy"},
		{"", "object.status.count == 3", `{"count":2}`, "Unhealthy"},
		{"", "object.status.count > 5 ? 'Healthy' : 'Unknown'", `{"count":2}`, "Unknown: the interpreter says"},
		{"", "object.status.count", `{"count":2}`, "Unknown: the interpreter's health failed: gives int"},
		{"", "object.kind", `{"count":2}`, `Unknown: the interpreter's health failed: gives "Widget"`},
		{"", "object.status.missing", `{"count":2}`, "Unknown: the interpreter's health failed: no such key"},
		{"", "object.spec.list.all(a, object.spec.list.all(b, object.spec.list.all(c, a == c)))", `{"count":2}`, "cost limit exceeded"},
		{"{'all': [object.status, null, 1.5, duration('90s')]}", "true", `{"all":[{"count":2},null,1.5,"90s"]}`, "Healthy"},
		{"{'count': object.status.count, 'kind': 'w', 'ok': true}", "true", `{"count":2,"kind":"w","ok":true}`, "Healthy"},
		{"object.status", "", `{"count":2}`, "Unknown: Widget.example.com has no health rule"},
		{"object.kind", "true", "null", "Unknown: the interpreter's status failed: gives string"},
		{"{1: 2}", "true", "null", "keys are not strings"},
		{"{'q': quantity('1')}", "true", "null", "JSON cannot hold"},
		{"{'ratio': 1.0 / 0.0}", "true", "null", "not finite"},
		{"{'big': object.spec.list.map(a, object.spec.text)}", "true", "null", "more than 1 MiB"},
	} {
		status, got := Rules{Interpreters: []v1alpha1.Interpreter{
			{Group: "example.com", Kind: "Widget", Status: c.status, Health: c.health}, {Kind: "Widget", Health: "1 / 0 == 1"},
		}}.Read(t.Context(), widget)
		if encoded, _ := json.Marshal(status); string(encoded) != c.wantStatus || !strings.Contains(fmt.Sprintf("%s: %s", got.Health, got.Message), c.want) {
			t.Errorf("%q and %q give %s and %v, want %s and %s", c.status, c.health, encoded, got, c.wantStatus, c.want)
		}
	}
}

func TestAnInterpreterStopsAtItsDeadline(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, got := Rules{Interpreters: []v1alpha1.Interpreter{{Kind: "Pod", Health: "true"}}}.Read(ctx, object(t, "v1", "Pod", ""))
	if got.Health != v1alpha1.HealthUnknown || !strings.Contains(got.Message, "ran out of time") {
		t.Errorf("got %v", got)
	}
}

func TestProgramsAreCompiledOnceAndBounded(t *testing.T) {
	first, _ := compile("1 == 1")
	if again, _ := compile("1 == 1"); first == nil || again != first {
		t.Error("an expression was compiled twice")
	}
	for i := range maxPrograms + 1 {
		if _, err := compile(fmt.Sprint(i)); err != nil {
			t.Fatal(err)
		}
	}
	if programs.Len() != maxPrograms {
		t.Errorf("%d programs are kept, want %d", programs.Len(), maxPrograms)
	}
}
