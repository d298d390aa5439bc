package budget

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Wait is why a workload may not have its share yet. The zero Wait means that it may.
type Wait struct {
	Budget string
	// Behind means that an older workload waits for the same resource.
	Behind  bool
	Message string
}

// Queue says which of some waiting workloads, oldest first, fit their budgets whole. One that does not
// keeps every younger one from the resource that it lacks, so that small ones cannot starve it. One
// that could never fit keeps nobody waiting.
func (u *Usage) Queue(budgets []*v1alpha1.Budget, waiting []*Workload) []Wait {
	var lines []*line
	for _, b := range budgets {
		if Denies(b) {
			lines = append(lines, &line{budget: b, first: map[corev1.ResourceName]*Workload{}})
		}
	}
	waits := make([]Wait, len(waiting))
	for i, w := range waiting {
		waits[i] = u.join(lines, w)
	}
	return waits
}

// line is the workloads that wait under one budget.
type line struct {
	budget *v1alpha1.Budget
	// judge is nil until a workload concerns the budget. It counts those that were found to fit.
	judge *judge
	// first has, for each resource, the oldest workload that lacks it.
	first map[corev1.ResourceName]*Workload
}

func (u *Usage) join(lines []*line, w *Workload) Wait {
	asked := u.sizeOf(w.Namespace, w.Pods)
	steps := map[*line]step{}
	lacks := map[*line][]corev1.ResourceName{}
	var behind, short Wait
	for _, l := range lines {
		if !w.Concerns(l.budget) || !Selector(l.budget).Matches(u.Labels(w.Namespace)) {
			continue
		}
		if l.judge == nil {
			l.judge, _ = u.judgeFor(l.budget.DeepCopy())
		}
		s := (&forecast{judge: l.judge, workload: w}).stepTo(asked)
		steps[l] = s
		for _, o := range l.judge.hoursObjections(spending{s.growth, w.length(), w.Now}) {
			if o.Refuses() {
				return Wait{Budget: l.budget.Name, Message: "cannot have the hours: " + o.Message}
			}
		}
		for _, name := range Limited(l.budget) {
			switch limit := l.budget.Spec.Limits[name]; {
			case exceeds(asked.total[name], limit):
				return Wait{Budget: l.budget.Name, Message: fmt.Sprintf(
					"needs %s %s, more than the whole of budget %s (%s)", format(asked.total[name], limit), name, l.budget.Name, &limit)}
			case l.first[name] != nil && isPositive(s.growth[name]):
				behind = Wait{Budget: l.budget.Name, Behind: true, Message: l.describeFirst(name, w)}
			case l.judge.overflows(s, name):
				lacks[l] = append(lacks[l], name)
				short = Wait{Budget: l.budget.Name, Message: l.judge.describeShortage(w.Namespace, name, asked.total, s)}
			}
		}
	}
	if behind != (Wait{}) {
		return behind
	}
	for l, names := range lacks {
		for _, name := range names {
			l.first[name] = w
		}
	}
	if short == (Wait{}) {
		for l, s := range steps {
			l.judge.apply(s)
		}
	}
	return short
}

// describeFirst names no object of another namespace.
func (l *line) describeFirst(name corev1.ResourceName, w *Workload) string {
	first, who := l.first[name], "a gang in another namespace"
	if first.Namespace == w.Namespace {
		who = first.Kind + " " + first.Name
	}
	return fmt.Sprintf("is behind %s, which is older and also waits for %s in budget %s", who, name, l.budget.Name)
}
