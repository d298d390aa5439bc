package why

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/cli/status"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// A refusal reaches an Event or a status only as text. These find the budget or the quota in it.
var (
	budgetInMessage = regexp.MustCompile(`would take ([-.\w]+) to \S+ of \S+ \S+;|\(budget ([-.\w]+)\)|in budget ([-.\w]*\w)`)
	quotaInMessage  = regexp.MustCompile(`(?:exceeded quota:|failed quota:|ResourceQuota) "?([-.\w]*\w)`)
)

func nameIn(pattern *regexp.Regexp, message string) string {
	if match := pattern.FindStringSubmatch(message); match != nil && len(validation.IsDNS1123Subdomain(strings.Join(match[1:], ""))) == 0 {
		return strings.Join(match[1:], "")
	}
	return ""
}

// mentions reports whether a message has a resource's name as a whole word.
func mentions(message, name string) bool {
	return slices.Contains(strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(" ,;:=()\n", r) }), name) ||
		strings.Contains(message, " "+name+". ") || strings.HasSuffix(message, " "+name+".")
}

// mentioned keeps the items whose resource a message names, or all if it names none.
func mentioned[T any](items []T, message string, resourceOf func(T) string) []T {
	if some := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !mentions(message, resourceOf(item)) }); len(some) > 0 {
		return some
	}
	return items
}

// withRefuser adds the numbers and the holders of the budget or the quota that a wait's message names.
func (q *inquiry) withRefuser(ctx context.Context, w Wait) Wait {
	if name := nameIn(budgetInMessage, w.Message); name != "" {
		if w.For != OlderGang {
			w.For, w.Name = Budget, name
		}
		for _, line := range mentioned(q.readBudgets(ctx, name), w.Message, func(line status.Budget) string { return line.Resource }) {
			w = withBudgetLine(w, line)
		}
	} else if name := nameIn(quotaInMessage, w.Message); name != "" {
		w.For, w.Name = ResourceQuota, name
		return q.withQuota(ctx, w)
	}
	return w
}

// readBudgets returns the limits of one budget with all its holders, or else those of the namespace's budgets.
func (q *inquiry) readBudgets(ctx context.Context, name string) []status.Budget {
	if lines, known := q.budgets[name]; known {
		return lines
	}
	var budgets []*v1alpha1.Budget
	q.succeeded(each(ctx, q, "", &v1alpha1.BudgetList{}, func(b *v1alpha1.Budget) {
		if name == "" || b.Name == name {
			budgets = append(budgets, b.DeepCopy())
		}
	}), "list budgets, so their use and holders are left out; ask for a ClusterRoleBinding to usher-rules-reader")
	lines, notes, err := status.ReadBudgets(ctx, q.Reader, budgets, status.Options{
		Namespace: q.namespace, Narrow: name == "", ExemptNamespaces: q.ExemptNamespaces, ExemptionsAssumed: q.ExemptionsAssumed,
	})
	q.fail(err)
	for _, text := range notes {
		q.note(text)
	}
	q.budgets[name] = lines
	return lines
}

func withBudgetLine(w Wait, line status.Budget) Wait {
	if line.Used != nil {
		w.Limits = append(w.Limits, Limit{line.Resource, *line.Used, line.Limit})
	}
	for _, h := range line.Holders {
		if h.Held.Sign() > 0 {
			w.Holders = append(w.Holders, Holder{h.Namespace, h.Kind, h.Name, line.Resource, h.Held})
		}
	}
	return w
}

// withQuota counts as holders the namespace's pods, gated or not, and its requests but for those that wait for a quota.
// It has none for a limit on anything but what pods request.
func (q *inquiry) withQuota(ctx context.Context, w Wait) Wait {
	var quota corev1.ResourceQuota
	if !q.succeeded(q.Reader.Get(ctx, q.key(w.Name), &quota), "get resourcequotas, so the quota's use and holders are left out") {
		return w
	}
	usage := budget.NewUsage()
	q.succeeded(usage.Read(ctx, q.Reader, budget.PodKind, q.namespace), "list pods, so the holders are counted without them")
	q.succeeded(each(ctx, q, q.namespace, &provreqv1.ProvisioningRequestList{}, func(request *provreqv1.ProvisioningRequest) {
		if provisioned(request).Reason == reserve.ReasonWaitingForQuota {
			return
		}
		h, err := budget.RequestKind.SizedHolderOf(ctx, request, func(namespace string) *pod.Factory { return &pod.Factory{Reader: q.Reader, Namespace: namespace} })
		if q.succeeded(err, "get podtemplates, so the holders are counted without some requests") {
			usage.Put(h)
		}
	}), "list provisioningrequests, so the holders are counted without them")
	for _, name := range mentioned(slices.Sorted(maps.Keys(quota.Spec.Hard)), w.Message, corev1.ResourceName.String) {
		limit := quota.Spec.Hard[name]
		w.Limits = append(w.Limits, Limit{string(name), quota.Status.Used[name], limit})
		for _, share := range usage.Shares(q.namespace, corev1.ResourceName(strings.TrimPrefix(strings.TrimPrefix(string(name), "requests."), "count/"))) {
			held := share.Held.DeepCopy()
			held.Add(share.Gated)
			w.Holders = append(w.Holders, Holder{q.namespace, share.Kind, share.Name, string(name), budget.InNotationOf(held, limit)})
		}
	}
	sortHolders(w.Holders)
	return w
}
