package budget

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Line is one limit of one budget after a run.
type Line struct {
	Budget   string
	Resource corev1.ResourceName
	// After adds what was admitted to Before, and Refused is what was not.
	Before, After, Refused, Limit resource.Quantity
	// Period is set for a limit on hours. PerHour is then what is held by work that states no length, which is not in After.
	Period  v1alpha1.Period
	PerHour resource.Quantity
}

// account is one budget of an OfflineLedger.
type account struct {
	judge
	before corev1.ResourceList
	// declared has only what the files keep running, as if the cluster were empty.
	declared judge
	// refused has the largest refused demand of each object.
	refused map[Key]corev1.ResourceList
	// largest has the shares that messages name, once one has needed them or a write has added to them.
	largest   map[amount][]Share
	projected projection
}

func newAccount(b *v1alpha1.Budget, usage *Usage) *account {
	a := &account{refused: map[Key]corev1.ResourceList{}, largest: map[amount][]Share{}}
	a.projected = projection{map[corev1.ResourceName]float64{}, corev1.ResourceList{}}
	a.judge = judge{tally: newTally(b, usage, b.Status.Used), budget: b, shares: a.largestShares}
	a.declared = judge{tally: newTally(&v1alpha1.Budget{Spec: b.Spec}, NewUsage(), nil), budget: b}
	a.before = a.held.DeepCopy()
	return a
}

func (a *account) noteRefusal(key Key, growth corev1.ResourceList) {
	a.refused[key] = quota.Max(a.refused[key], growth)
}

func (a *account) largestShares(namespace string, name corev1.ResourceName) []Share {
	key := amount{part{Key: Key{Namespace: namespace}}, name}
	if _, ok := a.largest[key]; !ok {
		a.largest[key] = slices.Clone(a.usage.Shares(namespace, name))
	}
	return a.largest[key]
}

// noteShare lets later messages name an object that was admitted.
func (a *account) noteShare(namespace string, holder Reference, held corev1.ResourceList) {
	for name := range only(held, a.budget.Spec.Limits) {
		shares := slices.DeleteFunc(a.largestShares(namespace, name), func(s Share) bool { return s.Reference == holder })
		shares = append(shares, Share{Reference: holder, Held: held[name]})
		slices.SortFunc(shares, largestFirst)
		a.largest[amount{part{Key: Key{Namespace: namespace}}, name}] = shares[:min(len(shares), sharesShown)]
	}
}

// heldByPods is what the account has for those of some pods that consume a request, or with "", none.
func (a *account) heldByPods(namespace string, pods []string, request string) corev1.ResourceList {
	sum := corev1.ResourceList{}
	for _, pod := range pods {
		of := part{Key: Key{Pods, namespace, pod}, request: request}
		for name := range a.held {
			sum[name] = plus(sum[name], larger(a.raised[amount{of, name}], a.usage.amountOf(of)[name]))
		}
	}
	return sum
}
