package inventory

import (
	"cmp"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/structured"
)

// published is what DRA drivers offer at one pass. Its zero value has no devices.
type published struct {
	serving servingClasses
	// pools are those from which the scheduler would allocate.
	pools      []devicePool
	claimed    sets.Set[structured.DeviceID]
	taintRules []*resourcev1.DeviceTaintSelector
	// reached has the nodes that can use each device. locate fills it.
	reached map[unique.Handle[reach]][]*record
}

// devicePool has the slices of a pool's newest generation, in the order of their names.
type devicePool []*sliceRecord

func newPublished(serving servingClasses, records []*sliceRecord, claims []*claimRecord, taintRules []*resourcev1.DeviceTaintSelector) *published {
	p := &published{serving: serving, claimed: sets.New[structured.DeviceID](), taintRules: taintRules}
	for _, claim := range claims {
		p.claimed.Insert(claim.devices...)
	}
	pools := map[[2]string]devicePool{}
	for _, s := range records {
		key := [2]string{s.driver, s.pool.Name}
		switch known := pools[key]; {
		case known == nil || s.pool.Generation > known[0].pool.Generation:
			pools[key] = devicePool{s}
		case s.pool.Generation == known[0].pool.Generation:
			pools[key] = append(known, s)
		}
	}
	for _, pool := range pools {
		slices.SortFunc(pool, func(a, b *sliceRecord) int { return cmp.Compare(a.name, b.name) })
		if pool.usable() {
			p.pools = append(p.pools, pool)
		}
	}
	return p
}

// usable reports whether the pool has all of its slices, and no device twice.
func (pool devicePool) usable() bool {
	seen := sets.New[structured.DeviceID]()
	for _, s := range pool {
		for _, d := range s.devices {
			if seen.Has(d.id) {
				return false
			}
			seen.Insert(d.id)
		}
	}
	return int64(len(pool)) == pool[0].pool.ResourceSliceCount
}

// tainted reports whether a device's driver or a DeviceTaintRule keeps claims off it.
func (p *published) tainted(d *draDevice) bool {
	allows := func(want *string, got string) bool { return want == nil || *want == got }
	return d.tainted || slices.ContainsFunc(p.taintRules, func(rule *resourcev1.DeviceTaintSelector) bool {
		return allows(rule.Driver, d.id.Driver.String()) && allows(rule.Pool, d.id.Pool.String()) && allows(rule.Device, d.id.Device.String())
	})
}

// locate finds the nodes that can use each device.
func (p *published) locate(nodes []*record) {
	p.reached = map[unique.Handle[reach]][]*record{unique.Make(reach{all: true}): nodes}
	selectors := map[unique.Handle[reach]]*corev1.NodeSelector{}
	for _, pool := range p.pools {
		for _, s := range pool {
			for _, d := range s.devices {
				if encoded := d.reach.Value().selector; encoded != "" && selectors[d.reach] == nil {
					selectors[d.reach] = &corev1.NodeSelector{}
					_ = selectors[d.reach].Unmarshal([]byte(encoded)) // reachOf encoded it.
				}
			}
		}
	}
	keys, matchers := sets.New[string](), map[unique.Handle[reach]]*nodeaffinity.LazyErrorNodeSelector{}
	for r, selector := range selectors {
		matchers[r] = nodeaffinity.NewLazyErrorNodeSelector(selector)
		for _, term := range selector.NodeSelectorTerms {
			for _, e := range term.MatchExpressions {
				keys.Insert(e.Key)
			}
		}
	}
	for _, node := range nodes {
		p.reached[unique.Make(reach{node: node.node})] = []*record{node}
		if len(matchers) == 0 {
			continue
		}
		object := node.withLabels(keys)
		for r, matcher := range matchers {
			// A term that cannot be parsed matches no node.
			if matches, _ := matcher.Match(object); matches {
				p.reached[r] = append(p.reached[r], node)
			}
		}
	}
}

// withLabels returns a Node that has the record's name, and its labels with these keys.
func (r *record) withLabels(keys sets.Set[string]) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.node, Labels: map[string]string{}}}
	for _, l := range r.labels {
		if pair := l.Value(); keys.Has(pair[0]) {
			node.Labels[pair[0]] = pair[1]
		}
	}
	return node
}
