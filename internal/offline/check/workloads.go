package check

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

var workloadKindKind = v1alpha1.GroupVersion.WithKind("WorkloadKind")

// compileWorkloadKind returns nil for one that cannot be read, which is left to its own result.
func compileWorkloadKind(object map[string]any) *pod.WorkloadKind {
	if source := (&v1alpha1.WorkloadKind{}); object != nil && fill(source, object) == nil {
		return pod.NewWorkloadKind(source)
	}
	return nil
}

// loadWorkloadKinds compiles each WorkloadKind once, and notes those of the cluster and then of the context.
func (r *run) loadWorkloadKinds(ctx context.Context) {
	if r.live != nil {
		stored, err := r.live.list(ctx, workloadKindKind, "")
		if err != nil {
			r.addError(fmt.Errorf("listing WorkloadKinds: %w", err))
		}
		for _, object := range stored {
			r.workloadKinds = append(r.workloadKinds, compileWorkloadKind(object.Object))
		}
	}
	for _, it := range r.context.all(workloadKindKind.GroupKind()) {
		r.workloadKinds = append(r.workloadKinds, compileWorkloadKind(it.content()))
	}
	r.workloadKinds = slices.DeleteFunc(r.workloadKinds, func(k *pod.WorkloadKind) bool { return k == nil })

	held, items := pod.NewWorkloads(r.workloadKinds...), r.input.all(workloadKindKind.GroupKind())
	forEach(len(items), func(i int) {
		if it := items[i]; held.Custom(it.key.Name) == nil {
			it.workloadKind = compileWorkloadKind(it.content())
		}
	})
}

// useWorkloadKinds gives the reviewer the WorkloadKinds of the authority, and those that the input adds.
func (c *checker) useWorkloadKinds() {
	custom := slices.Clone(c.workloadKinds)
	c.ambiguousWorkloads = map[string]error{}
	for _, id := range c.input.list(workloadKindKind.GroupKind(), metav1.NamespaceAll) {
		switch versions := c.files.inInput(id); {
		case !slices.ContainsFunc(versions, func(it *item) bool { return it.workloadKind != nil }):
		case len(versions) > 1:
			c.ambiguousWorkloads[id.Name] = ambiguous(versions)
		default:
			custom = append(custom, versions[0].workloadKind)
		}
	}
	workloads := pod.NewWorkloads(custom...)
	c.reviewer.Workloads = func() *pod.Workloads { return workloads }
}
