package policytest

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// everyPodGets are the list elements that the admission plugins add to any new Pod, by a field that tells them apart.
var everyPodGets = []struct{ list, key, value string }{
	{"spec.tolerations", "key", corev1.TaintNodeNotReady},
	{"spec.tolerations", "key", corev1.TaintNodeUnreachable},
	{"spec.volumes", "name", tokenVolume},
	{"spec.containers[*].volumeMounts", "name", tokenVolume},
	{"spec.initContainers[*].volumeMounts", "name", tokenVolume},
}

const tokenVolume = "kube-api-access-xxxxx"

// comparedObject returns the object that a test's fields describe. A test is about what its policies
// do, so a Pod's lists leave out what every Pod gets, unless the test wrote it.
func comparedObject(submitted, admitted []byte) (object map[string]any) {
	_ = utiljson.Unmarshal(admitted, &object) // An object that did not decode has no JSON, and so no fields.
	if object["kind"] != "Pod" {
		return object
	}
	for _, added := range everyPodGets {
		if bytes.Contains(submitted, []byte(added.value)) {
			continue
		}
		for _, path := range fieldpath.MustParse(added.list).Expand(object) {
			parent, _ := path[:len(path)-1].Get(object).(map[string]any)
			name, _ := path[len(path)-1].Key()
			list, _ := parent[name].([]any)
			list = slices.DeleteFunc(list, func(element any) bool {
				fields, _ := element.(map[string]any)
				return fields[added.key] == added.value
			})
			if len(list) > 0 {
				parent[name] = list
			} else {
				delete(parent, name)
			}
		}
	}
	return object
}
