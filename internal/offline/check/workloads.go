package check

import (
	"context"
	"fmt"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

var workloadKindKind = v1alpha1.GroupVersion.WithKind("WorkloadKind")

// useWorkloadKinds gives the reviewer the WorkloadKinds of the cluster, and over them those of the
// files. One that cannot be read is left to its own result.
func (c *checker) useWorkloadKinds(ctx context.Context) {
	var custom []*pod.WorkloadKind
	add := func(object map[string]any) {
		if source := (&v1alpha1.WorkloadKind{}); object != nil && fill(source, object) == nil {
			custom = append(custom, pod.NewWorkloadKind(source))
		}
	}
	if c.files.live != nil {
		stored, err := c.files.live.list(ctx, workloadKindKind, "")
		if err != nil {
			c.addError(fmt.Errorf("listing WorkloadKinds: %w", err))
		}
		for _, object := range stored {
			add(object.Object)
		}
	}
	for _, it := range c.files.items[workloadKindKind.GroupKind()] {
		add(it.content())
	}
	workloads := pod.NewWorkloads(custom...)
	c.reviewer.Workloads = func() *pod.Workloads { return workloads }
}
