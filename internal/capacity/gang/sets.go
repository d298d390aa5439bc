package gang

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// MaxSets is how many pod sets a ProvisioningRequest can have.
const MaxSets = 32

// Set is a number of a gang's pods that are alike.
type Set struct {
	// Template has no gate of Usher's.
	Template corev1.PodTemplateSpec
	Count    int64
	// Ungated means that admission did not see the workload, so that the pods will not wait.
	Ungated bool
}

// Sets returns the pods of one of a workload's gangs. A set may have none.
func Sets(ctx context.Context, r client.Reader, kind *pod.WorkloadKind, namespace string, workload map[string]any) (sets []Set, _ error) {
	if kind.GroupKind == LeaderWorkerSet {
		workload = kinds.ReplicasField.With(workload, int64(1))
	}
	templates, err := kind.Templates(ctx, r, namespace, workload)
	if err != nil {
		return nil, err
	}
	for _, t := range templates {
		// A template that only the operator has, such as a RayJob's default submitter, gets no gates.
		if t.Path.Get(workload) == nil {
			continue
		}
		set := Set{Count: t.Count, Ungated: kind.GroupKind != TrainJob && !HasGates(workload, t.Path)}
		if err := quantity.FromUnstructured(t.Content, &set.Template); err != nil {
			return nil, fmt.Errorf("%s is no pod template: %w", t.Path, err)
		} else if t.CountErr != nil {
			return nil, t.CountErr
		}
		set.Template.ObjectMeta = metav1.ObjectMeta{Labels: set.Template.Labels, Annotations: set.Template.Annotations}
		set.Template.Spec.SchedulingGates = withoutGates(set.Template.Spec.SchedulingGates)
		if kind.GroupKind == StatefulSet {
			// Its claims may tie each pod to a zone. The reservation counts on from the first pod's.
			first, err := pod.Source{Kind: kind, Workload: workload, Template: t}.Created(namespace)
			if err != nil {
				return nil, err
			}
			set.Template.Spec.Volumes = first.Spec.Volumes
		}
		sets = append(sets, set)
	}
	return sets, nil
}

// Like returns the set with the spec of one of its real pods, to which other webhooks may have added.
func (s Set) Like(p *corev1.Pod) Set {
	spec := p.Spec.DeepCopy()
	spec.SchedulingGates, spec.Hostname, spec.NodeName, spec.EphemeralContainers = withoutGates(spec.SchedulingGates), "", "", nil
	s.Template.Spec = *spec
	return s
}

var (
	completionsField   = fieldpath.MustParse("spec.completions")
	parallelismField   = fieldpath.MustParse("spec.parallelism")
	succeededField     = fieldpath.MustParse("status.succeeded")
	failedIndexesField = fieldpath.MustParse("status.failedIndexes")
)

// RunsInWaves reports whether a pod that succeeds may be followed by another, as in a Job with more
// completions than it runs at once.
func RunsInWaves(kind *pod.WorkloadKind, workload map[string]any) bool {
	completions, _ := completionsField.Get(workload).(int64)
	parallelism, _ := parallelismField.Get(workload).(int64)
	return kind.GroupKind == Job && completions > parallelism
}

// Remaining is how many pods a Job still keeps running, if it runs atOnce at most and some of its pods
// are seen to have succeeded. Its status also counts those that have been deleted.
func Remaining(job map[string]any, atOnce, seen int64) int64 {
	succeeded, _ := succeededField.Get(job).(int64)
	succeeded = max(succeeded, seen)
	completions, fixed := completionsField.Get(job).(int64)
	if !fixed && succeeded > 0 {
		return 0 // A work queue starts no pod once one has succeeded.
	} else if !fixed {
		return atOnce
	}
	return max(min(atOnce, completions-succeeded-failedIndexes(job)), 0)
}

// failedIndexes counts the indexes that a Job will not try again. Its status lists them as in "1,3-5".
func failedIndexes(job map[string]any) (count int64) {
	list, _ := failedIndexesField.Get(job).(string)
	for interval := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(interval, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 32)
		last, lastErr := strconv.ParseInt(to, 10, 32)
		if firstErr == nil && lastErr == nil {
			count += max(last-first+1, 0)
		}
	}
	return count
}
