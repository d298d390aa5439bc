package placeholder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=persistentvolumeclaims,verbs=get
// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=persistentvolumes,verbs=get;list
// +kubebuilder:rbac:roleName=usher-reservations,groups=storage.k8s.io,resources=storageclasses,verbs=list

// ErrClaimPending marks a claim that is bound with no regard to its pod, and whose nodes are unknown until then.
var ErrClaimPending = errors.New("is not bound yet")

// Volumes works out which nodes can reach the volumes of a namespace's pods. It reads the cluster's
// classes and volumes at most once, and is safe for concurrent use.
type Volumes struct {
	reader    client.Reader
	namespace string
	classes   func() ([]storagev1.StorageClass, error)
	all       func() ([]corev1.PersistentVolume, error)
}

// NewVolumes returns Volumes that last no longer than ctx.
func NewVolumes(ctx context.Context, reader client.Reader, namespace string) *Volumes {
	return &Volumes{
		reader: reader, namespace: namespace,
		classes: sync.OnceValues(func() ([]storagev1.StorageClass, error) {
			var list storagev1.StorageClassList
			err := reader.List(ctx, &list)
			return list.Items, err
		}),
		all: sync.OnceValues(func() ([]corev1.PersistentVolume, error) {
			var list corev1.PersistentVolumeList
			err := reader.List(ctx, &list)
			return list.Items, err
		}),
	}
}

// Reach says where a pod with some volumes can run.
type Reach struct {
	// Nodes must all match.
	Nodes []*corev1.NodeSelector
	// Unsure names the claims that may turn out to allow fewer.
	Unsure []string
	// Missing names those of them that do not exist, and that no controller makes for the pod.
	Missing []string
}

// Restrict narrows a placeholder to the nodes in reach.
func (r Reach) Restrict(pod *corev1.Pod) error {
	for _, nodes := range r.Nodes {
		if err := requireNodes(&pod.Spec, nodes); err != nil {
			return fmt.Errorf("with the nodes that reach its volumes, %w", err)
		}
	}
	return nil
}

func (r *Reach) add(name string, nodes *corev1.NodeSelector, sure bool) {
	if nodes != nil && !slices.ContainsFunc(r.Nodes, func(other *corev1.NodeSelector) bool { return reflect.DeepEqual(nodes, other) }) {
		r.Nodes = append(r.Nodes, nodes)
	}
	if !sure {
		r.Unsure = append(r.Unsure, name)
	}
}

// Of returns the reach of a pod's volumes. own maps the name of a claim that is the pod's alone to what it is made from.
func (v *Volumes) Of(ctx context.Context, volumes []corev1.Volume, own map[string]*corev1.PersistentVolumeClaim) (reach Reach, _ error) {
	for _, source := range volumes {
		var name string
		var claim *corev1.PersistentVolumeClaim
		shared := false
		switch {
		case source.Ephemeral != nil && source.Ephemeral.VolumeClaimTemplate != nil:
			template := source.Ephemeral.VolumeClaimTemplate
			name, claim = "the ephemeral volume "+source.Name, &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		case source.PersistentVolumeClaim != nil:
			name, claim = source.PersistentVolumeClaim.ClaimName, &corev1.PersistentVolumeClaim{}
			shared = own[name] == nil
			if err := v.reader.Get(ctx, client.ObjectKey{Namespace: v.namespace, Name: name}, claim); apierrors.IsNotFound(err) {
				claim = own[name]
			} else if err != nil {
				return reach, fmt.Errorf("reading PersistentVolumeClaim %s: %w", name, err)
			}
		default:
			continue
		}
		if claim == nil {
			reach.add(name, nil, false)
			reach.Missing = append(reach.Missing, name)
			continue
		}
		nodes, sure, err := v.nodesOf(ctx, claim, shared)
		if err != nil {
			return reach, err
		}
		reach.add(name, nodes, sure)
	}
	return reach, nil
}

// nodesOf follows the scheduler's rules for a claim, which has no resource version if it is yet to be made. The
// first pod to use a shared one decides where its volume is, for all the others.
func (v *Volumes) nodesOf(ctx context.Context, claim *corev1.PersistentVolumeClaim, shared bool) (_ *corev1.NodeSelector, sure bool, _ error) {
	if name := claim.Spec.VolumeName; name != "" {
		var bound corev1.PersistentVolume
		err := v.reader.Get(ctx, client.ObjectKey{Name: name}, &bound)
		if client.IgnoreNotFound(err) != nil {
			return nil, false, fmt.Errorf("reading PersistentVolume %s: %w", name, err)
		}
		return ptr.Deref(bound.Spec.NodeAffinity, corev1.VolumeNodeAffinity{}).Required, err == nil, nil
	}
	if node := claim.Annotations[volume.AnnSelectedNode]; node != "" {
		return onlyNode(node), true, nil
	}
	classes, err := v.classes()
	if err != nil {
		return nil, false, fmt.Errorf("listing StorageClasses: %w", err)
	}
	class := classOf(claim, classes)
	waits := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	switch {
	case !waits && claim.ResourceVersion != "":
		return nil, false, fmt.Errorf("PersistentVolumeClaim %s %w, and its volume will decide the nodes", claim.Name, ErrClaimPending)
	case class == nil:
		return nil, false, nil
	case class.Provisioner != volume.NotSupportedProvisioner:
		return allowedNodes(class), waits && !shared, nil
	}
	all, err := v.all()
	if err != nil {
		return nil, false, fmt.Errorf("listing PersistentVolumes: %w", err)
	}
	// Nothing holds one of these for the pod.
	return nodesWithFreeVolumes(claim, class.Name, all), false, nil
}

// classOf returns the class that a claim names, or else the default, which is the newest that says so.
func classOf(claim *corev1.PersistentVolumeClaim, classes []storagev1.StorageClass) (found *storagev1.StorageClass) {
	name := volume.GetPersistentVolumeClaimClass(claim)
	for i := range classes {
		class := &classes[i]
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		switch {
		case class.Name == name:
			return class
		case !isDefault || volume.PersistentVolumeClaimHasClass(claim):
		case found == nil || cmp.Or(class.CreationTimestamp.Compare(found.CreationTimestamp.Time), cmp.Compare(found.Name, class.Name)) > 0:
			found = class
		}
	}
	return found
}

func allowedNodes(class *storagev1.StorageClass) *corev1.NodeSelector {
	if len(class.AllowedTopologies) == 0 {
		return nil
	}
	nodes := &corev1.NodeSelector{}
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, label := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: label.Key, Operator: corev1.NodeSelectorOpIn, Values: label.Values})
		}
		addAlternative(nodes, term)
	}
	return nodes
}

// nodesWithFreeVolumes returns the nodes that reach a volume which claim could be bound to.
func nodesWithFreeVolumes(claim *corev1.PersistentVolumeClaim, class string, all []corev1.PersistentVolume) *corev1.NodeSelector {
	claim = claim.DeepCopy()
	claim.Spec.StorageClassName = &class
	nodes := &corev1.NodeSelector{}
	for i := range all {
		free := &all[i]
		// This asks as the volume controller does, for which a volume's nodes do not matter.
		match, err := volume.FindMatchingVolume(claim, []*corev1.PersistentVolume{free}, nil, nil, false, true)
		if err != nil || match == nil || !volume.CheckAccessModes(claim, free) {
			continue
		}
		if free.Spec.NodeAffinity == nil || free.Spec.NodeAffinity.Required == nil {
			return nil
		}
		for _, term := range free.Spec.NodeAffinity.Required.NodeSelectorTerms {
			addAlternative(nodes, term)
		}
	}
	if len(nodes.NodeSelectorTerms) == 0 {
		return nil // A placeholder that matched no node would go on waiting after a volume has come.
	}
	return nodes
}

// addAlternative joins the terms that list values of the same label, as there may be one for each node.
func addAlternative(nodes *corev1.NodeSelector, term corev1.NodeSelectorTerm) {
	isList := func(t corev1.NodeSelectorTerm) bool {
		return len(t.MatchFields) == 0 && len(t.MatchExpressions) == 1 && t.MatchExpressions[0].Operator == corev1.NodeSelectorOpIn
	}
	for _, other := range nodes.NodeSelectorTerms {
		if isList(term) && isList(other) && term.MatchExpressions[0].Key == other.MatchExpressions[0].Key {
			values := &other.MatchExpressions[0].Values
			for _, value := range term.MatchExpressions[0].Values {
				if i, found := slices.BinarySearch(*values, value); !found {
					*values = slices.Insert(*values, i, value)
				}
			}
			return
		}
	}
	term = *term.DeepCopy()
	if isList(term) {
		slices.Sort(term.MatchExpressions[0].Values)
	}
	nodes.NodeSelectorTerms = append(nodes.NodeSelectorTerms, term)
}

func onlyNode(name string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}},
	}}}
}
