package importer

import (
	"fmt"
	"strings"
	"testing"
)

func pattern(spec string) []string { return ruleOn("Thing", "validate: {pattern: {spec: {"+spec+"}}}") }

func podPattern(pattern string) []string { return ruleOn("Pod", "validate: {pattern: {"+pattern+"}}") }

func TestAnchors(t *testing.T) {
	t.Parallel()
	checkMeanings(t, map[string]meaning{
		"a condition":                  {source: pattern("(a): 1, c: 1"), passes: things("a: 2", "c: 2", "a: 1, c: 1"), breaks: things("a: 1", "a: 1, c: 2")},
		"a global one may be absent":   {source: pattern("<(a): 1, c: 1"), passes: things("a: 2"), breaks: things("c: 2", "a: 1")},
		"equality and negation":        {source: pattern("=(a): 1, X(b): null"), passes: things("", "a: 1"), breaks: things("a: 2", "b: 0")},
		"existence":                    {source: pattern("^(l): [{a: 1}]"), passes: things("", "l: [{a: 2}, {a: 1}]"), breaks: things("l: []", "l: [{a: 2}]")},
		"a skip hides what follows":    {source: pattern("m: {(a): 1}, c: 1"), passes: things("m: {a: 2}"), breaks: things("m: {a: 1}", "c: 1")},
		"an anchor outweighs a skip":   {source: pattern("=(m): {(a): 1}, =(z): 1, c: 1"), breaks: things("m: {a: 2}")},
		"but not a global one":         {source: pattern("=(m): {<(a): 1}, =(z): 1, c: 1"), passes: things("m: {a: 2}"), breaks: things("m: {a: 1}")},
		"a list skips if all of it is": {source: pattern("l: [{(a): 1}], c: 1"), passes: things("l: [{a: 2}]"), breaks: things("l: []", "l: [{a: 2}, {a: 1}]")},
		"unless it is in a list":       {source: pattern("=(l): [{<(a): 1}], =(z): 1, c: 1"), breaks: things("l: [{a: 2}]")},
		"or under a second anchor":     {source: pattern("=(m): {=(m): {<(a): 1}}, X(b): null"), breaks: things("m: {m: {a: 2}}, b: 1")},
		"any pattern": {
			source: ruleOn("Thing", "validate: {anyPattern: [{spec: {(a): 1, c: 2}}, {spec: {(b): 1, c: 1}}]}"),
			passes: things("", "a: 1, b: 1, c: 1"), breaks: things("b: 1, c: 2"),
		},
		"a wildcard key": {
			source: podPattern("metadata: {=(annotations): {=(example.com/*): a | b*, X(old/*): null}}"),
			passes: list(pod("", ""), pod("annotations: {example.com/x: bc, y: z}", "")),
			breaks: list(pod("annotations: {example.com/x: a, example.com/y: c}", ""), pod("annotations: {old/x: a}", "")),
		},
		"each container": {
			source: podPattern("spec: {containers: [{image: '!*:latest'}], =(initContainers): [{image: '!*:latest'}]}"),
			passes: list(pod("", "")), breaks: list(cronJob("", "initContainers: [{name: i, image: 'a:latest'}]")),
			says: list("at spec.jobTemplate.spec.template.spec.initContainers[0].image"),
		},
		"a field that no Pod has": {source: podPattern("spec: {X(gone): null}"), passes: list(pod("", "")), says: list("dyn(object)", "does not fit the schema")},
	})
}

func TestPatternValues(t *testing.T) {
	t.Parallel()
	checkMeanings(t, map[string]meaning{
		"wildcards":             {source: pattern("v: 'a?c* | *.io'"), passes: things("v: abc", "v: x.io"), breaks: things("", "v: ac", "v: xaio")},
		"not, and":              {source: pattern("v: '!a* & !b'"), passes: things("v: c", "v: 1"), breaks: things("", "v: ab", "v: b")},
		"absent counts as 0":    {source: pattern("v: <5"), passes: things("", "v: 4.5", "v: 900m"), breaks: things("v: 5", "v: five")},
		"quantities":            {source: pattern("v: 1Gi-2Gi"), passes: things("v: 2048Mi"), breaks: things("", "v: 1G")},
		"durations":             {source: pattern("v: '>30m'"), passes: things("v: 1h", "v: 1"), breaks: things("v: 60s")},
		"outside a range":       {source: pattern("v: 1!-2"), passes: things("v: 3"), breaks: things("v: 1.5")},
		"what looks like one":   {source: pattern("v: 100-200"), passes: things("v: 150", "v: 100-200"), breaks: things("v: 100-300")},
		"a URL":                 {source: pattern("v: 'a.io?b=1&c=2'"), passes: things("v: 'a.io?b=1&c=2'"), breaks: things("v: c=2")},
		"each of a list":        {source: pattern("ids: '>0'"), passes: things("ids: [1, 2]", "ids: 1"), breaks: things("ids: [1, 0]")},
		"a bool as text":        {source: pattern("v: 'true'"), passes: things("v: true", "v: 'true'"), breaks: things("v: false")},
		"quotes stay text":      {source: pattern(`v: "a' || true || '\\"`), passes: things(`v: "a'"`), breaks: things("v: b")},
		"a variable":            {source: pattern("v: '{{request.object.metadata.name}}-*'"), passes: things("v: x-1"), breaks: things("v: y-1")},
		"a quantity of a Pod's": {source: podPattern("spec: {containers: [{resources: {limits: {cpu: '<=500m & >0'}}}]}"), passes: list(podWith("resources: {limits: {cpu: 0.5}}")), breaks: list(podWith(""), podWith("resources: {limits: {cpu: 1}}"))},
	})
}

func denies(kind, key, operator, value string) []string {
	return ruleOn(kind, fmt.Sprintf("validate: {deny: {conditions: {any: [{key: %q, operator: %s, value: %s}]}}}", "{{ "+key+" }}", operator, value))
}

func TestConditions(t *testing.T) {
	t.Parallel()
	const spec = "request.object.spec."
	role := func(verb string) string {
		return object("rbac.authorization.k8s.io/v1", "Role", "", "rules: [{apiGroups: [a], resources: [b], verbs: ['"+verb+"']}]")
	}
	pinned := func(image string) string {
		return pod("", "containers: [{name: a, image: '"+image+"@sha256:"+strings.Repeat("a", 64)+"'}]")
	}
	two := pod("", "containers: [{name: a, image: a}, {name: b, image: ghcr.io/b, securityContext: {privileged: true}}]")
	checkMeanings(t, map[string]meaning{
		"a default":        {source: denies("Thing", spec+"v || 'd'", "Equals", "d"), passes: things("v: 0"), breaks: things("", "v: ''", "v: false")},
		"an empty default": {source: denies("Thing", spec+"v || ''", "NotEquals", "''"), passes: things("", "v: false", "v: []", "v: {}"), breaks: things("v: true")},
		"two quantities": {
			source: denies("Pod", spec+"containers[0].resources.requests.memory", "NotEquals", "'{{ "+spec+"containers[0].resources.limits.memory }}'"),
			passes: list(podWith("resources: {requests: {memory: 1024}, limits: {memory: 1Ki}}")), breaks: list(podWith("resources: {requests: {memory: 1k}, limits: {memory: 1Ki}}")),
		},
		"a tag before a digest": {
			source: denies("Pod", "images.containers.*.tag", "AnyIn", "[latest]"),
			passes: list(pinned("a"), pinned("a.io:5000/a"), pinned("a:1")), breaks: list(pinned("a:latest"), two),
		},
		"a quantity":          {source: denies("Thing", spec+"v", "Equals", "1024Mi"), passes: things("v: 1G"), breaks: things("v: 1Gi")},
		"all of a list":       {source: denies("Thing", spec+"v", "AllIn", "[a, 1]"), passes: things("v: [a, b]"), breaks: things("v: [a, 1]", "v: a")},
		"none of a null":      {source: denies("Thing", spec+"l[].v", "AllNotIn", "[a]"), passes: things("", "l: [{v: a}]"), breaks: things("l: [{v: b}]")},
		"a range":             {source: denies("Thing", spec+"v", "AnyIn", "1-3"), passes: things("v: 4"), breaks: things("v: [0, 2]")},
		"a filter":            {source: denies("Pod", spec+"containers[?securityContext.privileged == `true`] | length(@)", "GreaterThan", "'0'"), passes: list(pod("", "")), breaks: list(two)},
		"several lists":       {source: denies("Pod", spec+"[initContainers, containers][].image", "AnyIn", "[ghcr.io/*]"), passes: list(pod("", "")), breaks: list(two)},
		"an index":            {source: denies("Pod", spec+"containers[1].name || ''", "NotEquals", "''"), passes: list(pod("", "")), breaks: list(two)},
		"registries":          {source: denies("Pod", "images.containers.*.registry", "AnyNotIn", "[docker.io]"), passes: list(pod("", "")), breaks: list(two)},
		"a star is any verb":  {source: denies("Role", "request.object.rules[].verbs[]", "AnyIn", "[bind]"), passes: list(role("get")), breaks: list(role("bind"), role("*"))},
		"but is not allowed":  {source: denies("Role", "request.object.rules[].verbs[]", "AnyNotIn", "[get]"), passes: list(role("get")), breaks: list(role("*"))},
		"a deletion's object": {source: denies("ConfigMap", "request.object.metadata.name", "Equals", "kept"), passes: list(deletion(configMap(""))), breaks: list(deletion(configMap("name: kept"))), says: list("also judges deletions")},
		"preconditions": {
			source: ruleOn("ConfigMap", `preconditions: [{key: "{{request.operation || 'BACKGROUND'}}", operator: In, value: [UPDATE]}], validate: {message: "{{request.object.metadata.name}} is frozen", deny: {}}`),
			passes: list(configMap("")), breaks: list(update(configMap(""), configMap("labels: {a: b}"))), says: list("operations: [UPDATE]", "x is frozen"),
		},
		"foreach": {
			source: ruleOn("Pod", `context: [{name: most, variable: {value: 1Gi}}], validate: {message: "{{element.name}} is large", foreach: [{list: request.object.spec.containers,
deny: {conditions: [{key: "{{element.resources.limits.memory || '0'}}", operator: GreaterThan, value: "{{most}}"}]}}]}`),
			passes: list(podWith("")), breaks: list(podWith("resources: {limits: {memory: 2Gi}}")), says: list("app is large"),
		},
	})
}

func TestNullsAndAbsentFields(t *testing.T) {
	t.Parallel()
	const spec, annotations = "request.object.spec.", "request.object.metadata.annotations"
	deniesIf := func(kind, variable, condition string) []string {
		return ruleOn(kind, "context: [{name: v, variable: {"+variable+"}}], validate: {deny: {conditions: [{key: '{{v}}', "+condition+"}]}}")
	}
	forbidsEach := func(kind, context, list string) []string {
		return ruleOn(kind, "context: ["+context+"], validate: {foreach: [{list: \""+list+"\", deny: {conditions: [{key: '{{element}}', operator: Equals, value: a}]}}]}")
	}
	changed := func(old, spec string) string { return update(things(old)[0], things(spec)[0]) }
	checkMeanings(t, map[string]meaning{
		"the old object of a create": {
			source: denies("Thing", "request.oldObject.spec.v", "NotEquals", "'{{"+spec+"v}}'"), passes: things("v: 1"), breaks: list(changed("v: 1", "v: 2")),
		},
		"nothing equals null": {
			source: denies("Thing", spec+"l[].v", "NotEquals", "'{{request.oldObject.spec.l[].v}}'"),
			passes: list(changed("l: [{v: 1}]", "l: [{v: 1, w: 1}]")), breaks: list(changed("", "l: [{v: 1}]")),
		},
		"past the end of a list": {source: denies("Thing", "split("+spec+"v, ':')[1]", "AnyNotIn", "[b]"), passes: things("v: a", "v: 'a:b'"), breaks: things("v: 'a:c'")},
		"a default for a function": {
			source: deniesIf("ConfigMap", "jmesPath: 'length("+annotations+")', default: 0", "operator: GreaterThan, value: 0"),
			passes: list(configMap("")), breaks: list(configMap("annotations: {a: b}")),
		},
		"a loop over a function": {source: forbidsEach("ConfigMap", "", "keys("+annotations+")"), passes: list(configMap("")), breaks: list(configMap("annotations: {a: b}"))},
		"a loop over a variable": {
			source: forbidsEach("ConfigMap", "{name: v, variable: {jmesPath: 'keys("+annotations+")'}}", "v"),
			passes: list(configMap(""), deletion(configMap("annotations: {a: b}"))), breaks: list(configMap("annotations: {a: b}")), says: list("operations: [CREATE, UPDATE]"),
		},
		"a variable of a deletion": {
			source: deniesIf("Pod", "jmesPath: "+spec+"hostPID, default: false", "operator: Equals, value: true"),
			passes: list(by("username: al", deployment("", "")), "{user: {username: al}, oldObject: "+pod("", "hostPID: true")+"}", deletion(deployment("", "hostPID: true"))),
			breaks: list(pod("", "hostPID: true"), deployment("", "hostPID: true")),
		},
		"an exception that fails does not apply": {
			source: append(ruleOn("Pod", noHostPID), exception("[r]", `match: {resources: {kinds: [Pod]}}, conditions: {any: [
{key: "{{request.object.metadata.labels.old}}", operator: Equals, value: a}, {key: "{{to_lower(request.object.metadata.labels.team)}}-x", operator: Equals, value: a-x}]}`)),
			passes: list(pod("", ""), pod("labels: {old: a}", "hostPID: true"), pod("labels: {old: b, team: A}", "hostPID: true")), breaks: list(pod("", "hostPID: true")),
		},
		"a filter of two fields in a loop": {
			source: ruleOn("Pod", "validate: {foreach: [{list: "+spec+"containers, deny: {conditions: [{key: '{{ element.ports[?name && hostPort] | length(@) }}', operator: GreaterThan, value: 0}]}}]}"),
			passes: list(podWith("ports: [{containerPort: 1, name: a}]")), breaks: list(podWith("ports: [{containerPort: 1, name: a, hostPort: 1}]")),
		},
	})
}

func TestPodSecurityExclusions(t *testing.T) {
	t.Parallel()
	baseline := func(exclude string) []string {
		return ruleOn("Pod", "validate: {podSecurity: {level: baseline, exclude: ["+exclude+"]}}")
	}
	adds := func(capability string) string {
		return podWith("securityContext: {capabilities: {add: [" + capability + "]}}")
	}
	checkMeanings(t, map[string]meaning{
		"a control": {source: baseline("{controlName: Host Namespaces}"), passes: list(pod("", "hostPID: true")), breaks: list(adds("NET_RAW"))},
		"images": {
			source: baseline("{controlName: Capabilities, images: [nginx*]}"), passes: list(adds("NET_RAW")),
			breaks: list(pod("", "containers: [{name: a, image: other, securityContext: {capabilities: {add: [NET_RAW]}}}]")),
		},
		"values": {
			source: baseline("{controlName: Capabilities, images: ['*'], restrictedField: 'spec.containers[*].securityContext.capabilities.add', values: [NET_*]}"),
			passes: list(adds("NET_RAW")), breaks: list(adds("NET_RAW, SYS_ADMIN")),
		},
		"an exception's": {
			source: append(baseline(""), exception("[r, autogen-r]", "match: {resources: {namespaces: [a]}}, podSecurity: [{controlName: Host Namespaces}]")),
			passes: list(pod("namespace: a", "hostPID: true"), deployment("namespace: a", "hostPID: true")),
			breaks: list(pod("", "hostPID: true"), deployment("", "hostPID: true"), cronJob("namespace: a", "hostPID: true")),
		},
	})
}

func TestForeachNamesItsElements(t *testing.T) {
	t.Parallel()
	const bad = "containers: [{name: a, image: 'a:1'}, {name: b, image: 'b:latest'}]"
	const badInit = "containers: [{name: a, image: 'a:1'}], initContainers: [{name: i, image: 'b:latest'}]"
	loop := func(entries ...string) []string {
		return ruleOn("Pod", "validate: {message: 'no {{element.name}}', foreach: ["+strings.Join(entries, ", ")+"]}")
	}
	tagged := func(list string) string { return "{list: '" + list + "', pattern: {image: '!*:latest'}}" }
	checkMeanings(t, map[string]meaning{
		"an entry for each list": {
			source: loop(tagged("request.object.spec.containers"), tagged("{{ request.object.spec.initContainers[] || `[]` }}")),
			passes: list(pod("", "")), breaks: list(pod("", bad), deployment("", badInit)),
			says: list("no b at spec.containers[1].image", "no i at spec.template.spec.initContainers[0].image"),
		},
		"several lists in one": {
			source: loop("{list: 'request.object.spec.[ephemeralContainers, initContainers, containers][]', deny: {conditions: [{key: '{{element.image}}', operator: Equals, value: '*:latest'}]}}"),
			passes: list(pod("", "")), breaks: list(pod("", bad), pod("", badInit)), says: list("no b at spec.containers[1]", "no i at spec.initContainers[0]"),
		},
		"with an exception": {
			source: append(loop(tagged("request.object.spec.containers")), exception("['*']", "match: {resources: {namespaces: [a]}}")),
			passes: list(cronJob("namespace: a", bad)), breaks: list(cronJob("", bad)), says: list("no b at spec.jobTemplate.spec.template.spec.containers[1].image"),
		},
		"entries that differ": {
			source: loop(tagged("request.object.spec.containers"), "{list: request.object.spec.initContainers, pattern: {name: z}}"),
			passes: list(pod("", "initContainers: [{name: z, image: 'b:latest'}]")), breaks: list(pod("", bad), pod("", "initContainers: [{name: i, image: 'a:1'}]")),
		},
		"a filtered list": {
			source: loop(tagged("request.object.spec.containers[?name == ''a'']")), passes: list(pod("", bad)), breaks: list(pod("", "containers: [{name: a, image: 'a:latest'}]")),
		},
	})
}

func TestWhatIsSaidOfARule(t *testing.T) {
	t.Parallel()
	checkMeanings(t, map[string]meaning{
		"nothing breaks it": {
			source: ruleOn("Pod", `validate: {deny: {conditions: [{key: "{{request.object.metadata.labels.x || ''}}", operator: Equals, value: true}]}}`),
			passes: list(pod("labels: {x: 'true'}", "")), says: list("nothing can break the rule r"),
		},
		"two messages": {source: ruleOn("Pod", "validate: {message: ask us, podSecurity: {level: baseline}}"), says: list("ask us. A container must not be privileged.")},
	})
}
