package health

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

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
	for _, c := range []struct{ apiVersion, kind, rest, want string }{
		{"batch/v1", "Job", "status: {startTime: '2026-01-01T00:00:00Z', active: 1}", "Unhealthy: the Job has not completed"},
		{"batch/v1", "Job", conditions("Failed=True"), "Unhealthy: Job Failed"},
		{"batch/v1", "Job", conditions("Complete=True"), "Healthy"},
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
		{"apps/v1", "Deployment", "spec: {replicas: 1}", "Unhealthy"},
		{"batch/v1", "CronJob", "", "Healthy"},
		{"v1", "PodTemplate", "", "Healthy"},
		{"v1", "ConfigMap", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", "Unhealthy: it is being deleted"},

		{requests, "ProvisioningRequest", conditions("Accepted=True"), "Unhealthy: the request is not provisioned"},
		{requests, "ProvisioningRequest", conditions("Provisioned=False"), "Unhealthy: Provisioned is False: Because"},
		{requests, "ProvisioningRequest", conditions("Provisioned=True", "Failed=False", "BookingExpired=True"), "Healthy"},
		{requests, "ProvisioningRequest", conditions("Provisioned=True", "Failed=True"), "Unhealthy: Failed is True"},
		{requests, "ProvisioningRequest", conditions("Provisioned=True", "CapacityRevoked=True"), "Unhealthy: CapacityRevoked"},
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
		if got := Of(object(t, c.apiVersion, c.kind, c.rest)); !strings.HasPrefix(fmt.Sprintf("%s: %s", got.Health, got.Message), c.want) {
			t.Errorf("%s with %s is %v, want %s", c.kind, c.rest, got, c.want)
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
		status, got := Read(t.Context(), widget, []v1alpha1.Interpreter{
			{Group: "example.com", Kind: "Widget", Status: c.status, Health: c.health}, {Kind: "Widget", Health: "1 / 0 == 1"},
		})
		if encoded, _ := json.Marshal(status); string(encoded) != c.wantStatus || !strings.Contains(fmt.Sprintf("%s: %s", got.Health, got.Message), c.want) {
			t.Errorf("%q and %q give %s and %v, want %s and %s", c.status, c.health, encoded, got, c.wantStatus, c.want)
		}
	}
}

func TestAnInterpreterStopsAtItsDeadline(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, got := Read(ctx, object(t, "v1", "Pod", ""), []v1alpha1.Interpreter{{Kind: "Pod", Health: "true"}})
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
