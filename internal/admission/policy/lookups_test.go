package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

const someLookups = `lookups: [{name: maps, apiVersion: v1, kind: ConfigMap}, {name: ops, apiVersion: v1, kind: ConfigMap, namespace: ops},
	{name: marked, apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {marked: "yes"}}}, {name: namespaces, apiVersion: v1, kind: Namespace},
	{name: secrets, apiVersion: v1, kind: Secret}, {name: services, apiVersion: v1, kind: Service}]`

func TestLookups(t *testing.T) {
	cluster := fixture.NewView(t,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: team}, data: {k: own}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: team-b, labels: {marked: "yes"}}, data: {k: private}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: ops}, data: {k: shared}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {kubectl.kubernetes.io/last-applied-configuration: c2VjcmV0}}, data: {password: c2VjcmV0}}`)
	cluster.Errors = map[string]error{"Service": fixture.ErrAway}
	const hidden = "error: it failed after it looked up other namespaces, whose objects the error could quote; usher check --cluster shows it to whoever may read them"
	for _, tc := range []struct{ expression, message, want string }{
		{expression: "lookups.maps.list().map(m, m.metadata.name) == ['c', 'b', 'a'] && size(lookups.maps.list('')) == 3"},
		{expression: "lookups.maps.list('team').map(m, m.data.k) == ['own'] && lookups.maps.list('tea') == []"},
		{expression: "lookups.maps.get('ops', 'c').value().data.k == 'shared' && !lookups.maps.get('ops', 'a').hasValue()"},
		{expression: "lookups.maps.where('data.k', 'own').map(m, m.metadata.name) == ['b'] && lookups.maps.where('data.k', 'x') == []"},
		{expression: "size(lookups.ops.list()) == 1 && lookups.marked.list().map(m, m.metadata.name) == ['a']"},
		{expression: "lookups.namespaces.get('', 'team').?metadata.labels.tier.orValue('') == 'gold'"},
		{expression: "size(dyn(lookups).maps.list()) == 3 && has(lookups.maps)"},

		{expression: "lookups.services.list() == []", want: "error: look-up services: the API server is away"},
		{expression: "size(variables.all) == 0 || !lookups.services.get('team', 'a').hasValue()", want: "error: look-up services: the API server is away"},
		{expression: "lookups.ops.list('team') == []", want: "error: look-up ops: it has only namespace ops; to read another, remove its namespace"},
		{expression: "lookups.namespaces.list('team') == []", want: "error: look-up namespaces: Namespace is cluster-scoped; write '' for its namespace"},
		{expression: "!lookups.maps.get('', 'b').hasValue()", want: "error: look-up maps: ConfigMap is namespaced, so get needs a namespace"},

		{expression: "lookups.secrets.list('team').all(s, 'password' in s.data && s.metadata.?annotations.orValue({}) == {})"},
		{expression: "lookups.secrets.get('team', 's').value().data.password != ''", want: "error: a look-up has the keys of a Secret, but not their values"},
		{expression: "lookups.secrets.where('data.password', 'c2VjcmV0') == []", want: "error: look-up secrets: a look-up has the keys of a Secret, but not their values"},

		{expression: "size(variables.all) == 0", message: "'for ' + object.metadata.name", want: "for p"},
		{expression: "false", message: "lookups.maps.list('team')[0].data.k + lookups.ops.list()[0].data.k", want: "ownshared"},
		{expression: "false", message: "lookups.maps.get('team-b', 'a').value().data.k", want: "plain"},
		{expression: "false", message: "lookups.maps.where('data.k', 'private')[0].metadata.namespace", want: "plain"},
		{expression: "size(variables.all) == 0", message: "variables.last.data.k", want: "plain"},
		{expression: "size(variables.all) == 0", message: "dyn(variables).last.data.k", want: "plain"},
		{expression: "object.metadata[variables.last.data.k] == ''", want: hidden},
		{expression: "object.metadata[lookups.maps.list('team')[0].data.k] == ''", want: "error: no such key: own"},
	} {
		p := fixture.Policy(t, "p", fmt.Sprintf(`{%s, variables: [{name: all, expression: lookups.maps.list()}, {name: last, expression: "variables.all[2]"}],
			validations: [{expression: %q, messageExpression: %q, message: plain}]}`, someLookups, tc.expression, tc.message))
		if got := strings.Join(findings(p.Validate(t.Context(), input(fixture.Request(t, aPod, ""), cluster))), "\n"); got != tc.want {
			t.Errorf("%s, %s: got %q, want %q", tc.expression, tc.message, got, tc.want)
		}
	}
}

func TestSlipsInLookupsAndForEach(t *testing.T) {
	const ingresses = "lookups: [{name: ingresses, apiVersion: networking.k8s.io/v1, kind: Ingress}], "
	const each = `forEach: [spec, "spec.containers[*]", "spec.ephemeralContainers[*]"], `
	for rule, want := range map[string]string{
		each + `fieldPath: image, expression: "has(item.targetContainerName) || has(item.hostPID) || item.image != ''"`: "",
		`expression: "lookups.ingresses.where('spec.tls[*].hosts[*]', 'a').all(i, has(i.spec.rules))"`:                  "",
		`expression: "[1].all(item, item > 0)"`: "",

		each + `expression: "has(item.imag)"`:                                             `undefined field "imag"; did you mean "image"?`,
		each + `expression: "true", messageExpression: item.nam`:                          `undefined field "nam"; did you mean "name"?`,
		each + `expression: "true", fieldPath: spec.containers`:                           `undefined field "spec"`,
		`forEach: ["spec.container[*]"], expression: has(item.a)`:                         `undefined field "spec.container"; did you mean "containers"?`,
		`forEach: [spec.containers], expression: "true"`:                                  "spec.containers is a list; write spec.containers[*] for each of its elements",
		`forEach: ["metadata.labels[*]"], expression: "true"`:                             "metadata.labels is not a list",
		`expression: has(item.image)`:                                                     "undeclared reference to 'item'; only the expression and the message of a rule with forEach have it",
		`expression: "lookups.ingress.list() == []"`:                                      `undefined field "ingress"`,
		`expression: "lookups.ingresses.list().all(i, has(i.spec.rule))"`:                 `undefined field "rule"; did you mean "rules"?`,
		`expression: "lookups.ingresses.get('a', 'b').?spec.rule.hasValue()"`:             `undefined field "rule"; did you mean "rules"?`,
		`expression: "lookups.ingresses.where('spec.rules[*].hots', 'a') == []"`:          `where: undefined field "spec.rules[*].hots"`,
		`expression: "lookups.ingresses.where('spec.tls[*].hosts', 'a') == []"`:           "where: spec.tls[*].hosts is a list; write spec.tls[*].hosts[*]",
		`expression: "lookups.ingresses.where('metadata.generation', '1') == []"`:         "where: metadata.generation is not a string",
		`expression: "lookups.ingresses.where(object.metadata.name, 'a') == []"`:          "where takes a path that is written in place",
		`expression: "parseServiceAccount(request.userInfo.username).namespace == 'ops'"`: `undefined field "namespace"`,
	} {
		p := fixture.Policy(t, "p", fixture.PolicyOn("pods", "CREATE", ingresses+"validations: [{"+rule+"}]"))
		p.Spec.MatchConstraints.ResourceRules[0].APIGroups = []string{""}
		misspelt, _, err := p.CheckSpelling(t.Context(), fixture.NewView(t))
		if got := strings.Join(lines(append(p.Errors, misspelt...)), "\n"); err != nil || !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, %v; want %q", rule, got, err, want)
		}
	}
}

func TestALookupHasTheRequestsOwnObjectAsItWasBefore(t *testing.T) {
	configMap := func(name, value string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", namespace: team}, data: {k: " + value + "}}"
	}
	cluster := fixture.NewView(t, configMap("a", "x"), configMap("b", "stale"), configMap("d", "x"))
	p := fixture.Policy(t, "p", "{"+someLookups+`, validations: [{expression: "false", messageExpression:
		"(lookups.maps.list('team') + [?lookups.maps.get('team', object.metadata.name)] + lookups.marked.list('team')).map(m, m.metadata.name + m.data.k).join(' ')"},
		{expression: "size(lookups.maps.where('data.k', 'x')) == (oldObject == null ? 2 : 3)"}], existingViolations: Deny}`)
	for _, tc := range []struct{ object, old, want string }{
		{configMap("b", "new"), "", "ax dx"},
		{configMap("b", "new"), configMap("b", "x"), "ax bx dx bx"},
		{configMap("c", "new"), configMap("c", "x"), "ax bstale cx dx cx"},
	} {
		if got := strings.Join(findings(p.Validate(t.Context(), input(fixture.Request(t, tc.object, tc.old), cluster))), "\n"); got != tc.want {
			t.Errorf("%s over %q: got %q, want %q", tc.object, tc.old, got, tc.want)
		}
	}
}
