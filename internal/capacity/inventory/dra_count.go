package inventory

import (
	"fmt"
	"maps"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// driverCounts are the numbers of one class's DRA devices.
type driverCounts struct {
	// A device that several nodes can use is once in total and free, and in freeOn for each node.
	total, free int64
	freeOn      map[*record]int64
	// claimedOn has what claims hold on a node whose devices are counted through its device plugin.
	claimedOn map[*record]int64
	// devices are all that the class counts, in either way.
	devices []*draDevice
	failure string
}

// driverCounter works out the driverCounts of one class.
type driverCounter struct {
	driverCounts
	dra         *published
	deviceClass string
	// The class's nodes are in one of these. The scheduler serves a resource from a device plugin
	// where there is one, and a driver on the same node is taken to publish the same devices.
	withPlugin, withoutPlugin sets.Set[*record]
	inReach                   map[unique.Handle[reach]]bool
	freeIn                    map[unique.Handle[reach]]int64
}

// count returns the numbers of the devices that serve a resource on some nodes.
func (p *published) count(resource corev1.ResourceName, nodes []*record) driverCounts {
	class := p.serving[resource]
	if class == nil {
		return driverCounts{}
	}
	c := driverCounter{
		driverCounts: driverCounts{freeOn: map[*record]int64{}, claimedOn: map[*record]int64{}},
		dra:          p, deviceClass: class.Name, withPlugin: sets.New[*record](), withoutPlugin: sets.New[*record](),
		inReach: map[unique.Handle[reach]]bool{}, freeIn: map[unique.Handle[reach]]int64{},
	}
	for _, node := range nodes {
		if node.count(resource) > 0 {
			c.withPlugin.Insert(node)
		} else {
			c.withoutPlugin.Insert(node)
		}
	}
	for _, pool := range p.pools {
		c.countPool(pool)
	}
	for r, free := range c.freeIn {
		for _, node := range p.reached[r] {
			c.freeOn[node] += free
		}
	}
	return c.driverCounts
}

// countPool counts partitions that overlap only as far as they fit side by side, taken in the
// scheduler's order.
func (c *driverCounter) countPool(pool devicePool) {
	whenEmpty := counters{}
	for _, s := range pool {
		for _, shared := range s.counters {
			whenEmpty[shared.name] = shared.amount
		}
	}
	left := maps.Clone(whenEmpty)
	for _, s := range pool {
		for _, d := range s.devices {
			if len(d.consumes) > 0 && c.dra.claimed.Has(d.id) {
				left.subtract(d.consumes)
			}
		}
	}
	var fit, claimed, free int64
	for _, d := range c.pick(pool) {
		if whenEmpty.take(d.consumes) {
			fit++
		}
		if c.dra.claimed.Has(d.id) {
			claimed++
		} else if left.take(d.consumes) {
			free++
			c.freeIn[d.reach]++
		}
	}
	c.total, c.free = c.total+max(fit, claimed+free), c.free+free
}

// pick returns the devices of a pool that a pod of the class could get from their driver. It notes
// those that a device plugin offers instead, and the failures of selectors.
func (c *driverCounter) pick(pool devicePool) (picked []*draDevice) {
	for _, s := range pool {
		verdicts := s.verdictsOf(c.deviceClass)
		for i := range s.devices {
			d := &s.devices[i]
			if failure, failed := verdicts.failures[i]; failed && c.reaches(d) {
				c.fail(s.driver, failure.Value())
			}
			if !verdicts.selected[i] {
				continue
			}
			if nodes := c.dra.reached[d.reach]; len(nodes) == 1 && c.withPlugin.Has(nodes[0]) {
				c.devices = append(c.devices, d)
				if c.dra.claimed.Has(d.id) {
					c.claimedOn[nodes[0]]++
				}
			} else if c.reaches(d) && !c.dra.tainted(d) {
				picked = append(picked, d)
			}
		}
	}
	c.devices = append(c.devices, picked...)
	return picked
}

// reaches reports whether a node of the class that has no device plugin can use a device.
func (c *driverCounter) reaches(d *draDevice) bool {
	reaches, known := c.inReach[d.reach]
	if !known {
		reaches = slices.ContainsFunc(c.dra.reached[d.reach], c.withoutPlugin.Has)
		c.inReach[d.reach] = reaches
	}
	return reaches
}

// fail keeps the message that sorts first, so that status settles.
func (c *driverCounter) fail(driver, cause string) {
	message := fmt.Sprintf("DeviceClass %s fails on devices of the driver %s, which are not counted: %s; "+
		"have the selector check the driver and the attribute first", c.deviceClass, driver, cause)
	if c.failure == "" || message < c.failure {
		c.failure = message
	}
}

// counters has what is left of a pool's shared counters.
type counters map[counterName]int64

func (c counters) subtract(amounts []counter) {
	for _, used := range amounts {
		c[used.name] -= used.amount
	}
}

// take subtracts the amounts if all of them are there.
func (c counters) take(amounts []counter) bool {
	if slices.ContainsFunc(amounts, func(needed counter) bool { return c[needed.name] < needed.amount }) {
		return false
	}
	c.subtract(amounts)
	return true
}
