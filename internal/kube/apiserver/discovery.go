package apiserver

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Minor returns the x of Kubernetes 1.x, also for the zero Release.
func (r Release) Minor() int {
	if r == 0 {
		return minorRelease
	}
	return int(r)
}

// StableKinds lists, in order, the built-in kinds that the release serves in a stable version. Alpha
// and beta versions are off unless an administrator turns them on.
func (r Release) StableKinds() []schema.GroupVersionKind {
	var served []schema.GroupVersionKind
	for kind, d := range builtIn() {
		for _, version := range d.versions {
			if !isPrerelease(version) && introducedIn(d.goTypes[version]) <= r.Minor() {
				served = append(served, kind.WithVersion(version))
			}
		}
	}
	slices.SortStableFunc(served, func(a, b schema.GroupVersionKind) int { return compareKinds(a.GroupKind(), b.GroupKind()) })
	return served
}

func introducedIn(goType reflect.Type) (minor int) {
	if lifecycle, ok := reflect.New(goType).Interface().(interface{ APILifecycleIntroduced() (int, int) }); ok {
		_, minor = lifecycle.APILifecycleIntroduced()
	}
	return minor
}
