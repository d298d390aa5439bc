package origin

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// A take-over is recorded on a ProxyProvider or a MemberCluster, called the host here, since only
// administrators write those. It counts only in the installation that recorded it, so a clone of that
// one has taken over nothing.

// InCharge lists the installations whose instances or objects this one may change and delete on a
// host: itself, and those that it has taken over.
func (i Installation) InCharge(host metav1.Object) []Installation {
	if r := Of(host); r.Installation == i {
		return append([]Installation{i}, r.TakenOver...)
	}
	return []Installation{i}
}

// Awaited lists, in order, the installations that this one has yet to take over on a host. They are
// named by the host's own record, or are among those of the objects that use it.
func (i Installation) Awaited(host metav1.Object, ofUsers []Installation) []Installation {
	r, inCharge := Of(host), i.InCharge(host)
	named := slices.Concat([]Installation{r.Installation}, r.TakenOver, ofUsers)
	named = slices.DeleteFunc(named, func(other Installation) bool { return other == "" || slices.Contains(inCharge, other) })
	return slices.Compact(slices.Sorted(slices.Values(named)))
}

// TakeOverRequested reports whether an administrator has asked for a take-over.
func TakeOverRequested(host metav1.Object) bool {
	return host.GetAnnotations()[v1alpha1.AnnotationTakeOver] == "true"
}

// TakeOver records on a host that the awaited installations are gone. It removes the request in the same
// write, so that no later backup has it.
func (i Installation) TakeOver(ctx context.Context, c client.Writer, host client.Object, ofUsers []Installation) error {
	r := Record{Name: host.GetName(), Installation: i, TakenOver: appendLatest(i.InCharge(host)[1:], i.Awaited(host, ofUsers)...)}
	return Store(ctx, c, host, r, v1alpha1.AnnotationTakeOver)
}

// TakeOverAdvice is the end of a message about what waits for a take-over.
func TakeOverAdvice(resource, name string) string {
	return fmt.Sprintf("once that installation is gone for good, an administrator runs: kubectl annotate %s.%s/%s %s=true",
		resource, v1alpha1.GroupName, name, v1alpha1.AnnotationTakeOver)
}
