package budget

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/text/phrase"
)

// Workload is a write of an object that makes pods, or of a pool, whose members stand in their place.
// Those are charged when they are created, so this is only to answer early.
type Workload struct {
	Reference
	Namespace string
	// Pods are what it will run, and Before what the version that it replaces does.
	Pods, Before []PodSet
	// Replicas is the count that an autoscaler would change.
	Replicas int64
	// Field, if set, is where an offline ledger reports objections to its size.
	Field string
	// LongRunning means that its pods do not finish, and so cannot take turns.
	LongRunning bool
	// MustFit means that it is refused if it grows beyond a whole limit.
	MustFit bool
	// Gangs is the number of equal parts of it that each start whole or not at all, if it has any.
	Gangs int64
	// Seconds is the most that it can last, if it says. Deferred means that it makes no pods now, as while it is suspended.
	Seconds  int64
	Deferred bool
	// Now decides the period of an allowance.
	Now time.Time
	// Scaled means that the write is to /scale, which is never refused: an autoscaler must be able to
	// fill what room there is.
	Scaled bool
	// Surges means that the write starts a rolling update that adds a pod before it removes one.
	Surges bool
	// Commit is false for one that is refused anyway.
	Commit bool
}

// PodSet is a number of identical pods.
type PodSet struct {
	Charge
	Count int64
	// Field is where the workload has their template.
	Field string
}

// unit is the word for what the workload is made of.
func (w *Workload) unit() string {
	if w.Kind == pool.Kind.Kind {
		return "member"
	}
	return "pod"
}

// remedy says how the workload could ask for less.
func (w *Workload) remedy() string {
	if w.Kind == pool.Kind.Kind {
		return "replicas"
	}
	return "replicas or its requests"
}

// Concerns reports whether a budget limits anything that the workload's pods may ask for.
func (w *Workload) Concerns(b *v1alpha1.Budget) bool {
	return slices.ContainsFunc(w.Pods, func(set PodSet) bool { return set.Count > 0 && set.MayCountIn(b) })
}

// size is what some pod sets ask for.
type size struct {
	// each has one pod of each set that has any, and total all the pods.
	each  map[string]resolved
	total corev1.ResourceList
	// byRequest and shared divide total. Pods that consume no request are under "".
	byRequest, shared map[string]corev1.ResourceList
}

func (u *Usage) sizeOf(namespace string, sets []PodSet) size {
	u.refresh()
	s := size{each: map[string]resolved{}, byRequest: map[string]corev1.ResourceList{}, shared: map[string]corev1.ResourceList{}}
	for _, set := range sets {
		if set.Count <= 0 {
			continue
		}
		one := u.resolve(&Holder{Key: Key{Resource: Pods, Namespace: namespace}, Charge: set.Charge})
		if other, ok := s.each[set.Field]; ok { // A TrainJob has all its templates under one field.
			s.each[set.Field] = resolved{own: quota.Max(other.total(), one.total()), unbounded: quota.Add(other.unbounded, one.unbounded)}
		} else {
			s.each[set.Field] = one
		}
		s.byRequest[set.Request] = quota.Add(s.byRequest[set.Request], pod.Times(one.own, set.Count))
		for claim, devices := range one.shared {
			s.shared[claim] = quota.Max(s.shared[claim], devices)
		}
	}
	for _, part := range slices.Concat(slices.Collect(maps.Values(s.byRequest)), slices.Collect(maps.Values(s.shared))) {
		s.total = quota.Add(s.total, part)
	}
	return s
}

// forecast is what one budget makes of a workload.
type forecast struct {
	*judge
	workload    *Workload
	now, before size
}

func (u *Usage) forecast(j *judge, w *Workload) *forecast {
	return &forecast{j, w, u.sizeOf(w.Namespace, w.Pods), u.sizeOf(w.Namespace, w.Before)}
}

// stepTo is what the budget gains when the workload's pods have come to a size.
func (f *forecast) stepTo(s size) step {
	w := f.workload
	var charges []*v1alpha1.PendingCharge
	for request, resources := range s.byRequest {
		c := &v1alpha1.PendingCharge{Resource: w.Kind, Namespace: w.Namespace, Name: w.Name, Request: request, Resources: Growth(f.before.byRequest[request], resources)}
		for claim, devices := range s.shared {
			c.Claims = append(c.Claims, v1alpha1.PendingClaim{Resource: Claims, Name: claim, Resources: devices})
		}
		charges = append(charges, c)
	}
	return f.plan(charges...)
}

// objections has at most one for each limit: the gravest.
func (f *forecast) objections() (objections []Objection) {
	s := f.stepTo(f.now)
	for _, name := range Limited(f.budget) {
		o := f.oversize(name)
		if o == nil {
			o = f.shortage(name, f.now, s)
		}
		if o != nil {
			objections = append(objections, *o)
		}
	}
	return append(objections, f.objectionsToSpending(s.growth)...)
}

// length is the most seconds that the workload can last, or 0. Its pods may say so if it does not.
func (w *Workload) length() int64 {
	if w.Seconds > 0 || len(w.Pods) == 0 {
		return w.Seconds
	}
	return slices.MinFunc(w.Pods, func(a, b PodSet) int { return cmp.Compare(a.Seconds, b.Seconds) }).Seconds
}

// objectionsToSpending only warns of what starts nothing now, or is an autoscaler's.
func (f *forecast) objectionsToSpending(adds corev1.ResourceList) []Objection {
	w := f.workload
	objections := f.hoursObjections(spending{adds, w.length(), w.Now})
	for i := range objections {
		objections[i].Advisory = objections[i].Advisory || w.Scaled || w.Deferred
	}
	return objections
}

// oversize objects to a workload, or to one of its pods, that is above a whole limit. It refuses only
// what the write makes worse.
func (f *forecast) oversize(name corev1.ResourceName) *Objection {
	w, limit := f.workload, f.budget.Spec.Limits[name]
	for _, field := range slices.Sorted(maps.Keys(f.now.each)) {
		one, old := f.now.each[field], f.before.each[field]
		switch asked := one.total(); {
		case isPositive(one.unbounded[name]):
			return &Objection{Budget: f.budget, Field: field, Advisory: w.Scaled || isPositive(old.unbounded[name]), Message: unboundedMessage(name)}
		case exceeds(asked[name], limit):
			message := fmt.Sprintf("each %s needs %s %s, more than the whole of budget %s (%s)", w.unit(), format(asked[name], limit), name, f.budget.Name, &limit)
			if Denies(f.budget) {
				message += ", so none can start"
			}
			return &Objection{Budget: f.budget, Field: field, Advisory: w.Scaled || !exceeds(asked[name], old.total()[name]), Message: message + classHint(name, asked)}
		}
	}
	if o := f.oversizeGang(name); o != nil {
		return o
	}
	total := f.now.total[name]
	if !exceeds(total, limit) {
		return nil
	}
	o := &Objection{Budget: f.budget, Advisory: !w.MustFit || w.Scaled || !exceeds(total, f.before.total[name]), Message: fmt.Sprintf(
		"needs %s %s, more than the whole of budget %s (%s)", format(total, limit), name, f.budget.Name, &limit)}
	switch held := f.held[name]; {
	case !o.Advisory:
		o.Message += "; lower its " + w.remedy()
	case w.LongRunning:
		o.Message += "; only the " + w.unit() + "s that fit will start"
	default:
		o.Message += "; its pods will run in waves"
		if isPositive(held) {
			o.Message += ", and " + phrase.Are(format(excess(limit, held), limit)) + " free now"
		}
	}
	if o.Advisory {
		o.Message += describeShares(f.shares(w.Namespace, name), limit)
	}
	o.Message += classHint(name, f.now.total)
	return o
}

// oversizeGang objects to a gang that could never start.
func (f *forecast) oversizeGang(name corev1.ResourceName) *Objection {
	w, limit, total := f.workload, f.budget.Spec.Limits[name], f.now.total[name]
	if w.Gangs == 0 || !exceeds(total, pod.Times(f.budget.Spec.Limits, w.Gangs)[name]) {
		return nil
	}
	subject := "the gang needs " + format(total, limit)
	if w.Gangs > 1 {
		subject = fmt.Sprintf("each of its %d gangs needs an equal part of %s", w.Gangs, format(total, limit))
	}
	return &Objection{Budget: f.budget, Advisory: w.Scaled || !exceeds(total, f.before.total[name]), Message: fmt.Sprintf(
		"%s %s, more than the whole of budget %s (%s), and cannot start in part; lower its count or its requests%s",
		subject, name, f.budget.Name, &limit, classHint(name, f.now.total))}
}

// shortage warns of pods that must wait for room, where s takes the workload to a size.
func (f *forecast) shortage(name corev1.ResourceName, at size, s step) *Objection {
	w, limit := f.workload, f.budget.Spec.Limits[name]
	if f.overflows(s, name) {
		waiting := "some " + w.unit() + "s"
		if w.Gangs == 1 {
			waiting = "the gang"
		}
		return &Objection{Budget: f.budget, Advisory: true, Message: waiting + " will wait for room: it " +
			f.describeShortage(w.Namespace, name, Growth(f.before.total, at.total), s)}
	}
	if !w.Surges {
		return nil
	}
	for _, set := range w.Pods {
		surge := &v1alpha1.PendingCharge{Resource: Pods, Namespace: w.Namespace, Request: set.Request, Resources: at.each[set.Field].own}
		if f.overflows(f.plan(surge), name) {
			return &Objection{Budget: f.budget, Advisory: true, Message: fmt.Sprintf(
				"the rolling update cannot start: a new pod needs %s %s before an old one goes, and budget %s has %s of %s free; set spec.strategy.rollingUpdate.maxUnavailable to 1",
				format(surge.Resources[name], limit), name, f.budget.Name, format(excess(limit, f.held[name]), limit), &limit)}
		}
	}
	return nil
}
