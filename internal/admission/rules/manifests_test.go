package rules_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/test/fixture"
)

// withRecord returns a Work with the records that mutation gives it, for tests that are about something else.
func withRecord(t *testing.T, c admission, work, old string) string {
	t.Helper()
	reviewer, _ := c.start(t)
	mutated, _ := reviewer.Mutate(t.Context(), fixture.Request(t, work, old))
	document, err := json.Marshal(mutated)
	if err != nil {
		t.Fatal(err)
	}
	return string(document)
}

// runOnEast runs cases in a hub that has the cluster east, and a template that no manifest may find.
func runOnEast(t *testing.T, cases map[string]admission) {
	t.Helper()
	for name, c := range cases {
		c.stored = append(list(east[0], template("", gpus(1))), c.stored...)
		c.object = withRecord(t, c, c.object, c.old)
		t.Run(name, c.run)
	}
}

func TestManifestsUnderPolicies(t *testing.T) {
	const smallRule = `validations: [{name: r, expression: "object.spec.size < 3", message: m, fieldPath: spec.size}]`
	small := list(fixture.PolicyOn("widgets", "CREATE, UPDATE", smallRule))
	sized := func(size int, metadata string) string {
		return object("example.com/v1", "Widget", "x", metadata, fmt.Sprintf("size: %d", size))
	}
	tooLarge := list("Deny spec.manifests[0].spec.size: m (policy a, rule r)")
	untrusted := list("Deny spec.manifests[0].spec.template.spec.containers: m (policy a, rule r)")
	trustedWith := func(podTemplates string) []string {
		return list(fixture.PolicyOn("pods", "CREATE", trustedRule+", podTemplates: "+podTemplates))
	}
	runOnEast(t, map[string]admission{
		"each is judged": {
			policies: small, object: workOf(sized(3, ""), sized(1, "namespace: b"), sized(4, "namespace: c")),
			want: append(tooLarge, "Deny spec.manifests[2].spec.size: m (policy a, rule r)"),
		},
		"another version is no way round": {policies: small, object: workOf(strings.Replace(sized(3, ""), "/v1", "/v2", 1)), want: tooLarge},
		"nor is kube-system":              {policies: list(trusted), object: workOf(deployment("namespace: kube-system", bad)), want: untrusted},
		"nor is an exempt namespace":      {exempt: list("team"), policies: list(trusted), object: workOf(deployment("", bad)), want: untrusted},
		"nor is an owner":                 {policies: list(trusted), object: workOf(deployment(ownedBy, bad)), want: untrusted},
		"nor is podTemplates: Ignore":     {policies: trustedWith("Ignore"), object: workOf(deployment("", bad)), want: untrusted},
		"nor is podTemplates: Warn":       {policies: trustedWith("Warn"), object: workOf(deployment("", bad)), want: untrusted},
		"a PodTemplate makes no pods":     {policies: trustedWith("Ignore"), object: workOf(template("", bad))},
		"a default is judged with the rest": {
			policies: list(trusted, fixture.PolicyOn("pods", "CREATE", fixture.JSONPatch("JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: 'good'}"))),
			object:   workOf(deployment("", bad)),
		},
		"what no policy applies to stays so": {
			policies: list(fixture.PolicyOn("leases", "CREATE", `validations: [{expression: "false"}]`)), object: workOf(object("coordination.k8s.io/v1", "Lease", "l", "", "")),
		},
		"the Work's namespace selects": {
			policies: list(strings.Replace(small[0], "{resourceRules", "{namespaceSelector: {matchLabels: {tier: gold}}, resourceRules", 1)),
			object:   workOf(sized(3, "namespace: only-on-the-member")), want: tooLarge,
		},
		"a cluster-scoped manifest has none": {
			policies: list(fixture.PolicyOn("priorityclasses", "CREATE", `validations: [{expression: "request.?namespace.orValue('') == ''"}]`)),
			object:   workOf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: p}, value: 1}"),
		},
		"policies see the API server's defaults": {
			policies: list(fixture.PolicyOn("deployments", "CREATE", `validations: [{expression: "object.spec.replicas == 1 && object.metadata.namespace == 'team'"}]`)),
			object:   workOf(deployment("", good)),
		},
		"the hub's exceptions hold": {
			policies: small, stored: list(usher("PolicyException", "e", "", "policy: a, expiresAt: '2999-01-01T00:00:00Z', names: [x], namespaces: [team]")),
			object: workOf(sized(3, "namespace: b")),
		},
		"warnings and unknowns name the manifest": {
			policies: list(
				fixture.PolicyOn("widgets", "CREATE", "failurePolicy: Ignore, validations: [{name: r, expression: object.nope}]"),
				fixture.PolicyOn("widgets", "CREATE", `validations: [{name: r, expression: "authorizer.path('/').check('get').allowed()"}]`)),
			object: workOf(configMap, sized(1, "")),
			want:   list("warning spec.manifests[1]: policy a, rule r was skipped: no such key: nope", "undecided spec.manifests[1]: policy b, rule r: rights are not known"),
		},

		"an unchanged one is skipped, wherever it moves": {policies: small, old: workOf(sized(3, "")), object: workOf(sized(1, "namespace: b"), sized(3, ""))},
		"an old violation only warns": {
			policies: small, old: workOf(sized(3, "")), object: workOf(sized(3, "labels: {a: b}")),
			want: list("Warn spec.manifests[0].spec.size: already broken before this update: m (policy a, rule r)"),
		},
		"and says nothing of the member's pods": {
			policies: list(trusted), old: workOf(deployment("", bad)), object: workOf(deployment("", bad+", hostname: h")),
			want: list("Warn spec.manifests[0].spec.template.spec.containers: already broken before this update: m (policy a, rule r)"),
		},
		"a change is also a create": {policies: list(fixture.PolicyOn("widgets", "CREATE", smallRule)), old: workOf(sized(1, "")), object: workOf(sized(3, "")), want: tooLarge},
		"and an update": {
			policies: list(fixture.PolicyOn("widgets", "UPDATE", `validations: [{name: r, expression: "object.spec == oldObject.spec", message: m, fieldPath: spec.size}]`)),
			old:      workOf(sized(1, "")), object: workOf(sized(2, "")), want: tooLarge,
		},
		"even if it is only bookkeeping": {
			policies: list(fixture.PolicyOn("widgets", "UPDATE", "existingViolations: Deny, "+smallRule)),
			old:      workOf(sized(3, "")), object: workOf(sized(3, "finalizers: [example.com/a]")), want: tooLarge,
		},
	})
}

func TestClaimsAmongManifests(t *testing.T) {
	deviceClass := func(spec string) string {
		return "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {" + spec + "}}"
	}
	named := deviceClass("extendedResourceName: nvidia.com/gpu")
	claims := list(deployment("", good+", resourceClaims: [{name: a, resourceClaimTemplateName: c}]"),
		object("resource.k8s.io/v1", "ResourceClaimTemplate", "c", "", "spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}}"))
	noGPUs := list(fixture.PolicyOn("pods", "CREATE", `validations: [{name: r, expression: "!('nvidia.com/gpu' in demand.resources)", message: m}]`))
	denied := list("Deny spec.manifests[0].spec.template: m (policy a, rule r)")
	runOnEast(t, map[string]admission{
		"the hub's DeviceClass names the devices": {policies: noGPUs, stored: list(named), object: workOf(claims...), want: denied},
		"a manifest does not rename them":         {policies: noGPUs, stored: list(named), object: workOf(append(claims, deviceClass(""))...), want: denied},
		"but stands in for one that it lacks":     {policies: noGPUs, object: workOf(append(claims, named)...), want: denied},
	})
}

func TestRequestsAmongManifests(t *testing.T) {
	eightGPUs := list(fixture.PolicyOn("provisioningrequests", "CREATE, UPDATE",
		`validations: [{name: r, expression: "demand.resources['nvidia.com/gpu'].asInteger() <= 8", message: m, fieldPath: spec.podSets}]`))
	tooMany := list("Deny spec.manifests[0].spec.podSets: m (policy a, rule r)")
	noTemplate := list(`Deny spec.manifests[0].spec.podSets[0].podTemplateRef.name: PodTemplate "t" is not among the manifests, or cannot be read; ` +
		"add it, in the request's namespace, so that its demand can be judged")
	sized := func(count int) []string { return list(newRequest, template("", gpus(count))) }
	runOnEast(t, map[string]admission{
		"a request finds its template":    {policies: eightGPUs, object: workOf(sized(4)...)},
		"and is judged by its demand":     {policies: eightGPUs, object: workOf(sized(5)...), want: tooMany},
		"the hub's template is not there": {policies: eightGPUs, object: workOf(newRequest), want: noTemplate},
		"even on a dry run":               {object: workOf(newRequest), dryRun: true, want: noTemplate},
		"nor is another namespace's":      {object: workOf(newRequest, template("namespace: b", gpus(1))), want: noTemplate},
		"a LimitRange among them counts": {
			policies: eightGPUs, want: tooMany,
			object: workOf(newRequest, template("", good), object("v1", "LimitRange", "l", "", "limits: [{type: Container, default: {nvidia.com/gpu: 5}}]")),
		},
		"so does a RuntimeClass": {
			policies: eightGPUs, want: tooMany,
			object: workOf(newRequest, template("", gpus(4), "runtimeClassName: c"),
				"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: c}, handler: c, overhead: {podFixed: {nvidia.com/gpu: 1}}}"),
		},
		"and the hub's caps": {
			caps: reserve.Caps{MaxPods: 1}, object: workOf(sized(1)...),
			want: list("Deny spec.manifests[0].spec.podSets: asks for 2 pods; one request of class reserve.usher.dev may ask for 1, so lower the counts"),
		},
		"a larger template is a new request": {policies: eightGPUs, old: workOf(sized(5)...), object: workOf(sized(6)...), want: tooMany},
		"which the member will not take": {
			old:    work("", sized(1), "status: {inventory: [{group: autoscaling.x-k8s.io, version: v1, kind: ProvisioningRequest, namespace: team, name: r, uid: u}]}"),
			object: workOf(sized(2)...), want: list("warning spec.manifests[0]: the member has this request, and keeps it and its templates as they are; give it a new name"),
		},
		"a template may not leave before it": {old: workOf(sized(1)...), object: workOf(newRequest), want: noTemplate},
		"a forged record is not read": {
			policies: list(strings.Replace(eightGPUs[0], "CREATE, ", "", 1)), old: workOf(sized(5)...),
			object: workOf(request(annotations(`usher.dev/demand: '{"resources": {"nvidia.com/gpu": "1"}}'`), reserveClass), template("", gpus(5))),
			want:   list("Warn spec.manifests[0].spec.podSets: already broken before this update: m (policy a, rule r)"),
		},
	})
}

func TestManifestsUnderBuiltInRules(t *testing.T) {
	runOnEast(t, map[string]admission{
		"the member has the provider": {object: workOf(proxy("provider: far"))},
		"and the Secret":              {access: fixture.Granting(), object: workOf(proxy(external + ", credentialsSecretRef: {name: s}"))},
		"the rest of a proxy is judged": {
			object: workOf(proxy("allowedSources: [203.0.113.7]")),
			want:   list(`Deny spec.manifests[0].spec.allowedSources[0]: "203.0.113.7" is an address, not a CIDR; use 203.0.113.7/32`),
		},
		"against a provider among the manifests": {
			object: workOf(proxy("provider: far, size: l"), usher("ProxyProvider", "far", "", "type: Local, sizes: [s]")),
			want:   list(`Deny spec.manifests[0].spec.size: ProxyProvider "far" does not allow the size "l"; use one of: s`),
		},
		"other kinds are left to the member": {object: workOf(usher("Budget", "b", "", "limits: {pod: 1}"))},
		"a Work in a Work": {
			object: workOf(workOf()), want: list("Deny spec.manifests[0].kind: a Work cannot carry a Work; put its manifests in one of their own"),
		},
		"a value outside its schema": {
			object: workOf(template("", gpus(1)), newRequest, proxy("port: 70000")), want: list("Deny spec.manifests[2].spec.port: must be less than or equal to 65535"),
		},
		"an unknown field": {object: workOf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, date: {}}"), want: list(`Deny spec.manifests[0].date: unknown field; did you mean "data"?`)},
		"an unserved kind": {object: workOf("{apiVersion: apps/v2, kind: Deployment, metadata: {name: d}}"), want: list("Deny spec.manifests[0].kind: Deployment is not served as apps/v2; use apiVersion: apps/v1")},
		"no name":          {object: workOf("{apiVersion: v1, kind: ConfigMap}"), want: list("Deny spec.manifests[0].metadata.name: a manifest needs a name; set metadata.name to a string")},
		"a field that the Work's rules refuse is named once": {
			object: workOf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {a.io/b: 1}}}"),
			want:   list("Deny spec.manifests[0].metadata.labels['a.io/b']: is not a string; put it in quotes"),
		},
	})
}

func TestEachManifestAddsItsAuditAnnotations(t *testing.T) {
	o := options{policies: list(fixture.PolicyOn("configmaps", "CREATE", "auditAnnotations: [{key: name, valueExpression: object.metadata.name}]"))}
	w := workOf(configMap, strings.Replace(configMap, "name: c", "name: d", 1))
	verdict := newReviewer(t, o, fixture.NewView(t, east...), nil).Validate(t.Context(), fixture.Request(t, w, ""))
	if diff := cmp.Diff(map[string][]string{"a.name": {"c", "d"}}, verdict.Annotations); diff != "" {
		t.Errorf("%q (-want +got):\n%s", fixture.Lines(verdict), diff)
	}
}

type mapperCounter struct {
	view.View
	uses int
}

func (c *mapperCounter) RESTMapper() meta.RESTMapper {
	c.uses++
	return c.View.RESTMapper()
}

func TestAMembersKindIsLookedUpOnce(t *testing.T) {
	var gadgets []string
	for i := range 20 {
		gadgets = append(gadgets, fmt.Sprintf("{apiVersion: member.example/v1, kind: Gadget, metadata: {name: g%d}}", i))
	}
	counter := &mapperCounter{View: fixture.NewView(t, east...)}
	verdict := newReviewer(t, options{}, counter, nil).Validate(t.Context(), fixture.Request(t, workOf(gadgets...), ""))
	if got := fixture.Lines(verdict); got != nil || counter.uses != 1 {
		t.Errorf("got %q after %d look-ups, want no finding after one", got, counter.uses)
	}
}
