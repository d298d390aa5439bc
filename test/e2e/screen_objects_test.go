package e2e

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	jsonpatch "gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	confined = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"
	ownImage = "image: registry.example.com/app"
)

// startInjector runs a webhook after Usher's, which gives a pod the container in its annotation inject.
func startInjector(t *testing.T, c *harness.Cluster) {
	t.Helper()
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, r admission.Request) admission.Response {
		var pod metav1.PartialObjectMetadata
		var container map[string]any
		if yaml.Unmarshal(r.Object.Raw, &pod) != nil || yaml.Unmarshal([]byte(pod.Annotations["inject"]), &container) != nil || container == nil {
			return admission.Allowed("")
		}
		return admission.Patched("", jsonpatch.NewOperation("add", "/spec/containers/0", container))
	})})
	t.Cleanup(server.Close)
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.Create(t, "", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: z-injector}, webhooks: [{
  name: inject.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]}`, server.URL, base64.StdEncoding.EncodeToString(bundle)))
	controlplane.Eventually(t, func() error {
		probe := "{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {inject: '{name: injected, image: a}'}}, spec: {containers: [{name: a, image: a}]}}"
		if got := answers(t, c, []write{{"create", harness.Object(t, "default", probe)}})[0]; !strings.Contains(got.Object, "injected") {
			return fmt.Errorf("nothing is injected yet: %+v", got)
		}
		return nil
	})
}

// chooser gives the same choices on every run.
type chooser struct{ *rand.Rand }

func (r chooser) any(choices ...string) string { return choices[r.IntN(len(choices))] }

func (r chooser) mostly(usual string, others ...string) string {
	if r.IntN(10) > 0 {
		return usual
	}
	return r.any(others...)
}

func (r chooser) container(name string) string {
	return fmt.Sprintf("{name: %s, %s, %s, %s}", name,
		r.mostly(ownImage, "image: nginx", ownImage+"/"+strings.Repeat("long", 2000)),
		r.mostly(confined, "securityContext: {privileged: true}", "securityContext: {}", strings.Replace(confined, "[ALL]", "[ALL], add: [CHOWN]", 1)),
		r.mostly(r.any("workingDir: /srv", "resources: {limits: {memory: 1.5Gi}}"), "resources: {limits: {nvidia.com/gpu: 1}}", "ports: [{containerPort: 80, hostPort: 80}]"))
}

func (r chooser) pod(name string) string {
	containers := []string{r.container("main")}
	for i := range []int{0, 0, 1, 1, 2, 0, 0, 1, 0, 150}[r.IntN(10)] {
		containers = append(containers, fmt.Sprintf("{name: c%d, %s, %s}", i, ownImage, confined))
	}
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s}, annotations: {inject: %q}}, spec: {automountServiceAccountToken: false,
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, containers: [%s], %s}}`,
		name, r.mostly("tier: web", "", "tier: ''", "tier: test"), r.any("", r.container("injected")), strings.Join(containers, ", "),
		r.mostly("", "hostPID: true", "volumes: [{name: v, hostPath: {path: /}}]", "initContainers: ["+r.container("init")+"]", "hostname: mine"))
}

func (r chooser) widget(name string) string {
	return fmt.Sprintf("{apiVersion: screen.example.com/v1, kind: Widget, metadata: {name: %s}, spec: {size: %s, %s}}", name,
		r.any("1", "2", "3", "2.5", "9", "big", "null", "[1]"), r.any("", "parts: []", "parts: [{name: a}]", "parts: [{name: a}, {name: a}]", "parts: [1]", "parts: none"))
}

// generatedWrites stores the library's pod validations and policies of every other sort, and returns writes for them.
func generatedWrites(t *testing.T, c *harness.Cluster) (writes []write) {
	t.Helper()
	for _, name := range []string{"pod-security-restricted", "image-registries", "gpu-pods-consume-request"} {
		store(t, c, readObjects(t, filepath.Join(controlplane.Root(), "config", "policies", name+".yaml"))["Policy"], "strict")
	}
	for i, p := range []struct{ namespace, resource, operations, spec string }{
		{"strict", "/pods", "CREATE", "defaults: [{path: metadata.labels.tier, value: web}]"},
		{"strict", "/pods", "CREATE, UPDATE", "validationActions: [Warn, Audit]\n  validations: [{expression: \"object.metadata.labels.tier == 'web'\"}]"},
		{"strict", "/pods", "UPDATE", "validations: [{expression: \"object.metadata.?labels.tier == oldObject.metadata.?labels.tier\"}]"},
		{"strict", "/pods", "DELETE", "validations: [{expression: '!has(oldObject.spec.hostPID)'}]"},
		{"loose", "/pods", "CREATE", "defaults: [{path: 'spec.containers[*].workingDir', value: /work}]"},
		{"loose", "/pods", "CREATE", "defaults: [{path: spec.hostname, value: host}]"},
		{"loose", "/pods", "CREATE", "validationActions: [Warn]\n  validations: [{expression: \"has(namespaceObject.metadata.annotations) || !has(object.spec.hostPID)\"}]"},
		{"strict", "/events", "CREATE", "validations: [{expression: \"object.message != 'bad'\"}]"},
		{"strict", "screen.example.com/widgets", "CREATE, UPDATE", `validations:
  - expression: object.spec.size < 5 && object.spec.size >= oldObject.?spec.?size.orValue(0)
  - expression: object.spec.?parts.orValue([]).all(a, object.spec.parts.exists_one(b, a.name == b.name))`},
	} {
		document := strings.Replace(policyOn(p.namespace, fmt.Sprint(i), p.resource, "  "+p.spec), "CREATE, UPDATE", p.operations, 1)
		store(t, c, harness.Object(t, "", document), p.namespace)
	}
	c.Run(t, yamlStream(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.screen.example.com}, spec: {
  group: screen.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`), "create", "-f", "-")
	c.Run(t, "", "wait", "--for=condition=Established", "crd/widgets.screen.example.com")
	c.Run(t, yamlStream(`{apiVersion: usher.dev/v1alpha1, kind: PolicyException, metadata: {name: pardon},
  spec: {policy: image-registries, namespaces: [strict], names: [new-1*], reason: test, expiresAt: "2100-01-01T00:00:00Z"}}`), "create", "-f", "-")

	r := chooser{rand.New(rand.NewPCG(1, 2))}
	add := func(verb, namespace, document string) {
		writes = append(writes, write{verb, harness.Object(t, namespace, document)})
	}
	for i := range 120 {
		add("create", r.any("strict", "strict", "strict", "loose"), r.pod(fmt.Sprint("new-", i)))
	}
	// The API server converts these for a policy on the core group.
	for _, note := range []string{"good", "bad"} {
		add("create", "strict", `{apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: e}, note: `+note+`, eventTime: "2030-01-01T00:00:00.000000Z",
  type: Normal, action: a, reason: r, reportingController: example.com/c, reportingInstance: i, regarding: {namespace: strict, kind: Pod, name: p}}`)
	}
	// Usher does not run yet, so many of these are stored with violations.
	for i := range 20 {
		name := fmt.Sprint("old-", i)
		for _, document := range []string{r.pod(name), r.widget(name)} {
			controlplane.Eventually(t, func() error { return c.Client.Create(t.Context(), harness.Object(t, "strict", document)) })
		}
		edit := fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s}}}", name, r.any("a: b", "a: b", "tier: other"))
		add("patch", "strict", edit)
		add("delete", "strict", edit)
		add("patch", "strict", r.widget(name))
		add("create", "strict", r.widget("new"))
	}
	return writes
}
