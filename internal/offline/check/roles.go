package check

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// objectRef names an object as its dependents and its autoscaler do.
type objectRef struct{ namespace, kind, name string }

func (it *item) ref() objectRef { return objectRef{it.key.Namespace, it.gvk.Kind, it.key.Name} }

func (c *checker) workloadKindOf(it *item) *pod.WorkloadKind {
	return c.reviewer.KnownWorkloads().For(it.kind.Resource.GroupResource(), it.gvk.Kind)
}

// roleOf tells the ledger about an item, whose request is final. An export has a workload together with
// its pods, which count as a part of it, and not at all once they have done their work.
func (c *checker) roleOf(ctx context.Context, it *item, request *policy.Request) (role budget.Role, counts bool) {
	if it.gvk == podKind {
		return budget.Role{Controlled: c.families().controlled.Has(it.ref())}, !readOwnership(it).isFinishedDependent()
	}
	kind := c.workloadKindOf(it)
	if kind == nil || kind.GroupResource() == kinds.PodTemplates {
		return role, true
	}
	role.Pods, role.Idle, role.WasIdle = c.families().pods[it.ref()], pod.IsSuspended(request.Object), pod.IsSuspended(request.OldObject)
	if !role.Idle && kind.CanFinish() && bytes.Contains(it.source.JSON, []byte(`"status"`)) {
		role.Idle, _ = kind.Finished(ctx, it.content())
	}
	if a, ok := c.autoscalers()[it.ref()]; ok && (a.fromZero || kinds.ReplicasField.Get(request.Object) != int64(0)) {
		role.Autoscaler = &a.ReplicaRange
	}
	return role, true
}

// ownership is a part of an object as it is written. Admission would drop the status.
type ownership struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		Phase corev1.PodPhase `json:"phase"`
	} `json:"status"`
}

// readOwnership leaves it empty for an object that has no owner.
func readOwnership(it *item) *ownership {
	o := &ownership{}
	if bytes.Contains(it.source.JSON, []byte(`"ownerReferences"`)) {
		_ = json.Unmarshal(it.source.JSON, o) // The object's result has the error.
	}
	return o
}

func (o *ownership) controller() *metav1.OwnerReference {
	return metav1.GetControllerOfNoCopy(&o.Metadata)
}

func (o *ownership) isFinishedDependent() bool {
	return o.controller() != nil && podutil.IsPodPhaseTerminal(o.Status.Phase)
}

// families has the pods that the workloads of the input control, directly or not.
type families struct {
	controlled sets.Set[objectRef]
	// pods has their names, with those of the context, by the workload that has no controller itself.
	pods map[objectRef][]string
}

func (c *checker) findFamilies() families {
	var members []*item
	add := func(versions []*item) {
		if it := versions[len(versions)-1]; it.gvk == podKind || c.workloadKindOf(it) != nil {
			members = append(members, it)
		}
	}
	for _, versions := range c.files.own.items {
		add(versions)
	}
	for id, versions := range c.context.items {
		if c.files.own.items[id] == nil {
			add(versions)
		}
	}
	read := make([]*ownership, len(members))
	forEach(len(members), func(i int) { read[i] = readOwnership(members[i]) })

	controllers, workloads := map[objectRef]objectRef{}, sets.New[objectRef]()
	for i, it := range members {
		if it.gvk != podKind && it.result != nil {
			workloads.Insert(it.ref())
		}
		owner := read[i].controller()
		if owner == nil {
			continue
		}
		controller := objectRef{it.key.Namespace, owner.Kind, owner.Name}
		controllers[it.ref()] = controller
		// An export may lack the ReplicaSet, whose name tells its Deployment.
		name, ok := strings.CutSuffix(owner.Name, "-"+read[i].Metadata.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		if _, known := controllers[controller]; ok && !known && owner.Kind == "ReplicaSet" {
			controllers[controller] = objectRef{it.key.Namespace, "Deployment", name}
		}
	}

	f := families{sets.New[objectRef](), map[objectRef][]string{}}
	for _, it := range members {
		if root := outermost(it.ref(), controllers); it.gvk == podKind && workloads.Has(root) {
			f.controlled.Insert(it.ref())
			f.pods[root] = append(f.pods[root], it.key.Name)
		}
	}
	return f
}

const maxControllers = 8

// outermost follows an object's controllers to the last. It returns the object itself if they form a cycle.
func outermost(object objectRef, controllers map[objectRef]objectRef) objectRef {
	at := object
	for range maxControllers {
		next, ok := controllers[at]
		if !ok {
			return at
		}
		at = next
	}
	return object
}
