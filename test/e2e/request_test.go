package e2e

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const gpuRequests = `
  variables:
  - {name: gpus, expression: "demand.resources[?'nvidia.com/gpu'].orValue(quantity('0')).asInteger()"}
  defaults:
  - {path: spec.parameters.ValidUntilSeconds, value: "3600"}
  - {path: "metadata.labels['example.com/team']", expression: "namespaceObject.metadata.name"}
  validations:
  - name: size
    expression: variables.gpus <= 64
    messageExpression: "'asks for %d nvidia.com/gpu; one request may ask for 64'.format([variables.gpus])"
    fieldPath: spec.podSets
  - {name: named, expression: "object.metadata.name != 'bad'", message: choose another name}
`

func TestRequestGetsDefaultsInBothVersions(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, strings.Replace(policyOn(ns, "gpus", requests, gpuRequests), `apiVersions: ["*"]`, "apiVersions: [v1]", 1))
	apply(t, ns, template("worker", 8))
	for _, version := range []string{"v1", "v1beta1"} {
		inVersion := func(document string) string { return strings.Replace(document, "/v1\n", "/"+version+"\n", 1) }
		apply(t, ns, inVersion(request(version, "worker", 8)))
		equal(t, "parameters", field(t, ns, "provreq/"+version, ".spec.parameters"), `{"ValidUntilSeconds":"3600"}`)
		equal(t, "labels", field(t, ns, "provreq/"+version, ".metadata.labels"), `{"example.com/team":"`+ns+`"}`)
		harness.Contains(t, refuse(t, ns, inVersion(request("large", "worker", 9))), "asks for 72 nvidia.com/gpu")
	}
}

func TestOneDenialListsEveryViolation(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, policyOn(ns, "b", requests, gpuRequests))
	cluster.Enforce(t, policyOn(ns, "a", requests, `
  failurePolicy: Ignore
  validations: [{expression: "false", message: "from a policy\nthat ignores failures"}]`))
	apply(t, ns, template("worker", 8))

	err := cluster.Client.Create(t.Context(), harness.Object(t, ns, request("bad", "worker", 16)+"  parameters: {ValidUntilSeconds: soon}"))
	denial, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsForbidden(err) {
		t.Fatalf("got %v, want Forbidden", err)
	}
	causes := denial.Status().Details.Causes
	harness.Contains(t, causes[0].Message, `"soon"`)
	want := []metav1.StatusCause{
		{Field: "spec.parameters.ValidUntilSeconds", Message: causes[0].Message},
		{Message: "from a policy that ignores failures (policy " + ns + "-a, rule validations[0])"},
		{Field: "spec.podSets", Message: "asks for 128 nvidia.com/gpu; one request may ask for 64 (policy " + ns + "-b, rule size)"},
		{Message: "choose another name (policy " + ns + "-b, rule named)"},
	}
	message := `admission webhook "validate.usher.dev" denied the request: 4 violations`
	for i := range want {
		want[i].Type = metav1.CauseTypeForbidden
		message += "\n  " + strings.TrimPrefix(want[i].Field+": "+want[i].Message, ": ")
	}
	if diff := cmp.Diff(want, causes); diff != "" {
		t.Errorf("causes (-want +got):\n%s", diff)
	}
	equal(t, "message", err.Error(), message)
}

func TestMissingTemplates(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, policyOn(ns, "gpus", requests, gpuRequests))
	cluster.Enforce(t, policyOn(ns, "sized", requests, `
  defaults: [{path: metadata.labels.pods, expression: "string(demand.resources.pods.asInteger())"}, {path: metadata.labels.a, value: b}]
  validations: [{expression: "has(object.metadata.labels.pods)"}]`))
	cluster.Enforce(t, policyOn(ns, "labelled", requests, `  validations: [{expression: "has(object.metadata.labels.a)"}]`))
	document := request("job", "leader", 1) + "  - {podTemplateRef: {name: worker}, count: 4}\n"

	output := refuse(t, ns, document)
	harness.Contains(t, output, "request: 2 violations",
		`spec.podSets[0].podTemplateRef.name: PodTemplate "leader" does not exist`,
		`spec.podSets[1].podTemplateRef.name: PodTemplate "worker" does not exist`)

	harness.Contains(t, apply(t, ns, document, "--dry-run=server"),
		`PodTemplate "worker" does not exist yet`, "not checked without the PodTemplates", "policy "+ns+"-gpus, rule size")

	// Templates that come earlier in the same file are found, with no cache to wait for.
	apply(t, ns, template("leader", 0)+"---"+template("worker", 8)+"---"+document)
}

func TestDemandAtTheLargestCount(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, policyOn(ns, "show", requests, `
  validations:
  - expression: "!demand.resources['memory'].isGreaterThan(quantity('4Ei'))"
    messageExpression: "'%d GPUs in %d pods'.format([demand.resources['nvidia.com/gpu'].asInteger(), demand.podSets[0].count])"`))
	apply(t, ns, template("worker", 8))
	harness.Contains(t, refuse(t, ns, request("huge", "worker", math.MaxInt32)), "17179869176 GPUs in 2147483647 pods")
}

func TestApplyingTheSameFileAgainChangesNothing(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, template("worker", 1))
	policy := policyOn(ns, "gpus", requests, gpuRequests)
	apply(t, ns, policy)
	cluster.WaitForPolicy(t, ns+"-gpus", "Enforced")
	document := request("job", "worker", 1)
	cluster.Run(t, document, "create", "-n", ns, "-f", "-")

	check := func(when string) {
		t.Helper()
		before := field(t, ns, "provreq/job", ".metadata.resourceVersion")
		cluster.Run(t, document, "replace", "-n", ns, "-f", "-")
		cluster.Run(t, document, "diff", "--server-side", "-n", ns, "-f", "-")
		equal(t, "resourceVersion "+when, field(t, ns, "provreq/job", ".metadata.resourceVersion"), before)
	}
	check("with the same policy")

	apply(t, ns, strings.Replace(policy, `value: "3600"}`, "value: \"60\"}\n  - {path: spec.parameters.extra, value: new}", 1))
	cluster.WaitForPolicy(t, ns+"-gpus", "Enforced")
	check("after the defaults changed")
	apply(t, ns, document)
	harness.Contains(t, apply(t, ns, document), "unchanged")

	cluster.Run(t, "", "delete", "policy", ns+"-gpus")
	cluster.Run(t, document, "replace", "-n", ns, "-f", "-")
	equal(t, "parameters after the policy is gone", field(t, ns, "provreq/job", ".spec.parameters"), `{"ValidUntilSeconds":"3600"}`)
}

func TestUnknownClassIsAdmittedWithAWarning(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, template("worker", 1))
	document := strings.Replace(request("job", "worker", 1), "best-effort-atomic-scale-up.autoscaling.x-k8s.io", "reserved.usher.dev", 1)
	harness.Contains(t, apply(t, ns, document), "Warning:", "reserve.usher.dev", "created")
}
