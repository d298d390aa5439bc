package budget

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
)

// podRange returns the least and the most pods that an entry's workload will run.
func (e *Entry) podRange() (least, most []PodSet) {
	switch r := e.role.Autoscaler; {
	case e.role.Idle:
		return nil, nil
	case r != nil:
		return e.workload.podsAt(r.Least), e.workload.podsAt(r.Most)
	}
	return e.workload.Pods, e.workload.Pods
}

// podsAt returns the pods of a workload that is scaled to a number of replicas.
func (w *Workload) podsAt(replicas int64) []PodSet {
	sets := slices.Clone(w.Pods)
	for i := range sets {
		perReplica := int64(1)
		if w.Replicas > 0 {
			perReplica = sets[i].Count / w.Replicas
		}
		sets[i].Count = perReplica * replicas
	}
	return sets
}

// offlineWorkload is an entry's workload with its sizes.
type offlineWorkload struct {
	*Entry
	least, most size
	// running has, for each of the accounts, what that has counted of the workload's pods already.
	running  []size
	admitted bool
}

// lasts reports whether the workload's pods cannot take turns with others.
func (w *offlineWorkload) lasts() bool { return w.workload.LongRunning || w.role.Autoscaler != nil }

// chargeWorkloads charges the workloads that last before those that finish, which can wait for room.
func (l *OfflineLedger) chargeWorkloads(entries []*Entry) {
	var lasting, finishing []*offlineWorkload
	for _, e := range entries {
		if len(e.accounts) == 0 || e.workload == nil {
			continue
		}
		if w := newOfflineWorkload(e); w.lasts() {
			lasting = append(lasting, w)
		} else {
			finishing = append(finishing, w)
		}
	}
	// What runs already keeps its room, wherever it is in the files.
	for _, w := range lasting {
		for i, a := range w.accounts {
			a.declared.apply(w.stepIn(&a.declared, w.least.within(w.running[i])))
		}
	}
	for _, w := range lasting {
		w.charge()
	}
	peaks := map[*account]*judge{}
	for _, a := range l.accounts {
		peaks[a] = &judge{budget: a.budget, tally: &tally{usage: a.usage, held: a.held.DeepCopy(), raised: maps.Clone(a.raised)}}
	}
	for _, w := range lasting {
		if w.admitted && w.role.Autoscaler != nil {
			w.warnOfMaximum(peaks)
		}
	}
	for _, w := range finishing {
		w.charge()
	}
}

func newOfflineWorkload(e *Entry) *offlineWorkload {
	usage, namespace := e.ledger.usage, e.workload.Namespace
	least, most := e.podRange()
	w := &offlineWorkload{Entry: e, least: usage.sizeOf(namespace, least), most: usage.sizeOf(namespace, most)}
	var before size
	if !e.role.WasIdle {
		before = usage.sizeOf(namespace, e.workload.Before)
	}
	for _, a := range e.accounts {
		running := size{byRequest: map[string]corev1.ResourceList{}, shared: before.shared}
		for request := range w.most.byRequest {
			running.byRequest[request] = quota.Max(before.byRequest[request], a.heldByPods(namespace, e.role.Pods, request))
		}
		w.running = append(w.running, running)
	}
	return w
}

// beyond is the part of a size that another lacks, and within the rest. They have no each or total.
func (s size) beyond(other size) size {
	more := size{byRequest: map[string]corev1.ResourceList{}, shared: map[string]corev1.ResourceList{}}
	for request, resources := range s.byRequest {
		more.byRequest[request] = Growth(other.byRequest[request], resources)
	}
	for claim, devices := range s.shared {
		if len(Growth(other.shared[claim], devices)) > 0 {
			more.shared[claim] = devices
		}
	}
	return more
}

func (s size) within(other size) size { return s.beyond(s.beyond(other)) }

// stepIn is what a tally gains when the workload holds a size in it.
func (w *offlineWorkload) stepIn(j *judge, s size) step {
	return (&forecast{judge: j, workload: w.workload}).stepTo(s)
}

func (w *offlineWorkload) charge() {
	added, declared := make([]step, len(w.accounts)), make([]step, len(w.accounts))
	for i, a := range w.accounts {
		added[i] = w.stepIn(&a.judge, w.least.beyond(w.running[i]))
		if w.lasts() {
			declared[i] = w.stepIn(&a.declared, w.least)
		}
		f := a.usage.forecast(&a.judge, w.workload)
		if w.earlier != nil {
			f.before = a.usage.sizeOf(w.workload.Namespace, w.earlier.workload.Pods)
		}
		for _, name := range Limited(a.budget) {
			if o := w.objection(a, f, name, added[i], declared[i]); o != nil {
				o.Field = cmp.Or(o.Field, w.workload.Field)
				w.Objections = append(w.Objections, *o)
			}
		}
		w.Objections = append(w.Objections, f.objectionsToSpending(Growth(f.before.total, w.least.total))...)
	}
	w.admitted = w.workload.Commit && !w.Withdrawn && !refused(w.Objections)

	namespace := w.workload.Namespace
	for i, a := range w.accounts {
		if w.admitted {
			a.apply(added[i])
			a.spend(w.spendingOf(added[i].growth))
			a.declared.apply(declared[i])
			a.noteShare(namespace, w.workload.Reference, quota.Max(w.least.byRequest[""], w.running[i].byRequest[""]))
			continue
		}
		refusedAsPods := corev1.ResourceList{}
		for _, pod := range w.role.Pods {
			addTo(refusedAsPods, a.refused[Key{Pods, namespace, pod}])
		}
		a.noteRefusal(Key{w.workload.Kind, namespace, w.workload.Name}, Growth(refusedAsPods, added[i].growth))
	}
}

// objection is the gravest that one limit has, or nil. Beside the cluster's own, it refuses a workload
// that adds pods which could not all run even if the cluster had nothing but the files.
func (w *offlineWorkload) objection(a *account, f *forecast, name corev1.ResourceName, added, declared step) *Objection {
	oversize := f.oversize(name)
	switch {
	case oversize != nil && !oversize.Advisory:
		return oversize
	case isPositive(added.growth[name]) && a.declared.overflows(declared, name):
		limit := a.budget.Spec.Limits[name]
		return &Objection{Budget: a.budget, Message: fmt.Sprintf("%s; the input keeps %s running, so lower some replicas or requests",
			a.describeShortage(w.workload.Namespace, name, Growth(f.before.total, w.least.total), added),
			format(plus(a.declared.held[name], declared.growth[name]), limit))}
	case oversize != nil:
		return oversize
	}
	return f.shortage(name, w.least, added)
}

// warnOfMaximum adds the workload at its largest to peaks, which have the earlier ones at theirs.
func (w *offlineWorkload) warnOfMaximum(peaks map[*account]*judge) {
	for i, a := range w.accounts {
		peak := peaks[a]
		s := w.stepIn(peak, w.most.beyond(w.running[i]))
		for _, name := range Limited(a.budget) {
			if limit := a.budget.Spec.Limits[name]; peak.overflows(s, name) {
				w.Objections = append(w.Objections, Objection{Budget: a.budget, Advisory: true, Message: fmt.Sprintf(
					"at its autoscaler's maximum of %d replicas, it would take %s to %s of %s %s; only the pods that fit will start",
					w.role.Autoscaler.Most, a.budget.Name, format(plus(peak.held[name], s.growth[name]), limit), &limit, name)})
			}
		}
		peak.apply(s)
	}
}
