package review

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/usher-k8s/usher/internal/admission/view"
)

const east = `{apiVersion: usher.dev/v1alpha1, kind: MemberCluster, metadata: {name: east},
  spec: {kubeconfigSecretRef: {name: east}, namespaceSelector: {matchLabels: {tier: gold}}}}`

func workOf(manifests ...string) string {
	return "{apiVersion: usher.dev/v1alpha1, kind: Work, metadata: {name: w}, spec: {cluster: east, manifests: [" + strings.Join(manifests, ", ") + "]}}"
}

func policyOn(resource, operations, rest string) string {
	return fmt.Sprintf(`{matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: [v1], operations: [%s], resources: [%s]}]}, %s}`, operations, resource, rest)
}

func gpuTemplate(metadata string, gpus int) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PodTemplate, metadata: {%s}, template: {spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: %d}}}]}}}", metadata, gpus)
}

func requestOf(metadata string, count int) string {
	return fmt.Sprintf(`{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {%s},
  spec: {provisioningClassName: reserve.usher.dev, podSets: [{podTemplateRef: {name: t}, count: %d}]}}`, metadata, count)
}

func deployment(metadata, image string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {%s}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: %s}]}}}}`, metadata, image)
}

func TestManifests(t *testing.T) {
	const smallRule = `validations: [{name: r, expression: "object.spec.size < 3", message: m, fieldPath: spec.size}]`
	small := policyOn("widgets", "CREATE, UPDATE", smallRule)
	eightGPUs := policyOn("provisioningrequests", "CREATE, UPDATE",
		`validations: [{name: r, expression: "demand.resources['nvidia.com/gpu'].asInteger() <= 8", message: m, fieldPath: spec.podSets}]`)
	trusted := policyOn("pods", "CREATE", `validations: [{name: r, expression: "object.spec.containers[0].image == 'good'", message: m}]`)
	sized := func(size int, metadata string) string {
		return widget(fmt.Sprintf("metadata: {name: x, %s}, spec: {size: %d}", metadata, size))
	}
	tooLarge := []string{"Deny spec.manifests[0].spec.size: m (policy a, rule r)"}
	tooMany := []string{"Deny spec.manifests[0].spec.podSets: m (policy a, rule r)"}
	untrusted := []string{"Deny spec.manifests[0].spec.template: m (policy a, rule r)"}
	noTemplate := []string{`Deny spec.manifests[0].spec.podSets[0].podTemplateRef.name: PodTemplate "t" is not among the manifests; ` +
		"add it, in the request's namespace, so that its demand can be judged"}
	job := requestOf("name: job", 2)

	for name, c := range map[string]struct {
		policies  []string
		work, old string
		want      []string
	}{
		"each is judged": {[]string{small}, workOf(sized(3, ""), sized(1, "namespace: b"), sized(4, "namespace: c")), "",
			append(tooLarge, "Deny spec.manifests[2].spec.size: m (policy a, rule r)")},
		"another version is no way round": {[]string{small}, workOf(strings.Replace(sized(3, ""), "/v1", "/v2", 1)), "", tooLarge},
		"nor is kube-system":              {[]string{trusted}, workOf(deployment("name: d, namespace: kube-system", "bad")), "", untrusted},
		"nor is an owner": {[]string{trusted},
			workOf(deployment("name: d, ownerReferences: [{apiVersion: v1, kind: A, name: a, uid: a, controller: true}]", "bad")), "", untrusted},
		"nor is a default that the member will not apply": {
			[]string{trusted, policyOn("pods", "CREATE", `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: 'good'}]"}}]`)},
			workOf(deployment("name: d", "bad")), "", untrusted},
		"the Work's namespace selects": {
			[]string{strings.Replace(small, "{resourceRules", "{namespaceSelector: {matchLabels: {tier: gold}}, resourceRules", 1)},
			workOf(sized(3, "namespace: only-on-the-member")), "", tooLarge},
		"policies see the API server's defaults": {
			[]string{policyOn("deployments", "CREATE", `validations: [{expression: "object.spec.replicas == 1 && object.metadata.namespace == 'team'"}]`)},
			workOf(deployment("name: d", "good")), "", nil},

		"a request finds its template":    {[]string{eightGPUs}, workOf(job, gpuTemplate("name: t", 4)), "", nil},
		"and is judged by its demand":     {[]string{eightGPUs}, workOf(job, gpuTemplate("name: t", 5)), "", tooMany},
		"the hub's template is not there": {[]string{eightGPUs}, workOf(job), "", noTemplate},
		"nor is another namespace's":      {nil, workOf(job, gpuTemplate("name: t, namespace: b", 1)), "", noTemplate},
		"a LimitRange among them counts": {[]string{eightGPUs}, workOf(job,
			"{apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: {spec: {containers: [{name: a, image: a}]}}}",
			"{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {nvidia.com/gpu: 5}}]}}"), "", tooMany},
		"a larger template is a new request": {[]string{eightGPUs},
			workOf(job, gpuTemplate("name: t", 6)), workOf(job, gpuTemplate("name: t", 5)), tooMany},
		"a template may not leave before it": {nil, workOf(job), workOf(job, gpuTemplate("name: t", 1)), noTemplate},
		"a forged record is not read": {[]string{strings.Replace(eightGPUs, "CREATE, ", "", 1)},
			workOf(requestOf(`name: job, annotations: {usher.dev/demand: '{"resources": {"nvidia.com/gpu": "1"}}'}`, 2), gpuTemplate("name: t", 5)),
			workOf(job, gpuTemplate("name: t", 5)),
			[]string{"Warn spec.manifests[0].spec.podSets: already broken before this update: m (policy a, rule r)"}},

		"an unchanged one is skipped, wherever it moves": {[]string{small}, workOf(sized(1, "namespace: b"), sized(3, "")), workOf(sized(3, "")), nil},
		"an old violation only warns": {[]string{small}, workOf(sized(3, "labels: {a: b}")), workOf(sized(3, "")),
			[]string{"Warn spec.manifests[0].spec.size: already broken before this update: m (policy a, rule r)"}},
		"a change is also a create": {[]string{policyOn("widgets", "CREATE", smallRule)}, workOf(sized(3, "")), workOf(sized(1, "")), tooLarge},
		"and an update": {
			[]string{policyOn("widgets", "UPDATE", `validations: [{name: r, expression: "object.spec == oldObject.spec", message: m, fieldPath: spec.size}]`)},
			workOf(sized(2, "")), workOf(sized(1, "")), tooLarge},

		"the member has the provider": {nil, workOf("{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: p}, spec: {provider: far}}"), "", nil},
		"a Work in a Work": {nil, workOf(workOf()), "",
			[]string{"Deny spec.manifests[0].kind: a Work cannot carry a Work; put its manifests in one of their own"}},
	} {
		t.Run(name, func(t *testing.T) {
			reviewer, request := newReviewer(t, c.policies, east, gpuTemplate("name: t, namespace: team", 1)), requestFor(t, c.work, c.old)
			request.Object, _ = reviewer.Mutate(t.Context(), request)
			if diff := cmp.Diff(c.want, lines(reviewer.Validate(t.Context(), request))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestWorkRefusalsNameTheField(t *testing.T) {
	proxy := "{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: p}, spec: {port: 70000}}"
	for work, want := range map[string]string{
		workOf(gpuTemplate("name: t", 1), requestOf("name: job", 1), proxy):                    "Deny spec.manifests[2].spec.port: ",
		workOf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, date: {}}"):             "Deny spec.manifests[0].date: ",
		workOf("{apiVersion: apps/v2, kind: Deployment, metadata: {name: d}}"):                 "Deny spec.manifests[0].kind: ",
		workOf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {a.io/b: 1}}}"):  "Deny spec.manifests[0].metadata.labels['a.io/b']: is not a string",
		workOf("{apiVersion: v1, kind: ConfigMap}"):                                            "Deny spec.manifests[0].metadata.name: ",
		strings.Replace(workOf(), "east", "west", 1):                                           `Deny spec.cluster: MemberCluster "west" does not exist`,
		strings.Replace(workOf(), "east", "closed", 1):                                         `Deny spec.cluster: MemberCluster "closed" does not allow the namespace "team"`,
		strings.Replace(workOf(), "name: w", "name: w, annotations: {usher.dev/demand: x}", 1): "Deny metadata.annotations['usher.dev/demand']: is Usher's record",
	} {
		closed := strings.NewReplacer("name: east", "name: closed", "gold", "platinum").Replace(east)
		reviewer, request := newReviewer(t, nil, east, closed), requestFor(t, work, "")
		if !strings.Contains(work, "usher.dev/demand") {
			request.Object, _ = reviewer.Mutate(t.Context(), request)
		}
		if got := lines(reviewer.Validate(t.Context(), request)); len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("got %q, want one line that starts with %q, for %s", got, want, work)
		}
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
	reviewer := newReviewer(t, nil, east)
	counter := &mapperCounter{View: reviewer.View}
	reviewer.View = counter
	if got := lines(reviewer.Validate(t.Context(), requestFor(t, workOf(gadgets...), ""))); got != nil || counter.uses != 1 {
		t.Errorf("got %q after %d look-ups, want no finding after one", got, counter.uses)
	}
}
