package why

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
)

// nodeUsage is what the caller may know of the nodes, and of the pods on them.
type nodeUsage struct {
	nodes []*corev1.Node
	// occupants maps a node's name to its unfinished pods.
	occupants map[string][]occupant
	// complete means that those are from all namespaces.
	complete bool
	// unplaced maps a request's UID to the spec of one of its placeholders that has no node.
	unplaced map[types.UID]*corev1.PodSpec
	// gated maps the UID of a controller to the spec of one of its gated pods.
	gated map[types.UID]*corev1.PodSpec
}

type holderKey struct {
	namespace string
	budget.Reference
}

type occupant struct {
	holderKey
	requests corev1.ResourceList
}

func (q *inquiry) nodeUsage(ctx context.Context) *nodeUsage {
	if q.nodes != nil {
		return q.nodes
	}
	u := &nodeUsage{occupants: map[string][]occupant{}, unplaced: map[types.UID]*corev1.PodSpec{}, gated: map[types.UID]*corev1.PodSpec{}}
	q.nodes = u
	q.succeeded(each(ctx, q, "", &corev1.NodeList{}, func(node *corev1.Node) {
		u.nodes = append(u.nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}, Spec: node.Spec, Status: corev1.NodeStatus{Allocatable: node.Status.Allocatable},
		})
	}), "list nodes, so who holds them is left out")
	if len(u.nodes) == 0 {
		return u
	}
	add := func(p *corev1.Pod) { u.add(p, slices.Contains(q.ExemptNamespaces, p.Namespace)) }
	err := each(ctx, q, "", &corev1.PodList{}, add)
	if u.complete = q.succeeded(err, "list the pods of all namespaces, so only this namespace's holders of the nodes are shown"); apierrors.IsForbidden(err) {
		q.succeeded(each(ctx, q, q.namespace, &corev1.PodList{}, add), "")
	}
	return u
}

// add takes a pod for a placeholder only in one of the installation's namespaces, since anyone can copy a label.
func (u *nodeUsage) add(p *corev1.Pod, trusted bool) {
	holder := holderKey{p.Namespace, budget.WorkloadOf(p)}
	request, isPlaceholder := placeholder.OwnerOf(p)
	if isPlaceholder = isPlaceholder && trusted; isPlaceholder {
		holder = holderKey{request.Key.Namespace, budget.Reference{Kind: budget.RequestKind.Kind, Name: request.Key.Name}}
	}
	switch controller := metav1.GetControllerOfNoCopy(p); {
	case podutil.IsPodTerminal(p):
	case p.Spec.NodeName != "":
		u.occupants[p.Spec.NodeName] = append(u.occupants[p.Spec.NodeName], occupant{holder, pod.Held(p)})
	case isPlaceholder && !placeholder.IsFence(p) && u.unplaced[request.UID] == nil:
		u.unplaced[request.UID] = p.Spec.DeepCopy()
	case len(p.Spec.SchedulingGates) > 0 && controller != nil && u.gated[controller.UID] == nil:
		u.gated[controller.UID] = p.Spec.DeepCopy()
	}
}

// gatedPodsOf returns the spec of a gated pod for each controller in the family.
func (q *inquiry) gatedPodsOf(ctx context.Context, f family) (specs []*corev1.PodSpec) {
	for uid, spec := range q.nodeUsage(ctx).gated {
		if f[uid] && len(specs) < maxObstacles {
			specs = append(specs, spec)
		}
	}
	return specs
}

// withNodeHolders adds who holds the nodes that any of specs may use, in the resources that the scheduler found too
// little of. If it names none, those are the devices that the specs ask for.
func (q *inquiry) withNodeHolders(ctx context.Context, w Wait, specs ...*corev1.PodSpec) Wait {
	u := q.nodeUsage(ctx)
	var matching []*corev1.Node
	filters := make([]func(*corev1.Node) bool, len(specs))
	for i, spec := range specs {
		filters[i] = pod.NodeFilter(ctx, spec)
	}
	for _, node := range u.nodes {
		if slices.ContainsFunc(filters, func(mayUse func(*corev1.Node) bool) bool { return mayUse(node) }) {
			matching = append(matching, node)
		}
	}
	for _, name := range lacking(w.Message, specs) {
		limit, held := Limit{Resource: string(name)}, map[holderKey]resource.Quantity{}
		for _, node := range matching {
			if room := node.Status.Allocatable[name]; room.Sign() > 0 {
				limit.Limit.Add(room)
				for _, o := range u.occupants[node.Name] {
					sum := held[o.holderKey]
					sum.Add(o.requests[name])
					held[o.holderKey] = sum
					limit.Used.Add(o.requests[name])
				}
			}
		}
		if u.complete {
			w.Limits = append(w.Limits, limit)
		}
		for key, sum := range held {
			if sum.Sign() > 0 {
				w.Holders = append(w.Holders, Holder{key.namespace, key.Kind, key.Name, string(name), sum})
			}
		}
	}
	sortHolders(w.Holders)
	return w
}

func lacking(message string, specs []*corev1.PodSpec) []corev1.ResourceName {
	asked := corev1.ResourceList{}
	for _, spec := range specs {
		maps.Copy(asked, pod.Requests(spec))
		for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
			maps.Copy(asked, container.Resources.Limits) // A template may have no requests yet.
		}
	}
	names := slices.Sorted(maps.Keys(asked))
	if named := slices.DeleteFunc(slices.Clone(names), func(name corev1.ResourceName) bool { return !mentions(message, string(name)) }); len(named) > 0 {
		return named
	}
	return slices.DeleteFunc(names, func(name corev1.ResourceName) bool { return !device.Is(name) })
}

func sortHolders(holders []Holder) {
	slices.SortFunc(holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), b.Held.Cmp(a.Held), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
}
