package apiserver

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	serviceutil "k8s.io/kubernetes/pkg/api/service"
	"k8s.io/kubernetes/pkg/apis/core"
)

// The node ports of a cluster that does not set --service-node-port-range.
const firstNodePort, lastNodePort = 30000, 32767

// allocate does what the storage of Services does before their strategy, which is bound to etcd and
// to the cluster's allocators. It keeps what old was given, and leaves out new addresses, families and
// node ports. Call release after validation.
func (r *request) allocate(service, old *core.Service) (release func()) {
	spec := &service.Spec
	if spec.Type != core.ServiceTypeExternalName {
		keepAddresses(spec, &old.Spec)
		r.checkFamilyPolicy(spec)
	} else if spec.ClusterIP != "" && len(spec.ClusterIPs) == 0 {
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
	if hasNodePorts(spec) && hasNodePorts(&old.Spec) {
		keepNodePorts(spec.Ports, old.Spec.Ports)
	}
	for i, port := range spec.Ports {
		if port.NodePort != 0 && (port.NodePort < firstNodePort || port.NodePort > lastNodePort) && !usesNodePort(old.Spec.Ports, port.NodePort) {
			r.AddWarning("", fmt.Sprintf("spec.ports[%d].nodePort: a cluster refuses %d unless it has changed the range %d-%d", i, port.NodePort, firstNodePort, lastNodePort))
		}
	}
	if !serviceutil.NeedsHealthCheck(service) {
		return func() {}
	}
	// Validation requires this port, so it gets one for that long.
	known := cmp.Or(spec.HealthCheckNodePort, old.Spec.HealthCheckNodePort)
	spec.HealthCheckNodePort = cmp.Or(known, lastNodePort)
	old.Spec.HealthCheckNodePort = cmp.Or(old.Spec.HealthCheckNodePort, spec.HealthCheckNodePort)
	return func() { spec.HealthCheckNodePort = known }
}

func keepAddresses(spec, old *core.ServiceSpec) {
	spec.ClusterIP = cmp.Or(spec.ClusterIP, old.ClusterIP)
	if len(spec.ClusterIPs) == 0 {
		spec.ClusterIPs = old.ClusterIPs
	}
	// Most clients know only the first address.
	if spec.ClusterIP != old.ClusterIP && slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = old.IPFamilies
	}
	policy := core.IPFamilyPolicySingleStack
	if isHeadlessWithoutSelector(spec) {
		policy = core.IPFamilyPolicyRequireDualStack
	}
	spec.IPFamilyPolicy = cmp.Or(spec.IPFamilyPolicy, old.IPFamilyPolicy, &policy)
	if *spec.IPFamilyPolicy != core.IPFamilyPolicySingleStack {
		return
	}
	// Going back to one stack gives up the second address.
	if len(old.ClusterIPs) > 1 && slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
		spec.ClusterIPs = spec.ClusterIPs[:1]
	}
	if len(old.IPFamilies) > 1 && slices.Equal(spec.IPFamilies, old.IPFamilies) {
		spec.IPFamilies = spec.IPFamilies[:1]
	}
}

func (r *request) checkFamilyPolicy(spec *core.ServiceSpec) {
	for what, count := range map[string]int{"cluster IPs": len(spec.ClusterIPs), "IP families": len(spec.IPFamilies)} {
		if count == 2 && *spec.IPFamilyPolicy == core.IPFamilyPolicySingleStack {
			r.errs = append(r.errs, field.Invalid(field.NewPath("spec", "ipFamilyPolicy"), spec.IPFamilyPolicy,
				"must be 'RequireDualStack' or 'PreferDualStack' when multiple "+what+" are specified"))
		}
	}
}

func isHeadlessWithoutSelector(spec *core.ServiceSpec) bool {
	return spec.ClusterIP == core.ClusterIPNone && len(spec.Selector) == 0
}

func hasNodePorts(spec *core.ServiceSpec) bool {
	allocates := spec.AllocateLoadBalancerNodePorts == nil || *spec.AllocateLoadBalancerNodePorts
	return spec.Type == core.ServiceTypeNodePort || spec.Type == core.ServiceTypeLoadBalancer && allocates
}

func keepNodePorts(ports, old []core.ServicePort) {
	stated := slices.Clone(ports)
	for i, port := range ports {
		at := slices.IndexFunc(old, func(p core.ServicePort) bool { return p.Name == port.Name })
		if port.NodePort == 0 && at >= 0 && !usesNodePort(stated, old[at].NodePort) {
			ports[i].NodePort = old[at].NodePort
		}
	}
}

func usesNodePort(ports []core.ServicePort, number int32) bool {
	return slices.ContainsFunc(ports, func(p core.ServicePort) bool { return p.NodePort == number })
}
