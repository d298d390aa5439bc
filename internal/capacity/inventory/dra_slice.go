package inventory

import (
	"cmp"
	"maps"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/internal/text/clip"
)

// maxFailureBytes keeps a message within the 1,024 bytes of an Event.
const maxFailureBytes = 300

// sliceRecord is all that is kept of a ResourceSlice. It never changes once it is made.
type sliceRecord struct {
	name, driver string
	pool         resourcev1.ResourcePool
	devices      []draDevice
	// counters are what the partitions of the pool's devices share.
	counters []counter
	// verdicts has an entry for each DeviceClass of that selection.
	verdicts         []verdicts
	selectionVersion int
}

type draDevice struct {
	id       structured.DeviceID
	reach    unique.Handle[reach]
	consumes []counter
	tainted  bool
}

// verdicts says which devices of a slice, by their index, a DeviceClass selects.
type verdicts struct {
	class    string
	selected []bool
	// failures has the error for each device on which a selector failed.
	failures map[int]unique.Handle[string]
}

// counter is an amount, in thousandths, of one counter of one counter set.
type counter struct {
	name   counterName
	amount int64
}

type counterName = unique.Handle[[2]string]

// reach says which nodes can use a device. The zero value is none.
type reach struct {
	node string
	all  bool
	// selector is a NodeSelector in protobuf, so that those which are equal are matched once.
	selector string
}

func reachOf(node *string, all *bool, selector *corev1.NodeSelector) unique.Handle[reach] {
	r := reach{node: ptr.Deref(node, ""), all: ptr.Deref(all, false)}
	if selector != nil {
		encoded, _ := selector.Marshal() // It holds only strings.
		r.selector = string(encoded)
	}
	return unique.Make(r)
}

func newSliceRecord(slice *resourcev1.ResourceSlice, selection *selection) *sliceRecord {
	spec := &slice.Spec
	r := &sliceRecord{name: slice.Name, driver: spec.Driver, pool: spec.Pool, selectionVersion: selection.version, devices: make([]draDevice, len(spec.Devices))}
	for _, set := range spec.SharedCounters {
		r.counters = appendCounters(r.counters, set.Name, set.Counters)
	}
	shared := reachOf(spec.NodeName, spec.AllNodes, spec.NodeSelector)
	for i := range spec.Devices {
		d, kept := &spec.Devices[i], &r.devices[i]
		*kept = draDevice{id: structured.MakeDeviceID(spec.Driver, spec.Pool.Name, d.Name), reach: shared, tainted: slices.ContainsFunc(d.Taints, preventsAllocation)}
		if ptr.Deref(spec.PerDeviceNodeSelection, false) {
			kept.reach = reachOf(d.NodeName, d.AllNodes, d.NodeSelector)
		}
		for _, use := range d.ConsumesCounters {
			kept.consumes = appendCounters(kept.consumes, use.CounterSet, use.Counters)
		}
	}
	for name, selectors := range selection.classes {
		r.verdicts = append(r.verdicts, judge(spec, name, selectors))
	}
	slices.SortFunc(r.verdicts, func(a, b verdicts) int { return cmp.Compare(a.class, b.class) })
	return r
}

func appendCounters(to []counter, set string, counters map[string]resourcev1.Counter) []counter {
	to = slices.Grow(to, len(counters))
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		to = append(to, counter{unique.Make([2]string{set, name}), new(counters[name].Value).MilliValue()})
	}
	return to
}

func judge(slice *resourcev1.ResourceSliceSpec, class string, selectors *classSelectors) verdicts {
	v := verdicts{class: class, selected: make([]bool, len(slice.Devices))}
	for i := range slice.Devices {
		var err error
		if v.selected[i], err = selectors.match(slice.Driver, &slice.Devices[i]); err != nil {
			if v.failures == nil {
				v.failures = map[int]unique.Handle[string]{}
			}
			v.failures[i] = unique.Make(clip.To(maxFailureBytes, err.Error()))
		}
	}
	return v
}

// verdictsOf takes a DeviceClass of the slice's selection.
func (s *sliceRecord) verdictsOf(class string) verdicts {
	return s.verdicts[slices.IndexFunc(s.verdicts, func(v verdicts) bool { return v.class == class })]
}
