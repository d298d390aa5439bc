package proxypool

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// finding is a condition without its type.
type finding struct {
	holds           bool
	reason, message string
}

func notTrue(reason, format string, args ...any) finding {
	return finding{false, reason, fmt.Sprintf(format, args...)}
}

// stopError ends a pass early, and is what both conditions then say.
type stopError struct{ finding }

func (e *stopError) Error() string { return e.message }

func stopFor(reason, format string, args ...any) error {
	return &stopError{notTrue(reason, format, args...)}
}

func describe(errs field.ErrorList) string { return strings.Join(fieldpath.Describe(errs), "\n") }

func countMembers(members int) string { return terminal.Count(members, "member") }

// summarize fills in the counts and the conditions.
func (p *pass) summarize() {
	status, stale := &p.pool.Status, sets.New(p.plan.stale...)
	status.Replicas, status.ReadyReplicas, status.UpdatedReplicas, status.ExternalMembers, status.ReadyExternalMembers = 0, 0, 0, 0, 0
	status.RolloutReplicas, status.Rotation = int32(p.plan.peak), proxy.Rotation(p.pool)
	var notReady []member
	leaving := 0
	for _, m := range p.members {
		if m.DeletionTimestamp != nil || p.retiring[m.Name] {
			leaving++
			continue
		}
		all, ready := &status.Replicas, &status.ReadyReplicas
		if m.isExternal() {
			all, ready = &status.ExternalMembers, &status.ReadyExternalMembers
		} else if !stale.Has(m.Name) {
			status.UpdatedReplicas++
		}
		*all++
		if m.health() == up {
			*ready++
		} else {
			notReady = append(notReady, m)
		}
	}
	serving := int(status.ReadyReplicas + status.ReadyExternalMembers)
	complete := p.completeness(notReady, leaving)
	ready := finding{true, v1alpha1.ReasonServing, fmt.Sprintf("%s is served by %s", status.Address, countMembers(serving))}
	if serving == 0 && complete.holds {
		ready = notTrue(v1alpha1.ReasonNoReadyMember, "the pool asks for no members; raise spec.replicas, or list a vendor's proxies")
	} else if serving == 0 {
		ready = notTrue(v1alpha1.ReasonNoReadyMember, "no member is ready: %s", complete.message)
	}
	p.setConditions(cmp.Or(p.unusable, ready), complete)
}

// completeness tells all that the pool lacks, under the reason of what most needs someone's attention.
func (p *pass) completeness(notReady []member, leaving int) finding {
	var found []finding
	add := func(applies bool, reason, format string, args ...any) {
		if applies {
			found = append(found, notTrue(reason, format, args...))
		}
	}
	status, replicas, stale := &p.pool.Status, pool.Replicas(p.pool), len(p.plan.stale)
	// A full budget is no fault while old members are making way for new ones.
	makesWay := p.refusal.lacksRoom() && stale > 0 && leaving+len(notReady) > 0
	if p.refusal.lacksRoom() {
		add(!makesWay, v1alpha1.ReasonNoRoom, "%s: %s", p.noRoomAdvice(), p.refusal.message)
	} else if p.refusal != nil {
		add(true, v1alpha1.ReasonMemberRefused, "a new member cannot be created: %s", p.refusal.message)
	}
	add(p.fault != finding{}, p.fault.reason, "%s", p.fault.message)
	add(len(p.list.problems) > 0, v1alpha1.ReasonInvalidList, "%s", strings.Join(p.list.problems, "\n"))
	add(len(p.refusedLines) > 0, v1alpha1.ReasonMemberRefused, "%s", p.describeRefusedLines())
	add(stale > 0, v1alpha1.ReasonReplacing, "%d of %s are up to date", status.UpdatedReplicas, countMembers(replicas))
	add(stale == 0 && int(status.Replicas) != replicas, v1alpha1.ReasonScaling, "%d of %s exist", status.Replicas, countMembers(replicas))
	surplus := int(status.ExternalMembers) + len(p.refusedLines) - len(p.list.entries)
	add(!p.list.unusable && surplus < 0, v1alpha1.ReasonScaling, "the list has %d URLs, and the pool %d External members", len(p.list.entries), status.ExternalMembers)
	if len(notReady) > 0 {
		add(true, v1alpha1.ReasonMemberNotReady, "waiting for %s to be ready\n%s", countMembers(len(notReady)), p.describeNotReady(notReady))
	}
	add(!p.list.unusable && surplus > 0, v1alpha1.ReasonScaling, "keeping %s of an earlier list or healthCheck meanwhile", countMembers(surplus))
	add(leaving > 0, v1alpha1.ReasonScaling, "waiting for %s to drain and go", countMembers(leaving))
	if len(found) == 0 {
		return finding{true, v1alpha1.ReasonUpToDate, "the pool has the " + countMembers(len(p.members)) + " that it asks for"}
	}
	for _, more := range found[1:] {
		found[0].message += "\n" + more.message
	}
	return found[0]
}

func (p *pass) noRoomAdvice() string {
	if limit := p.pool.Spec.Rotation.MaxUnavailable; p.plan.surge > 0 && limit != nil && *limit == 0 {
		return "a replacement needs room for one more member; raise the limit, or set spec.rotation.maxUnavailable to 1"
	}
	return "a new member does not fit; raise the limit, or lower spec.replicas"
}

func (p *pass) describeRefusedLines() string {
	var lines []string
	for _, line := range slices.Sorted(maps.Keys(p.refusedLines)) {
		lines = append(lines, fmt.Sprintf("the member for line %d is refused by %s", line, p.refusedLines[line]))
	}
	return strings.Join(firstFew(lines, "refused lines"), "\n")
}

// describeNotReady says why for one Managed member, since they are alike, and for the first few lines of the list.
func (p *pass) describeNotReady(members []member) string {
	var lines []string
	if i := slices.IndexFunc(members, func(m member) bool { return !m.isExternal() }); i >= 0 {
		lines = append(lines, members[i].Name+" "+members[i].whyNotReady())
	}
	byEntry := map[string]member{}
	for _, m := range members {
		byEntry[m.Annotations[pool.AnnotationEntry]] = m
	}
	for _, e := range p.list.entries {
		if m, found := byEntry[e.ID]; found {
			lines = append(lines, fmt.Sprintf("%s, from line %d %s", m.Name, e.Line, m.whyNotReady()))
		}
	}
	if len(lines) == 0 {
		return members[0].Name + " " + members[0].whyNotReady()
	}
	return strings.Join(lines[:min(len(lines), maxLinesShown)], "\n")
}

// whyNotReady leaves out an External member's address, which is a part of its line.
func (m member) whyNotReady() string {
	ready := m.ready()
	reason, message := cmp.Or(ready.Reason, "Pending"), ready.Message
	if m.isExternal() && reason != v1alpha1.ReasonNotProbed {
		message = ""
		if fault, found := strings.CutPrefix(ready.Message, net.JoinHostPort(m.Status.IP, strconv.Itoa(int(m.Status.Port)))+" "); found {
			message = "it " + fault
		}
	}
	if message == "" {
		return "(" + reason + ")"
	}
	return "(" + reason + ": " + message + ")"
}

func (p *pass) setConditions(ready, complete finding) {
	status := &p.pool.Status
	status.ObservedGeneration, status.Selector = p.pool.Generation, v1alpha1.LabelPool+"="+p.pool.Name
	conditions := condition.Setter{Conditions: &status.Conditions, Generation: p.pool.Generation, Now: p.now}
	conditions.Set(v1alpha1.ConditionReady, condition.Status(ready.holds), ready.reason, ready.message)
	conditions.Set(v1alpha1.ConditionComplete, condition.Status(complete.holds), complete.reason, complete.message)
}

var normalReasons = []string{
	v1alpha1.ReasonServing, v1alpha1.ReasonUpToDate, v1alpha1.ReasonReplacing, v1alpha1.ReasonScaling, v1alpha1.ReasonMemberNotReady, v1alpha1.ReasonDeleting,
}

// report stores the status if it differs from stored, and emits an Event for each condition with a new reason.
func (p *pass) report(ctx context.Context, stored *v1alpha1.ProxyPoolStatus) error {
	if equality.Semantic.DeepEqual(&p.pool.Status, stored) {
		return nil
	}
	if err := commit.Status(ctx, p.client, p.pool); err != nil {
		return err
	}
	for _, c := range p.pool.Status.Conditions {
		if c.Reason == condition.Get(stored.Conditions, c.Type).Reason {
			continue
		}
		eventType := corev1.EventTypeWarning
		if slices.Contains(normalReasons, c.Reason) {
			eventType = corev1.EventTypeNormal
		}
		p.events.Eventf(p.pool, nil, eventType, c.Reason, "Reconcile", "%s", c.Message)
	}
	return nil
}
