package check

import (
	"encoding/json"
	"path"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// noteDuplicate is for an item that is about to be added to a scope which has others of its name.
func (it *item) noteDuplicate(others []*item) {
	const message = "differs from the %s of this name at %s, and only one of them can hold; remove or rename one"
	first := others[0]
	// The one before it is the likeliest to be in its own folder, as folders are read in order.
	for _, other := range []*item{others[len(others)-1], first} {
		if other.digest() != it.digest() && it.conflictsWith(other) {
			var verdict review.Verdict
			verdict.Deny(nameField, message, it.gvk.Kind, report.Position(other.source.Location))
			it.note(it.result, verdict)
			return
		}
	}
	if first.digest() != it.digest() {
		it.warn(message, it.gvk.Kind, report.Position(first.source.Location))
	}
}

// conflictsWith reports whether two different objects of one name are sure to be applied to one cluster, where one would undo the other.
func (it *item) conflictsWith(other *item) bool {
	a, b := it.source, other.source
	switch {
	case it.sharesItsName() || other.sharesItsName():
		return false
	case a.Target.Name == "" && b.Target.Name == "":
		// Plain files in two folders are often one object for two clusters.
		return path.Dir(a.File) == path.Dir(b.File)
	case a.Target.Name == b.Target.Name:
		return true
	}
	// Each target labels what it deploys, and many a chart brings a CRD that it installs only where it is missing.
	return it.gvk != crdKind && digestOfContent(it.data) != digestOfContent(other.data)
}

func digestOfContent(data []byte) digest {
	var object map[string]any
	_ = json.Unmarshal(data, &object) // The object's result has the error.
	delete(object, "metadata")
	return digestOf(object)
}
