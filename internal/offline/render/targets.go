package render

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

const (
	// bootstrapFolder is where `flux bootstrap` keeps Flux itself, inside the cluster's folder.
	bootstrapFolder = "flux-system"
	// localCluster is the Destination of what a deployer applies to the cluster that it runs in.
	localCluster = "in-cluster"
)

// placeRoots gives each accepted root its Target. A folder with Applications that nothing deploys is taken for
// a cluster, along with the plain files in and below it. If two of its files declare one name, each is a cluster.
func (s *survey) placeRoots() {
	declaredIn, split := map[string]map[Ref]*root{}, map[string]bool{}
	for _, top := range s.accepted {
		folder := top.part.Parent().Real
		for _, n := range top.nodes {
			if n.role != Application || !top.part.IsFile() {
				continue
			}
			if declaredIn[folder] == nil {
				declaredIn[folder] = map[Ref]*root{}
			}
			ref := s.refOf(n.object, manifest.Target{})
			split[folder] = split[folder] || declaredIn[folder][ref] != nil && declaredIn[folder][ref] != top
			declaredIn[folder][ref] = top
		}
	}
	for _, top := range s.accepted {
		name := path.Clean(top.part.Name)
		switch {
		case top.part.Renderer() != nil && path.Base(name) == bootstrapFolder && len(top.nodes) > 0:
			top.target = manifest.Target{Name: name, Scope: path.Dir(name), Cluster: path.Dir(name)}
		case top.part.Renderer() != nil:
			top.target = manifest.Target{Name: name, Scope: name, Cluster: name}
		case !top.part.IsFile():
		case len(top.nodes) > 0 && split[top.part.Parent().Real]:
			top.target = manifest.Target{Scope: name, Cluster: name}
		default:
			folder := top.part.Parent()
			for declaredIn[folder.Real] == nil && folder.Parent().Real != folder.Real {
				folder = folder.Parent()
			}
			if top.target = (manifest.Target{}); declaredIn[folder.Real] != nil && !split[folder.Real] {
				top.target = manifest.Target{Scope: folder.Name, Cluster: folder.Name}
			}
		}
	}
}

// newTarget returns the Target of the node's deployment.
func (n *node) newTarget() manifest.Target {
	d := n.deployment
	t := manifest.Target{
		Name: n.ref.String(), Cluster: cmp.Or(d.Destination, n.home.Cluster), Destination: cmp.Or(d.Destination, n.home.Destination),
		Namespace: d.Namespace, RequiresNamespace: d.Namespace == "", CreatesNamespace: d.CreatesNamespace, IsDeployed: true, Force: d.Force, NoPrune: d.NoPrune,
	}
	if t.Scope = t.Cluster; n.role == Application {
		t.Destination = cmp.Or(t.Destination, localCluster)
	}
	if n.home.Cluster != "" && n.home.Cluster != "." {
		t.Name += " of " + n.home.Cluster
	}
	return t
}

// separateConflicts gives a scope of its own to each deployment that has its own version of an object which
// another brings to the cluster too. Its objects are then judged by that version, and the others' by neither.
// Two that surely fight over a namespaced object stay in one scope, where that is a finding.
func (s *survey) separateConflicts() {
	separate := map[*node]bool{}
	for ref, members := range s.objects {
		if len(members) < 2 {
			continue
		}
		first := map[string]member{}
		for _, m := range members {
			other, seen := first[m.cluster]
			if !seen {
				first[m.cluster] = m
			} else if m.node != other.node && (ref.Namespace == "" || m.node.top() != other.node.top()) && !same(m.object, other.object) {
				separate[m.node], separate[other.node] = true, true
				m.object.Warnings = append(slices.Clip(m.object.Warnings),
					fmt.Sprintf("differs from the %s of this name %s, and one cluster can hold only one of them; remove or rename one", m.object.Kind, other.place()))
			}
		}
	}
	for _, top := range s.accepted {
		for _, n := range top.tree {
			if separate[n] {
				n.target.Scope = n.target.Name
			} else if n.parent != nil && n.parent.target.Cluster == n.target.Cluster {
				n.target.Scope = n.parent.target.Scope
			}
			n.deployment.SetTarget(n.target)
		}
	}
}
