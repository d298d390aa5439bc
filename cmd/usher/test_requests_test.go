package main

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// suiteFor has policies in p.yaml, and their tests.
func suiteFor(policies string, tests ...string) files {
	return files{"p.yaml": policies, "p.test.yaml": "tests:\n- {" + strings.Join(tests, "}\n- {") + "}\n"}
}

func (f files) with(path, content string) files {
	f[path] = content
	return f
}

func webPod(spec, rest string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: main, image: 'app:1'}], " + spec + "}, " + rest + "}"
}

const (
	allowed = ", expect: {verdict: Allow}"
	denied  = ", expect: {verdict: Deny, rules: [rule]}"
)

func TestTestSubresources(t *testing.T) {
	pod, debugged := webPod("", ""), webPod("ephemeralContainers: [{name: debug, image: busybox}]", "")
	const widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, "
	for name, all := range map[string]files{
		"exec": suiteFor(policyFor("p", "pods/exec", rule("request.operation == 'CONNECT' && request.name == 'web' && object.command[0] != 'sh'")),
			"name: ls, subresource: exec, parent: "+pod+", object: {command: [ls]}"+allowed,
			"name: sh, subresource: exec, parent: "+pod+", object: {apiVersion: v1, kind: PodExecOptions, command: [sh]}"+denied,
			"name: another, subresource: attach, parent: "+pod+allowed),
		"scale": suiteFor(replicasPolicy,
			"name: three, subresource: scale, parent: d.yaml, object: {spec: {replicas: 3}}"+allowed,
			"name: four, subresource: scale, parent: d.yaml, object: {spec: {replicas: 4}}, expect: {verdict: Deny, rules: [few]}").with("d.yaml", deployment("shop", 1)),
		"scale under a budget": suiteFor(object("usher.dev/v1alpha1", "Budget", "name: team", "spec: {namespaceSelector: {}, limits: {cpu: 2}}")+object("v1", "Namespace", "name: default", ""),
			"name: two, subresource: scale, parent: d.yaml, object: {spec: {replicas: 2}}"+allowed,
			"name: three, subresource: scale, parent: d.yaml, object: {spec: {replicas: 3}}, expect: {verdict: Deny, rules: [team]}").
			with("d.yaml", strings.Replace(deployment("shop", 1), "image: app", "image: app, resources: {requests: {cpu: 1}}", 1)),
		"a debug container meets a policy on pods": suiteFor(policyFor("p", "pods", rule("!has(object.spec.ephemeralContainers)")),
			"name: debug, subresource: ephemeralcontainers, oldObject: "+pod+", object: "+debugged+denied,
			"name: not by an update, oldObject: "+pod+", object: "+debugged+", expect: {verdict: Deny, rules: [built-in]}"),
		"status": suiteFor(policyFor("p", "pods/status", rule("oldObject.status.phase != 'Running' || object.status.phase != 'Failed'")),
			"name: fails, subresource: status, oldObject: "+webPod("", "status: {phase: Running}")+", object: "+webPod("", "status: {phase: Failed}")+denied,
			"name: never ran, subresource: status, oldObject: "+pod+", object: "+webPod("", "status: {phase: Failed}")+allowed),
		"a custom status takes nothing else": suiteFor(policyFor("p", "widgets/status", rule("object.spec.size == 1 && object.status.ready")),
			"name: ready, subresource: status, oldObject: "+widget+"spec: {size: 1}}, object: "+widget+"spec: {size: 2}, status: {ready: true}}"+allowed,
			"name: not, subresource: status, oldObject: "+widget+"spec: {size: 1}}, object: "+widget+"status: {ready: false}}"+denied),
	} {
		t.Run(name, func(t *testing.T) { usher(t, all, "test .").expect(t, 0, " 0 failed\n") })
	}
}

func TestTestAuthorizer(t *testing.T) {
	test := func(authorizer, expect string) string {
		return "name: a, object: " + inZone("north") + ", user: {username: ana}, " + authorizer + expect
	}
	const secrets = "verbs: [get], apiGroups: [''], resources: [secrets]"
	usher(t, suiteFor(policyFor("p", "configmaps", rule("authorizer.group('').resource('secrets').namespace('a').name('s').check('get').allowed()")),
		test("authorizer: [{"+secrets+"}]", allowed),
		test("authorizer: [{"+secrets+", namespace: a, resourceNames: [s]}]", allowed),
		test("authorizer: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], users: [ana]}]", allowed),
		test("authorizer: [{"+secrets+", namespace: b}]", denied),
		test("authorizer: [{"+secrets+", users: [bo]}]", denied),
		test("authorizer: [{"+secrets+", error: timed out}, {"+secrets+"}]", denied),
		test("authorizer: []", denied),
		test("context: []", ", expect: {verdict: Undecided}"),
	), "test .").expect(t, 0, "8 passed")

	usher(t, suiteFor(policyFor("p", "configmaps", rule("authorizer.serviceAccount('a', 'bot').path('/metrics').check('get').allowed()")),
		test("authorizer: [{verbs: [get], nonResourceURLs: [/metrics], users: ['system:serviceaccount:a:bot']}]", allowed),
		test("authorizer: [{verbs: [get], nonResourceURLs: [/metrics]}]", denied),
		test("context: []", allowed),
	), "test .").expect(t, 1, "2 passed, 1 failed", "give it the fields context, user or authorizer")
}

func TestTestLookups(t *testing.T) {
	policy := policyFor("p", "configmaps, pods/exec", "lookups: [{name: maps, apiVersion: v1, kind: ConfigMap}, {name: pods, apiVersion: v1, kind: Pod}]", `validations:
  - expression: "false"
    messageExpression: "'<' + (lookups.maps.list().map(m, m.metadata.name + '=' + m.data.zone) + lookups.pods.list().map(p, string(p.metadata.name))).join(' ') + '>'"`)
	sees := func(objects string) string {
		return ", expect: {verdict: Deny, messages: ['<" + objects + ">']}"
	}
	usher(t, suiteFor(policy,
		"name: a create is not stored yet, object: "+inZone("north")+sees(""),
		"name: the context is, context: [others.yaml], object: "+inZone("north")+sees("b=west"),
		"name: an update has the old one, oldObject: "+inZone("south")+", object: "+inZone("north")+sees("a=south"),
		"name: so has a deletion, oldObject: "+inZone("south")+sees("a=south"),
		"name: a parent is stored, subresource: exec, parent: "+webPod("", "")+sees("web"),
	).with("others.yaml", configMap("name: b", "zone: west")), "test .").expect(t, 0, "5 passed")
}

func TestTestAuditAnnotations(t *testing.T) {
	policy := policyFor("p", "configmaps", `auditAnnotations: [{key: zone, valueExpression: "object.data.zone == 'north' ? '' : string(object.data.zone)"}]`)
	test := func(zone, annotations string) string {
		return "name: a, object: " + inZone(zone) + ", expect: {verdict: Allow, auditAnnotations: {" + annotations + "}}"
	}
	usher(t, suiteFor(policy, test("south", "zone: south"), test("south", "p/zone: south"), test("north", "zone: null")), "test .").expect(t, 0, "3 passed")
	usher(t, suiteFor(policy, test("south", "zone: null")), "test .").expect(t, 1, "- audit annotation zone: null\n    + audit annotation zone: \"south\"")
	usher(t, suiteFor(policy, test("south", "zome: null")), "test .").expect(t, 2, `no policy has the key "zome"`)
}

var manyMaps = configMap("name: a", "zone: north") + configMap("name: b", "zone: west") + configMap("name: b, namespace: shop", "zone: south") +
	configMap("name: c", "zone: west") + configMap("name: c", "zone: north")

func TestTestReadsObjectsFromFiles(t *testing.T) {
	const unknown = ", expect: {verdict: Deny, rules: [known]}"
	usher(t, files{
		"tests/objects/one.json": `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"zone": "south"}}`,
		"tests/many.yaml":        manyMaps,
		"zones.yaml":             zonePolicy,
		"tests/zones.test.yaml": "policies: [../zones.yaml]\ntests:\n- {" + strings.Join([]string{
			"name: whole, object: objects/one.json" + allowed,
			"name: by name, object: {file: many.yaml, name: a}" + allowed,
			"name: by namespace, object: {file: many.yaml, kind: ConfigMap, name: b, namespace: default}" + unknown,
			"name: in another, object: {file: many.yaml, namespace: shop}" + allowed,
			"name: first, object: {file: many.yaml, name: c, index: 0}" + unknown,
			"name: second, object: {file: many.yaml, name: c, index: 1}" + allowed,
			"name: update, object: {file: objects/one.json}, oldObject: {file: many.yaml, index: 0}, expect: {verdict: Deny, rules: [fixed]}",
		}, "}\n- {") + "}\n",
	}, "test tests").expect(t, 0, "7 passed")

	usher(t, suiteFor(policyFor("p", "configmaps", rule("namespaceObject.metadata.labels.tier == 'gold'")),
		"name: all, object: "+inZone("north")+", context: [namespaces.yaml]"+allowed,
		"name: one, object: "+inZone("north")+", context: [{file: namespaces.yaml, name: other}], expect: {verdict: Undecided}",
	).with("namespaces.yaml", object("v1", "Namespace", "name: other", "")+object("v1", "Namespace", "name: default, labels: {tier: gold}", "")), "test .").expect(t, 0, "2 passed")
}

func TestTestComparesTheWholeObject(t *testing.T) {
	policy := policyFor("p", "pods, secrets", "defaults: [{path: metadata.labels.team, value: web}]")
	labelled := strings.Replace(webPod("", ""), "name: web", "name: web, labels: {team: web}", 1)
	test := func(object, expected string) files {
		return suiteFor(policy, "name: a, object: "+object+", expect: {verdict: Allow, object: after.yaml}").with("after.yaml", expected)
	}
	usher(t, test(webPod("", ""), labelled), "test .").expect(t, 0, "1 passed")
	usher(t, test(webPod("", ""), webPod("hostname: h", "")), "test .").expect(t, 1, `(-expected +got)
    - metadata.labels.team: null
    + metadata.labels.team: "web"
    - spec.hostname: "h"
    + spec.hostname: null
`)
	usher(t, test(webPod("", ""), webPod("hostnme: h", "")), "test .").expect(t, 2, "expect.object: Pod web: spec.hostnme")

	secret := func(value string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {team: web}}, stringData: {key: " + value + "}}"
	}
	usher(t, test(secret("same"), secret("same")), "test .").expect(t, 0, "1 passed")
	usher(t, test(secret("one"), secret("two")), "test .").expect(t, 1, "+ data.key: another value")
}

func TestTestRefusesBadRequests(t *testing.T) {
	pod := webPod("", "")
	for fields, message := range map[string]string{
		"object: gone.yaml":                          "object: gone.yaml: no such file",
		"object: ''":                                 "the path is empty",
		"object: many.yaml":                          "5 objects of many.yaml fit (ConfigMap a, ConfigMap b, ConfigMap shop/b, ",
		"object: {file: many.yaml, name: d}":         "has no such object; it has ConfigMap a",
		"object: {file: many.yaml, nme: a}":          `unknown field "nme"`,
		"object: {file: many.yaml, index: 5}":        "goes from 0 to 4",
		"object: {file: many.yaml, index: -1}":       "goes from 0 to 4",
		"object: {file: broken.yaml, index: 0}":      "broken.yaml:",
		"object: " + pod + ", context: [empty.yaml]": "empty.yaml has no objects",
		"object: " + pod + ", authorizer: []":        "needs a user",
		"object: " + pod + ", user: {username: a}, authorizer: [{verbs: [get], resources: [pods]}]": "authorizer[0].apiGroups",
		"subresource: exec, object: " + pod:                                    "takes the stored object as parent",
		"subresource: exce, parent: " + pod:                                    "a parent goes with attach",
		"subresource: status, object: " + pod:                                  "needs an object and an oldObject",
		"subresource: statsu, object: " + pod + ", oldObject: " + pod:          `Pod has no subresource "statsu" that admission sees; use attach, binding`,
		"subresource: scale, parent: " + inZone("north"):                       "ConfigMap has no subresource",
		"subresource: exec, object: {comand: [sh]}, parent: " + pod:            `no PodExecOptions: unknown field "comand"`,
		"subresource: exec, object: " + inZone("a") + ", parent: " + pod:       "must be a PodExecOptions of v1, not a ConfigMap",
		"subresource: eviction, object: {metadata: {name: b}}, parent: " + pod: "leave its name out",
	} {
		all := suiteFor(zonePolicy, "name: a, "+fields+allowed).with("many.yaml", manyMaps).with("empty.yaml", "").with("broken.yaml", "a: [\n"+manyMaps)
		usher(t, all, "test p.test.yaml").expect(t, 2, message)
	}
}

func TestTestRunsSomeTests(t *testing.T) {
	all := zoneTests(passingZoneTests...)
	if o := usher(t, all, "test --run ^(default|delete)$ ."); o.status != 0 || o.stdout != "2 tests: 2 passed, 0 failed\n" {
		t.Errorf("got %+v", o)
	}
	usher(t, all, "test --run nothing .").expect(t, 2, `no test's name matches "nothing"`)
	usher(t, all, "test --run ( .").expect(t, 2, "--run: ")
	usher(t, all, "test --run default --require-coverage .").expect(t, 2, "leave out --run")
	usher(t, all, "test -o json .").expect(t, 2, "use text or junit")
}

func TestTestWritesJUnit(t *testing.T) {
	type testCase struct {
		Name    string `xml:"name,attr"`
		Class   string `xml:"classname,attr"`
		Failure string `xml:"failure"`
		Error   string `xml:"error"`
	}
	type document struct {
		Failures int        `xml:"failures,attr"`
		Errors   int        `xml:"errors,attr"`
		Cases    []testCase `xml:"testsuite>testcase"`
	}
	all := zoneTests(passingZoneTests[1], passingZoneTests[1], passingZoneTests[2], "name: <&>, object: "+inZone("north")+", expect: {verdict: Warn}").with("bad.test.yaml", "")
	o := usher(t, all, "test -o junit --require-coverage .")
	o.expect(t, 2)
	var got document
	if err := xml.Unmarshal([]byte(o.stdout), &got); err != nil {
		t.Fatal(err)
	}
	want := document{Failures: 2, Errors: 1, Cases: []testCase{
		{Name: "read", Class: "bad.test.yaml", Error: "has no tests; list them under tests"},
		{Name: "unknown", Class: "zones.test.yaml"},
		{Name: "unknown (2)", Class: "zones.test.yaml"},
		{Name: "update", Class: "zones.test.yaml"},
		{Name: "<&>", Class: "zones.test.yaml", Failure: "- verdict: Warn\n+ verdict: Allow"},
		{Name: "zones/kept", Class: "coverage"},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
