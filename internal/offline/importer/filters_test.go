package importer

import (
	"strings"
	"testing"
)

func TestKyvernosResourceFilters(t *testing.T) {
	rule := ruleOn("ConfigMap", "validate: {pattern: {metadata: {labels: {team: '?*'}}}}")
	config := object("v1", "ConfigMap", "name: kyverno, namespace: kyverno",
		"data: {excludeGroups: 'system:nodes', resourceFilters: '[*/*,kyverno,*] [*, ci-*, *][Event,*,*] [Secret,kyverno,tls] [ConfigMap,a,b] [*/*,kube-system,*]'}")
	in := func(namespace string) string { return configMap("namespace: " + namespace) }
	var namespaces []string
	for _, name := range list("kyverno", "ci-1", "a") {
		namespaces = append(namespaces, namespace("name: "+name))
	}
	checkMeanings(t, map[string]meaning{
		"whole namespaces are skipped": {source: append(list(config), rule...), context: namespaces, passes: list(in("kyverno"), in("ci-1")), breaks: list(in("a"))},
		"not without the ConfigMap":    {source: rule, context: namespaces, breaks: list(in("kyverno"), in("ci-1"))},
	})
	for want, source := range map[string][]string{
		"skip the namespaces ci-*, kube-system, kyverno":                            list(config, rule[0]),
		"by excludeGroups [Event,*,*] [ConfigMap,a,b], which is not imported":       list(config, rule[0]),
		"does not have Kyverno's one ConfigMap, so its resourceFilters and exclude": list(config, config, rule[0]),
	} {
		if notes := strings.Join(importText(t, source...).Notes, "\n"); !strings.Contains(notes, want) {
			t.Errorf("want %q in:\n%s", want, notes)
		}
	}
}
