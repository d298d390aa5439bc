package policytest

import (
	"bytes"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/text/redact"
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

// withoutPodDefaults returns the object that a test's expectation describes. A test is about what its policies
// do, so a Pod's lists leave out what every Pod gets, unless the test wrote it.
func withoutPodDefaults(submitted []byte, object map[string]any) map[string]any {
	if object["kind"] != "Pod" {
		return object
	}
	object = runtime.DeepCopyJSON(object)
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

// diffObjects returns two lines of a diff for each field in which the objects differ. It shows no value of a Secret.
func diffObjects(want, got map[string]any) (diff []string) {
	if got == nil {
		return []string{"- an object", "+ none, as it could not be read"}
	}
	isSecret := want["kind"] == "Secret" || got["kind"] == "Secret"
	eachDifference(nil, want, got, func(at fieldpath.Path, want, got any) {
		lines := diffValues(at.String(), want, got)
		if isSecret && len(lines) > 0 && !strings.HasPrefix(at.String(), "metadata.labels") {
			lines = []string{"- " + at.String() + ": " + redact.Hidden, "+ " + at.String() + ": another value"}
		}
		diff = append(diff, lines...)
	})
	return diff
}

// eachDifference visits the deepest fields that may differ, in order. An absent map counts as an empty one
// unless the other is empty too, so that the fields inside it are named.
func eachDifference(at fieldpath.Path, want, got any, visit func(at fieldpath.Path, want, got any)) {
	wantFields, wantsMap := want.(map[string]any)
	gotFields, gotMap := got.(map[string]any)
	wantList, _ := want.([]any)
	gotList, _ := got.([]any)
	switch {
	case (wantsMap || want == nil) && (gotMap || got == nil) && len(wantFields)+len(gotFields) > 0:
		for _, key := range sets.List(sets.KeySet(wantFields).Union(sets.KeySet(gotFields))) {
			eachDifference(at.Child(key), wantFields[key], gotFields[key], visit)
		}
	case len(wantList) > 0 && len(wantList) == len(gotList):
		for i := range wantList {
			eachDifference(at.At(i), wantList[i], gotList[i], visit)
		}
	default:
		visit(at, want, got)
	}
}
