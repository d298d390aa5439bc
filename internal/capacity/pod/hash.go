package pod

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
)

// HashSpecs identifies the pod spec behind each template name in sets. Counts,
// order, repeats and the templates' metadata do not matter.
//
// Hashes are stored, so they must outlive an upgrade. The input is JSON with
// sorted keys and without the padding that depends on how Go types are tagged,
// so a new field changes the hash only of a spec that sets it.
func HashSpecs(sets []Set) string {
	specs := map[string]any{}
	for _, set := range sets {
		specs[set.TemplateName] = nil
		if set.Template == nil {
			continue
		}
		spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&set.Template.Spec)
		if err != nil {
			panic(fmt.Sprintf("every PodSpec converts to JSON: %v", err))
		}
		dropPadding(spec)
		specs[set.TemplateName] = spec
	}
	data, err := json.Marshal(specs)
	if err != nil {
		panic(fmt.Sprintf("every PodSpec converts to JSON: %v", err))
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// dropPadding removes nulls, and the empty objects that mean the same as none.
// Others stay: an empty label selector selects everything, a missing one nothing.
func dropPadding(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropPadding(item)
		}
	case map[string]any:
		for key, field := range value {
			dropPadding(field)
			object, isObject := field.(map[string]any)
			padding := key == "resources" || key == "securityContext" || key == "metadata"
			if field == nil || padding && isObject && len(object) == 0 {
				delete(value, key)
			}
		}
	}
}
