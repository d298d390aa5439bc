package kyverno

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// ConfigName is the name of Kyverno's ConfigMap, and that of the namespace in which it is usually installed.
const ConfigName = "kyverno"

// filterPattern matches one of resourceFilters: [kind,namespace,name].
var filterPattern = regexp.MustCompile(`\[([^\[\]]*)\]`)

// Config has the requests that Kyverno's ConfigMap, and no policy, leaves out.
type Config struct {
	found bool
	// namespaces are skipped whole, and may have wildcards.
	namespaces []string
	// others are the filters that skip less than a namespace, and the settings that skip by other means.
	others []string
}

// ReadConfig finds the ConfigMap among objects. Of several it takes none, since it cannot tell which one holds.
func ReadConfig(objects []*manifest.Object) (config Config) {
	var found []map[string]string
	for _, o := range objects {
		var configMap struct{ Data map[string]string }
		if o.Kind == "ConfigMap" && strings.Contains(o.Name, ConfigName) && json.Unmarshal(o.JSON, &configMap) == nil && configMap.Data["resourceFilters"] != "" {
			found = append(found, configMap.Data)
		}
	}
	if config.found = len(found) == 1; !config.found {
		return config
	}
	for _, key := range []string{"excludeGroups", "excludeUsernames", "excludeRoles", "excludeClusterRoles", "webhooks", "matchConditions"} {
		if found[0][key] != "" {
			config.others = append(config.others, key)
		}
	}
	var partial [][]string
	for _, match := range filterPattern.FindAllStringSubmatch(found[0]["resourceFilters"], -1) {
		parts := strings.Split(strings.ReplaceAll(match[1], " ", ""), ",")
		if len(parts) == 3 && (parts[0] == "*" || parts[0] == "*/*") && strings.Trim(parts[1], "*") != "" && parts[2] == "*" {
			config.namespaces = append(config.namespaces, parts[1])
		} else {
			partial = append(partial, parts)
		}
	}
	config.namespaces = slices.Compact(slices.Sorted(slices.Values(config.namespaces)))
	for _, parts := range partial {
		if len(parts) < 2 || !slices.Contains(config.namespaces, parts[1]) {
			config.others = append(config.others, "["+strings.Join(parts, ",")+"]")
		}
	}
	return config
}

// apply keeps a Policy out of the namespaces that are skipped whole.
func (c Config) apply(spec *v1alpha1.PolicySpec) {
	plain := slices.DeleteFunc(slices.Clone(c.namespaces), expr.HasWildcard)
	if len(plain) > 0 {
		spec.MatchConstraints.NamespaceSelector = source.Both(spec.MatchConstraints.NamespaceSelector, source.ByName(metav1.LabelSelectorOpNotIn, plain...))
	}
	if len(plain) < len(c.namespaces) {
		namespace := source.Namespace(nil)
		source.AddCondition(spec, "resource-filters", expr.Or(expr.OneOf(namespace, ""), expr.Not(expr.Matches(namespace, c.namespaces...))))
	}
}

// Notes say what became of the configuration.
func (c Config) Notes() (notes []string) {
	const fix = "exclude those where a Policy must not judge them"
	if !c.found {
		return []string{"the input does not have Kyverno's one ConfigMap, so its resourceFilters and excludeGroups are not imported; " +
			"by default they skip its own namespace, Events, ReplicaSets and what nodes write, so " + fix}
	}
	if len(c.namespaces) > 0 {
		notes = append(notes, "as Kyverno's resourceFilters say, its policies skip the namespaces "+strings.Join(c.namespaces, ", "))
	}
	if len(c.others) > 0 {
		notes = append(notes, fmt.Sprintf("Kyverno's ConfigMap also skips requests by %s, which is not imported; %s", clip.To(2000, strings.Join(c.others, " ")), fix))
	}
	return notes
}
