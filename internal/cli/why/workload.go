package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/kueue"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// kindOf returns nil, and fails the inquiry, for what is no workload.
func (q *inquiry) kindOf(ctx context.Context, resource schema.GroupResource, name string) *pod.WorkloadKind {
	if kind := pod.NewWorkloads().For(resource, name); kind != nil && resource != kinds.PodTemplates {
		return kind
	}
	if !slices.Contains(kinds.BuiltInGroups, resource.Group) && resource.Group != v1alpha1.GroupName {
		source := &v1alpha1.WorkloadKind{ObjectMeta: metav1.ObjectMeta{Name: resource.String()}}
		err := q.Reader.Get(ctx, client.ObjectKeyFromObject(source), source)
		if q.succeeded(err, "get workloadkinds, so it is unknown how many pods the workload should have") || apierrors.IsForbidden(err) {
			if kind := pod.NewWorkloads(pod.NewWorkloadKind(source)).For(resource, name); kind != nil {
				return kind
			}
		}
	}
	q.fail(fmt.Errorf("a %s is no workload, pod or ProvisioningRequest; usher status explains Usher's other kinds, and a WorkloadKind adds a kind that makes pods", name))
	return nil
}

func (q *inquiry) explainWorkload(ctx context.Context, resource schema.GroupResource, workload *unstructured.Unstructured) {
	kind := q.kindOf(ctx, resource, workload.GetKind())
	if kind == nil {
		return
	}
	switch finished, _ := kind.Finished(ctx, workload.Object); { // If that cannot be told, the pods still can.
	case finished:
		q.answer.Summary = "it has finished"
	case workload.GetDeletionTimestamp() != nil:
		q.answer.Summary = "it is being deleted"
	case kind.GroupKind == gang.CronJob:
		q.explainCronJob(ctx, workload)
	default:
		q.explainUnfinished(ctx, kind, workload)
	}
}

func (q *inquiry) explainUnfinished(ctx context.Context, kind *pod.WorkloadKind, workload *unstructured.Unstructured) {
	through := between[kind.Kind]
	if kind.Source != nil {
		through = betweenAny
	}
	m := q.membersOf(ctx, workload, through)
	placed, inGang := 0, 0
	for _, p := range m.unfinished {
		if p.Spec.NodeName != "" {
			placed++
		} else if gang.IsGated(&p.Spec) {
			inGang++
		}
	}
	missing := 0
	q.answer.Summary, q.incomplete = "its pods cannot all be read", q.incomplete || !m.listed
	if m.listed {
		missing = max(0, q.wantedPods(ctx, kind, workload, m.succeeded)-len(m.unfinished))
		q.answer.Summary = fmt.Sprintf("%d of %s on nodes", placed, terminal.Count(len(m.unfinished)+missing, "pod"))
	}
	if q.explainSuspension(ctx, workload) {
		return
	}
	// Under a quota, a gang's pods are refused on purpose until it has places.
	gangWaits := slices.ContainsFunc(m.unfinished, isBehindOtherGate)
	if !gangWaits && (inGang > 0 || gang.Is(workload) && (missing > 0 || !m.listed)) {
		gangWaits = q.explainGang(ctx, q.withAncestors(ctx, m.family, workload), inGang)
	}
	q.explainPods(ctx, m.unfinished)
	if !gangWaits {
		q.explainMissingPods(ctx, workload, m.family, missing)
	}
}

// explainCronJob explains the Jobs that are active.
func (q *inquiry) explainCronJob(ctx context.Context, cronJob *unstructured.Unstructured) {
	q.explainSuspension(ctx, cronJob)
	active, _, _ := unstructured.NestedSlice(cronJob.Object, "status", "active")
	var summaries []string
	for _, reference := range active[:min(len(active), maxObstacles)] {
		name, _ := fieldpath.MustParse("name").Get(reference).(string)
		job := &unstructured.Unstructured{}
		job.SetGroupVersionKind(jobs.WithVersion("v1"))
		if err := q.Reader.Get(ctx, q.key(name), job); q.succeeded(err, "get jobs, so what they wait for is unknown") {
			q.explainWorkload(ctx, schema.GroupResource{Group: jobs.Group, Resource: "jobs"}, job)
			summaries = append(summaries, "Job "+name+": "+q.answer.Summary)
		} else if apierrors.IsForbidden(err) {
			q.incomplete, summaries = true, append(summaries, "Job "+name+" is active")
		}
	}
	q.answer.Summary = cmp.Or(strings.Join(summaries, "; "), "it has no active Job")
}

// explainSuspension reports whether a workload is suspended.
func (q *inquiry) explainSuspension(ctx context.Context, workload *unstructured.Unstructured) bool {
	field := pod.SuspendedBy(workload.Object)
	if field == nil {
		return false
	}
	if queue := workload.GetLabels()[kueue.LabelQueue]; queue != "" && workload.GroupVersionKind().GroupKind() != gang.CronJob {
		q.explainQueue(ctx, Wait{For: Kueue, Name: queue}, q.withAncestors(ctx, newFamily(workload), workload), nil)
	} else {
		q.add(Wait{For: Suspension, Message: fmt.Sprintf("the %s is suspended; set %s to false", workload.GetKind(), field)})
	}
	return true
}

// wantedPods is how many unfinished pods a workload should have now. It is 0 if that cannot be told.
func (q *inquiry) wantedPods(ctx context.Context, kind *pod.WorkloadKind, workload *unstructured.Unstructured, succeeded int) int {
	if desired, found, _ := unstructured.NestedInt64(workload.Object, "status", "desiredNumberScheduled"); found {
		return int(desired)
	}
	templates, err := kind.Templates(ctx, q.Reader, q.namespace, workload.Object)
	if err != nil {
		q.note("cannot tell how many pods the workload should have: " + err.Error())
	}
	wanted := 0
	for _, template := range templates {
		wanted += int(template.Count)
	}
	switch {
	case kind.GroupKind == gang.Job:
		return int(gang.Remaining(workload.Object, int64(wanted), int64(succeeded)))
	case kind.CanFinish():
		return wanted - succeeded
	}
	return wanted
}

// explainMissingPods gives the latest refusal of a pod. Events outlast their cause, so they count only while pods are missing.
func (q *inquiry) explainMissingPods(ctx context.Context, workload *unstructured.Unstructured, f family, missing int) {
	conditions, _, _ := unstructured.NestedSlice(workload.Object, "status", "conditions")
	for _, c := range conditions {
		// This also tells of a rollout that cannot add a pod to those that run.
		if fields, _ := c.(map[string]any); fields["type"] == "ReplicaFailure" && fields["status"] == "True" {
			q.add(q.withRefuser(ctx, Wait{For: PodCreation, Message: fmt.Sprint(fields["message"])}))
			return
		}
	}
	if missing == 0 {
		return
	}
	events := q.eventsOf(ctx, f)
	if i := slices.IndexFunc(events, isFailedCreate); i >= 0 {
		q.add(q.withRefuser(ctx, Wait{For: PodCreation, Message: events[i].Message}))
	} else if len(q.answer.Waits) == 0 {
		q.add(Wait{For: PodCreation, Message: "the workload's controller is yet to create " + terminal.Count(missing, "pod")})
	}
}

// isFailedCreate takes the operators' own reasons too, such as FailedCreatePod and FailedToCreateWorkerPod.
func isFailedCreate(e corev1.Event) bool {
	return e.InvolvedObject.Kind != "Pod" && (strings.HasPrefix(e.Reason, "FailedCreate") || strings.HasPrefix(e.Reason, "FailedToCreate"))
}
