package check

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// cluster is the scopes that are known to go to one cluster. It may yet be the same as another.
type cluster struct {
	objects index
	// destination is that of the deployments among its targets, if there are any.
	destination string
	// conflicts keeps the results of conflictWith.
	conflicts sync.Map
}

func newCluster() *cluster { return &cluster{objects: newIndex()} }

func (c *cluster) add(it *item) {
	c.objects.add(it)
	if c.destination == "" {
		c.destination = it.source.Target.Destination
	}
}

// isAlternativeTo reports whether two scopes cannot be meant for one cluster, as staging and production cannot.
func (v *fileView) isAlternativeTo(other *fileView) bool {
	return v.hasOtherDestinationThan(other) || v.conflictWith(other) != nil
}

func (v *fileView) hasOtherDestinationThan(other *fileView) bool {
	mine, theirs := v.cluster.destination, other.cluster.destination
	return !v.isPlain && !other.isPlain && mine != "" && theirs != "" && mine != theirs
}

// conflictWith returns an object that the clusters of two scopes both get, or nil. Only one that is cluster-scoped,
// and the same in both, may be shared.
func (v *fileView) conflictWith(other *fileView) *identity {
	if v.isPlain || other.isPlain || v.cluster == other.cluster {
		return nil
	}
	if known, ok := v.cluster.conflicts.Load(other.cluster); ok {
		return known.(*identity)
	}
	few, many := v.cluster.objects.items, other.cluster.objects.items
	if len(few) > len(many) {
		few, many = many, few
	}
	var first *identity
	for id, items := range few {
		others := many[id]
		if others != nil && (first == nil || id.String() < first.String()) && (id.Namespace != "" || items[0].digest() != others[0].digest()) {
			first = &id
		}
	}
	v.cluster.conflicts.Store(other.cluster, first)
	return first
}

// noteWithheldPolicies points out each policy of the input that some scope goes without, only because it was taken for
// another cluster by an object that the two have in common.
func (r *run) noteWithheldPolicies() {
	notes := map[string]string{}
	for _, kind := range sourceKinds {
		for _, id := range r.input.list(kind, "") {
			home := r.input.items[id][0].scope
			for _, c := range r.scopes {
				// Deployments say where they go.
				if notes[id.String()] != "" || r.policies[id.String()] != nil || c.files.cluster.destination != "" && home.files.cluster.destination != "" {
					continue
				}
				if conflict := c.files.conflictWith(home.files); conflict != nil && len(c.files.inInput(id)) == 0 {
					notes[id.String()] = fmt.Sprintf("%s of %s is not applied to %s: both deploy %s, and so are taken for different clusters; if they are not, name it with --policies",
						id, home.name, c.name, conflict)
				}
			}
		}
	}
	r.report.Notes = append(r.report.Notes, slices.Sorted(maps.Values(notes))...)
}
