package pod

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Gap is an object that a pod depends on, and that could not be read. It is the error of whatever
// needs the parts of the pod that the object decides.
type Gap struct {
	Kind string
	Err  error

	// fields are those of the pod's spec that are not known.
	fields []string
	// mayLackToken means that the object decides whether the pod gets a service account token.
	mayLackToken bool
}

func (g *Gap) Error() string { return fmt.Sprintf("it depends on a %s: %v", g.Kind, g.Err) }
func (g *Gap) Unwrap() error { return g.Err }

// Gaps are those of one pod.
type Gaps []*Gap

var specField = fieldpath.MustParse("spec")

// Mark returns a pod with a Gap in place of each field that is not known.
func (gaps Gaps) Mark(object map[string]any) map[string]any {
	for _, gap := range gaps {
		for _, name := range gap.fields {
			object = specField.Child(name).With(object, gap)
		}
	}
	return object
}

// Alternative returns the other shape that a pod may have, and the gap that decides, or nil. A marked
// field would not do for this, since it would leave every rule on volumes undecided.
func (gaps Gaps) Alternative(object map[string]any) (map[string]any, *Gap) {
	i := slices.IndexFunc(gaps, func(g *Gap) bool { return g.mayLackToken })
	if i < 0 {
		return nil, nil
	}
	mounts := func(containers string) []fieldpath.Path {
		return specField.Child(containers).Each().Child("volumeMounts").Expand(object)
	}
	for _, at := range slices.Concat(mounts("containers"), mounts("initContainers"), []fieldpath.Path{specField.Child("volumes")}) {
		list, _ := at.Get(object).([]any)
		var kept any
		if list = slices.DeleteFunc(slices.Clone(list), func(element any) bool { return nameOf(element) == tokenVolume }); len(list) > 0 {
			kept = list
		}
		object = at.With(object, kept)
	}
	return object, gaps[i]
}

// OverheadResources are those of which a RuntimeClass sets some aside for each pod.
var OverheadResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// Overhead returns the gap that leaves the pod's demand of the OverheadResources too low, or nil.
func (gaps Gaps) Overhead() *Gap {
	if i := slices.IndexFunc(gaps, func(g *Gap) bool { return g.Kind == "RuntimeClass" }); i >= 0 {
		return gaps[i]
	}
	return nil
}
