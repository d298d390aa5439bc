package inventory

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcev1client "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// unservedInterval is how often a cluster that lacks one of DRA's resources is asked for it again.
const unservedInterval = time.Minute

// DRACaches watch the resources of Dynamic Resource Allocation.
type DRACaches struct {
	Classes    *trimcache.Cache[resourcev1.DeviceClass]
	Slices     *trimcache.Cache[resourcev1.ResourceSlice]
	Claims     *trimcache.Cache[resourcev1.ResourceClaim]
	TaintRules *trimcache.Cache[resourcev1.DeviceTaintRule]
}

// NewDRACaches returns caches that are empty while the cluster does not serve their resources.
func NewDRACaches(client resourcev1client.ResourceV1Interface) DRACaches {
	return DRACaches{
		Classes:    trimcache.NewOptional[resourcev1.DeviceClass](client.DeviceClasses(), unservedInterval),
		Slices:     trimcache.NewOptional[resourcev1.ResourceSlice](client.ResourceSlices(), unservedInterval),
		Claims:     trimcache.NewOptional[resourcev1.ResourceClaim](client.ResourceClaims(metav1.NamespaceAll), unservedInterval),
		TaintRules: trimcache.NewOptional[resourcev1.DeviceTaintRule](client.DeviceTaintRules(), unservedInterval),
	}
}

// draInventory holds what DRA drivers publish, and what claims hold of it.
//
// Attributes are most of a ResourceSlice, and are not kept: each device is put to the selectors as
// it arrives, and the slices are listed again when the selectors change.
type draInventory struct {
	classes    *trimcache.Store[resourcev1.DeviceClass, resourcev1.DeviceClass]
	slices     *trimcache.Store[resourcev1.ResourceSlice, sliceRecord]
	claims     *trimcache.Store[resourcev1.ResourceClaim, claimRecord]
	taintRules *trimcache.Store[resourcev1.DeviceTaintRule, resourcev1.DeviceTaintSelector]

	// selection is nil until a DeviceClass serves the resource of a GPUClass.
	selection atomic.Pointer[selection]
	// listSlices also starts the other watches, the first time.
	listSlices func()
}

func newDRAInventory(caches DRACaches, changed func()) *draInventory {
	i := &draInventory{
		classes:    notifyingStore(deviceClassRecord, changed),
		claims:     notifyingStore(newClaimRecord, changed),
		taintRules: notifyingStore(taintRuleRecord, changed),
	}
	i.slices = notifyingStore(func(s *resourcev1.ResourceSlice) *sliceRecord { return newSliceRecord(s, i.selection.Load()) }, changed)
	subscribe := sync.OnceFunc(func() {
		caches.Slices.Subscribe(i.slices)
		caches.Claims.Subscribe(i.claims)
		caches.TaintRules.Subscribe(i.taintRules)
	})
	i.listSlices = func() {
		caches.Slices.Relist()
		subscribe()
	}
	return i
}

func notifyingStore[O, T any](trim func(*O) *T, changed func()) *trimcache.Store[O, T] {
	store := trimcache.NewStore(trim, nil)
	store.OnChange = func(before, after *T) {
		if !reflect.DeepEqual(before, after) {
			changed()
		}
	}
	return store
}

func (i *draInventory) inUse() bool { return i.selection.Load() != nil }

// publishedFor returns the devices that drivers publish for some classes. It reports false until all
// of them have been put to the selectors of those classes.
func (i *draInventory) publishedFor(classes []v1alpha1.GPUClass) (_ *published, listed bool) {
	serving := deviceClassesOf(classes, i.classes.List())
	if len(serving) == 0 {
		return &published{}, true
	}
	current := i.selection.Load()
	if !current.covers(serving) {
		current = newSelection(serving, current)
		i.selection.Store(current)
		i.listSlices()
	}
	if !i.slices.HasSynced() || !i.claims.HasSynced() || !i.taintRules.HasSynced() {
		return nil, false
	}
	records := i.slices.List()
	if slices.ContainsFunc(records, func(s *sliceRecord) bool { return s.selectionVersion != current.version }) {
		return nil, false
	}
	return newPublished(serving, records, i.claims.List(), i.taintRules.List()), true
}

func deviceClassRecord(class *resourcev1.DeviceClass) *resourcev1.DeviceClass {
	return &resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: class.Name, CreationTimestamp: class.CreationTimestamp},
		Spec:       resourcev1.DeviceClassSpec{Selectors: class.Spec.Selectors, ExtendedResourceName: class.Spec.ExtendedResourceName},
	}
}

// claimRecord has the devices that a ResourceClaim holds, whole or in part.
type claimRecord struct{ devices []structured.DeviceID }

func newClaimRecord(claim *resourcev1.ResourceClaim) *claimRecord {
	if claim.Status.Allocation == nil {
		return nil
	}
	r := &claimRecord{}
	for _, result := range claim.Status.Allocation.Devices.Results {
		// Admin access is for monitoring. It takes a device from nobody.
		if !ptr.Deref(result.AdminAccess, false) {
			r.devices = append(r.devices, structured.MakeDeviceID(result.Driver, result.Pool, result.Device))
		}
	}
	return r
}

// taintRuleRecord is nil unless the rule keeps claims off some devices.
func taintRuleRecord(rule *resourcev1.DeviceTaintRule) *resourcev1.DeviceTaintSelector {
	if !preventsAllocation(rule.Spec.Taint) {
		return nil
	}
	return rule.Spec.DeviceSelector
}

func preventsAllocation(taint resourcev1.DeviceTaint) bool {
	return taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
}
