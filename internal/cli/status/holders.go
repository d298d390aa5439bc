package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
)

// Holder is a workload, request, proxy, Work or shared claim, with its share of one limit.
type Holder struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	// GPUClasses are those that its devices come from, or could while a pod has no node.
	GPUClasses []string `json:"gpuClasses"`
	Amounts
}

// Amounts divide a holder's share.
type Amounts struct {
	Held resource.Quantity `json:"held"`
	// Running is the part of Held that pods on nodes have, and ReservedIdle the part that no pod has taken up.
	Running      resource.Quantity `json:"running"`
	ReservedIdle resource.Quantity `json:"reservedIdle"`
	// Waiting is no part of Held: it is what pods behind a scheduling gate will ask for.
	Waiting resource.Quantity `json:"waiting"`
}

func (a Amounts) inNotationOf(limit resource.Quantity) Amounts {
	in := func(q resource.Quantity) resource.Quantity { return budget.InNotationOf(q, limit) }
	return Amounts{in(a.Held), in(a.Running), in(a.ReservedIdle), in(a.Waiting)}
}

func sumOf(holders []Holder) (sum Amounts) {
	for i := range holders {
		sum.Held.Add(holders[i].Held)
		sum.Running.Add(holders[i].Running)
		sum.ReservedIdle.Add(holders[i].ReservedIdle)
		sum.Waiting.Add(holders[i].Waiting)
	}
	return sum
}

// holderReader counts as the Budget controller does, from what the user may read.
type holderReader struct {
	reader client.Reader
	usage  *budget.Usage
	// namespace is the one whose holders are read. Empty is all.
	namespace string
	// labelsUnknown means that the user may not read that namespace, so any budget may select it.
	labelsUnknown bool
	forbidden     []string
	notes         []string
}

// ReadBudgets returns the limits of some budgets with their holders, and notes on what is left out.
func ReadBudgets(ctx context.Context, c client.Reader, budgets []*v1alpha1.Budget, o Options) (_ []Budget, notes []string, _ error) {
	var s Status
	err := s.readBudgets(ctx, c, budgets, o)
	return s.Budgets, s.Notes(), err
}

// readBudgets fills in the limits of the budgets that are to be shown, with their holders.
func (s *Status) readBudgets(ctx context.Context, c client.Reader, budgets []*v1alpha1.Budget, o Options) error {
	if len(budgets) == 0 {
		return nil
	}
	r := &holderReader{reader: c, usage: budget.NewUsage(o.ExemptNamespaces...), forbidden: []string{}}
	if err := r.readNamespaces(ctx, o); err != nil {
		return err
	}
	isUnselected := func(b *v1alpha1.Budget) bool { return len(r.selected(b)) == 0 }
	selecting := slices.DeleteFunc(slices.Clone(budgets), isUnselected)
	if o.Narrow {
		budgets = selecting
	}
	if err := r.readHolders(ctx, selecting); err != nil {
		return err
	}
	named := false
	for _, b := range budgets {
		s.BudgetHours = append(s.BudgetHours, hoursOf(b, o.Now)...)
		namespaces := r.selected(b)
		for _, line := range budgetOf(b) {
			line.Holders = r.holdersOf(namespaces, corev1.ResourceName(line.Resource), line.Limit)
			s.Budgets, named = append(s.Budgets, line), named || len(line.Holders) > 0
		}
	}
	if named && o.ExemptionsAssumed {
		r.notes = append(r.notes, "cannot read Usher's webhook configuration, so the holders assume the default exempt namespaces")
	}
	s.HoldersNamespace, s.HoldersForbidden, s.holderNotes = r.namespace, r.forbidden, r.notes
	return nil
}

// readNamespaces reads them all, unless one is asked for or the user has rights in only that one.
func (r *holderReader) readNamespaces(ctx context.Context, o Options) error {
	if !o.Narrow {
		err := r.usage.Read(ctx, r.reader, budget.NamespaceKind, "")
		if err == nil && o.Namespace != "" {
			err = r.reader.List(ctx, &corev1.PodList{}, client.Limit(1))
		}
		switch {
		case !apierrors.IsForbidden(err):
			return err
		case o.Namespace == "":
			r.forbidden = append(r.forbidden, budget.Namespaces)
			return nil
		}
		r.notes = append(r.notes, "showing only the holders in namespace "+o.Namespace+", since you may not list all namespaces and their pods")
	}
	r.namespace = o.Namespace
	namespace := &corev1.Namespace{}
	switch err := r.reader.Get(ctx, client.ObjectKey{Name: r.namespace}, namespace); {
	case apierrors.IsForbidden(err):
		r.labelsUnknown = true
		r.notes = append(r.notes, "you may not get namespace "+r.namespace+", so its holders are shown under every budget, whether or not that selects it")
	case apierrors.IsNotFound(err):
		r.notes = append(r.notes, "namespace "+r.namespace+" does not exist")
	case err != nil:
		return fmt.Errorf("reading namespace %s: %w", r.namespace, err)
	default:
		h, err := budget.NamespaceKind.HolderOf(ctx, namespace)
		r.usage.Put(h)
		return err
	}
	return nil
}

// selected lists the namespaces whose holders are shown under a budget.
func (r *holderReader) selected(b *v1alpha1.Budget) []string {
	if r.labelsUnknown {
		return []string{r.namespace}
	}
	return slices.DeleteFunc(r.usage.Selected(b), func(name string) bool { return r.namespace != "" && name != r.namespace })
}

func (r *holderReader) readHolders(ctx context.Context, budgets []*v1alpha1.Budget) error {
	// Nodes come after the classes, which tell whether they matter.
	for _, kind := range slices.Concat([]budget.Kind{budget.GPUClassKind, budget.DeviceClassKind, budget.NodeKind}, budget.Kinds) {
		if !slices.ContainsFunc(budgets, func(b *v1alpha1.Budget) bool { return r.bearsOn(kind, b) }) {
			continue
		}
		if err := r.usage.Read(ctx, r.reader, kind, r.namespace); apierrors.IsForbidden(err) {
			r.forbidden = append(r.forbidden, kind.Resource)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// bearsOn spares a list, and a note about it, that cannot change a budget's holders.
func (r *holderReader) bearsOn(kind budget.Kind, b *v1alpha1.Budget) bool {
	switch {
	case kind.Resource == budget.Nodes:
		return slices.ContainsFunc(budget.Limited(b), func(name corev1.ResourceName) bool { return len(r.usage.GPUClassesOf(name)) > 0 })
	case kind.Resource == budget.ProxyKind.Resource:
		return slices.ContainsFunc(budget.Limited(b), budget.IsProxies)
	case kind.ClusterScoped, budget.IsClaimed(kind.Resource):
		return budget.LimitsDevices(b)
	}
	return true
}

// holdersOf lists who holds or waits for a resource, largest first.
func (r *holderReader) holdersOf(namespaces []string, name corev1.ResourceName, limit resource.Quantity) []Holder {
	holders, candidates := []Holder{}, r.usage.GPUClassesOf(name)
	for _, namespace := range namespaces {
		classes := map[budget.Reference][]string{}
		for _, class := range candidates {
			for _, share := range r.usage.Shares(namespace, device.OfGPUClass(class)) {
				classes[share.Reference] = append(classes[share.Reference], class)
			}
		}
		for _, share := range r.usage.Shares(namespace, name) {
			holders = append(holders, Holder{
				Namespace: namespace, Kind: share.Kind, Name: share.Name, GPUClasses: append([]string{}, classes[share.Reference]...),
				Amounts: Amounts{share.Held, share.Running, share.Idle, share.Gated}.inNotationOf(limit),
			})
		}
	}
	slices.SortFunc(holders, func(a, b Holder) int {
		return cmp.Or(b.Held.Cmp(a.Held), b.Waiting.Cmp(a.Waiting), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return holders
}

// notesOnForbidden says what it does to the holders that the user may not list some resources.
func notesOnForbidden(resources []string) (notes []string) {
	var uncounted []string
	for _, name := range resources {
		switch name {
		case budget.Namespaces:
			notes = append(notes, "leaving out the holders, since you may not list namespaces; try -n with a namespace of yours")
		case budget.Nodes:
			notes = append(notes, "you may not list nodes, so a pod is shown under each GPU class that its spec allows, even if it has a node")
		default:
			uncounted = append(uncounted, name)
		}
	}
	if len(uncounted) > 0 {
		notes = append(notes, "the holders are counted without "+strings.Join(uncounted, ", ")+", which you may not list")
	}
	return notes
}
