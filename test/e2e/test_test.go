package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
)

// quoteRequest refuses a request with a message that describes it. Of a pod it has what subresources change.
// The stored object meets it, or an update would only get a warning.
const quoteRequest = `  validations:
  - expression: "request.operation == 'CREATE' && object.kind in ['Pod', 'Scale']"
    messageExpression: >-
      '<%s %s/%s %s %s/%s %s %s>'.format([request.operation, request.resource.resource, request.subResource, request.kind.kind, request.namespace, request.name,
        [object, oldObject].map(o, o == null ? [] : [o.?metadata.name.orValue(''), o.?metadata.namespace.orValue('')]),
        [object, oldObject].map(o, o == null ? dyn([]) : o.kind == 'Pod' ? dyn([o.status.phase, o.spec.?ephemeralContainers.orValue([]), o.spec.containers[0].resources]) :
          dyn(o.transformMap(key, value, key != 'metadata', value)))])`

var quoted = regexp.MustCompile(`<[A-Z]+ .*>`)

// TestTestAsksWhatAnAPIServerAsks holds the requests of usher test to those that kubectl causes.
func TestTestAsksWhatAnAPIServerAsks(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	podWith := func(cpu, spec, rest string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: %s}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: %s}}}], %s}, %s}", ns, cpu, spec, rest)
	}
	pod, account := podWith("1", "", ""), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: bot, namespace: "+ns+"}}"
	workload := "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: " + ns + "}, spec: {replicas: 2, selector: {matchLabels: {app: a, tier: b}}, " +
		"template: {metadata: {labels: {app: a, tier: b}}, spec: {containers: [{name: a, image: a}]}}}}"
	for _, object := range []string{pod, account, workload} {
		apply(t, ns, object)
	}
	policy := strings.NewReplacer("[CREATE, UPDATE]", `["*"]`, `["subresources"]`,
		"[pods/exec, pods/attach, pods/portforward, pods/eviction, pods/binding, pods/status, pods/resize, pods/ephemeralcontainers, serviceaccounts/token, deployments/scale]",
	).Replace(policyOn(ns, "quote", "*/subresources", quoteRequest))
	cluster.Enforce(t, policy)

	raw := "/api/v1/namespaces/" + ns + "/pods/web/"
	patch := func(subresource, patch string) []string {
		return []string{"patch", "-n", ns, "pod/web", "--subresource", subresource, "-p", patch}
	}
	suite := fmt.Sprintf("policies: [%q]\ncontext: [{apiVersion: v1, kind: Namespace, metadata: {name: %s}}]\ntests:\n", file(t, policy), ns)
	for _, c := range []struct {
		test, stdin string
		kubectl     []string
	}{
		{"subresource: exec, object: {command: [sh, -c], stdin: true}, parent: " + pod, "", []string{"get", "--raw", raw + "exec?command=sh&command=-c&stdin=true"}},
		{"subresource: attach, object: {container: a, stdout: true}, parent: " + pod, "", []string{"get", "--raw", raw + "attach?container=a&stdout=true"}},
		{"subresource: portforward, parent: " + pod, "", []string{"get", "--raw", raw + "portforward"}},
		{"subresource: eviction, parent: " + pod, `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}}`, []string{"create", "--raw", raw + "eviction", "-f", "-"}},
		{"subresource: binding, object: {target: {name: n1}}, parent: " + pod, `{"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "web"}, "target": {"name": "n1"}}`, []string{"create", "--raw", raw + "binding", "-f", "-"}},
		{"subresource: token, object: {spec: {audiences: [vault]}}, parent: " + account, "", []string{"create", "token", "bot", "-n", ns, "--audience=vault"}},
		{"subresource: scale, object: {spec: {replicas: 0}}, parent: " + workload, "", []string{"scale", "-n", ns, "deployment/web", "--replicas=0"}},
		{"subresource: status, oldObject: " + pod + ", object: " + podWith("2", "", "status: {phase: Failed}"), "", patch("status", `{"status": {"phase": "Failed"}}`)},
		{"subresource: resize, oldObject: " + pod + ", object: " + podWith("2", "", ""), "", patch("resize", `{"spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": "2"}}}]}}`)},
		{
			"subresource: ephemeralcontainers, oldObject: " + pod + ", object: " + podWith("2", "ephemeralContainers: [{name: d, image: d}]", ""),
			"", []string{"debug", "-n", ns, "web", "--image=d", "--container=d", "--profile=legacy"},
		},
	} {
		answer := cluster.Refused(t, c.stdin, c.kubectl...)
		message := quoted.FindString(answer)
		if message == "" {
			t.Fatalf("kubectl %s: %s", c.kubectl, answer)
		}
		suite += fmt.Sprintf("- {name: %q, %s, expect: {verdict: Deny, messages: [%q]}}\n", strings.Join(c.kubectl, " "), c.test, message)
	}
	if output, status := usher(t, "test", file(t, suite)); status != 0 {
		t.Errorf("got status %d:\n%s", status, output)
	}
}
