package apiserver

import (
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// The stand-ins for what a cluster picks. The addresses are from the ranges for documentation.
const (
	standInIPv4   = "192.0.2.1"
	standInIPv6   = "2001:db8::1"
	standInVolume = "pvc-" + string(fixedUID)
)

var (
	typeField          = fieldpath.MustParse("spec.type")
	clusterIPField     = fieldpath.MustParse("spec.clusterIP")
	clusterIPsField    = fieldpath.MustParse("spec.clusterIPs")
	familiesField      = fieldpath.MustParse("spec.ipFamilies")
	portsField         = fieldpath.MustParse("spec.ports")
	nodePortsField     = fieldpath.MustParse("spec.ports[*].nodePort")
	allocatesField     = fieldpath.MustParse("spec.allocateLoadBalancerNodePorts")
	trafficPolicyField = fieldpath.MustParse("spec.externalTrafficPolicy")
	healthPortField    = fieldpath.MustParse("spec.healthCheckNodePort")
	volumeNameField    = fieldpath.MustParse("spec.volumeName")
	storageClassField  = fieldpath.MustParse("spec.storageClassName")
	requestsField      = fieldpath.MustParse("spec.resources.requests")
	accessModesField   = fieldpath.MustParse("spec.accessModes")
	statusField        = fieldpath.MustParse("status")
	conditionsField    = fieldpath.MustParse("status.conditions")
)

// Settle returns a new object, as Prepare gave it, the way a cluster would hold it a while later: a Service with
// its addresses and ports, a claim bound at its size, a CRD established.
//
// next, which may be nil, is about to replace it. If that states a value which the cluster has picked and which
// cannot change, it is taken to be right, and its field is among the guesses.
func (k Kind) Settle(object, next map[string]any) (settled map[string]any, guesses []fieldpath.Path) {
	s := &settling{object: object, next: next}
	switch k.GVK.GroupKind().String() {
	case "Service":
		s.allocateAddresses()
		s.allocatePorts()
	case "PersistentVolumeClaim":
		s.pick(volumeNameField, standInVolume)
		s.pick(storageClassField, nil)
		s.set(statusField, map[string]any{"phase": string(corev1.ClaimBound), "capacity": requestsField.Get(object), "accessModes": accessModesField.Get(object)})
	case "CustomResourceDefinition.apiextensions.k8s.io":
		s.set(conditionsField, []any{map[string]any{"type": "Established", "status": "True"}})
	}
	return s.object, s.guesses
}

type settling struct {
	object, next map[string]any
	guesses      []fieldpath.Path
}

func (s *settling) set(field fieldpath.Path, value any) { s.object = field.With(s.object, value) }

// pick fills in a field that was left to the cluster.
func (s *settling) pick(field fieldpath.Path, standIn any) {
	switch stated := field.Get(s.next); {
	case field.Get(s.object) != nil:
	case stated != nil && stated != corev1.ClusterIPNone:
		s.set(field, stated)
		s.guesses = append(s.guesses, field)
	case standIn != nil:
		s.set(field, standIn)
	}
}

func (s *settling) allocateAddresses() {
	if typeField.Get(s.object) == string(corev1.ServiceTypeExternalName) {
		return
	}
	if families, _ := familiesField.Get(s.object).([]any); len(families) > 0 && families[0] == string(corev1.IPv6Protocol) {
		s.pick(clusterIPField, standInIPv6)
	}
	s.pick(clusterIPField, standInIPv4)
	address, _ := clusterIPField.Get(s.object).(string)
	if addresses, _ := clusterIPsField.Get(s.object).([]any); len(addresses) == 0 {
		s.set(clusterIPsField, []any{address})
	}
	if family := corev1.IPv4Protocol; familiesField.Get(s.object) == nil {
		if strings.Contains(address, ":") {
			family = corev1.IPv6Protocol
		}
		s.set(familiesField, []any{string(family)})
	}
}

func (s *settling) allocatePorts() {
	taken := map[any]bool{}
	for _, object := range []map[string]any{s.object, s.next} {
		for _, at := range append(nodePortsField.Expand(object), healthPortField) {
			taken[at.Get(object)] = true
		}
	}
	last := int64(firstNodePort)
	free := func() int64 {
		last++
		for taken[last] {
			last++
		}
		return last
	}
	isBalanced := typeField.Get(s.object) == string(corev1.ServiceTypeLoadBalancer)
	if typeField.Get(s.object) == string(corev1.ServiceTypeNodePort) || isBalanced && allocatesField.Get(s.object) != false {
		ports, _ := portsField.Get(s.object).([]any)
		for i := range ports {
			if at := portsField.At(i).Child("nodePort"); at.Get(s.object) == nil {
				s.set(at, free())
			}
		}
	}
	if isBalanced && trafficPolicyField.Get(s.object) == string(corev1.ServiceExternalTrafficPolicyLocal) {
		s.pick(healthPortField, free())
	}
}

// Convert returns an object in another version of its kind. It fails where that takes a CRD or a cluster's webhook.
func (s *Server) Convert(object map[string]any, from, to Kind) (map[string]any, error) {
	if from.GVK == to.GVK {
		return object, nil
	}
	if from.IsBuiltIn() && to.IsBuiltIn() {
		internal, err := from.read(object)
		if err != nil {
			return nil, err
		}
		return to.write(internal)
	}
	if _, sameShape := s.Convertible(from.Resource, to.GVK.Version); !sameShape {
		return nil, fmt.Errorf("only a cluster can convert it from %s to %s", from.GVK.Version, to.GVK.Version)
	}
	object = maps.Clone(object)
	object["apiVersion"] = to.GVK.GroupVersion().String()
	return object, nil
}
