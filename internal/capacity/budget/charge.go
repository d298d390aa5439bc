package budget

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
)

// Charge is what an object holds against budgets, in the object's own words. A Usage works out what
// its claims and the cluster's classes make of that.
type Charge struct {
	// Resources is nil for an object that does not count.
	Resources corev1.ResourceList
	// Placement says where a pod can get its devices, and Placed where a request can get some of its.
	Placement *device.Placement
	Placed    []PlacedDevices
	// Request names the ProvisioningRequest that a pod consumes.
	Request string
	Claims  []Claim
	// Unbounded are the DeviceClasses of which the object asks for every device.
	Unbounded []corev1.ResourceName
	// Seconds is the most that it can last, if it says.
	Seconds int64
	// Gated means that a pod waits behind someone else's scheduling gate, and so holds nothing yet.
	Gated bool
	// Bound means that a pod has a node.
	Bound bool
	// GeneratedFor is the UID of the pod for which a claim was made from a template.
	GeneratedFor types.UID
}

// PlacedDevices are devices that must come from certain nodes. They are stored in a request's Record.
type PlacedDevices struct {
	Resources corev1.ResourceList `json:"resources"`
	Placement *device.Placement   `json:"placement"`
}

// Claim is an object's reference to DRA devices. A shared one is stored in a request's Record.
type Claim struct {
	// Name is that of the ResourceClaim. With a Template, it is empty until the claim has been made.
	Name string `json:"name"`
	// Template is empty for a claim that pods can share.
	Template string `json:"-"`
	// Placement is that of the pods of a request that name the claim.
	Placement *device.Placement `json:"placement,omitempty"`
}

// HasDevices reports whether the charge may have any device.
func (c *Charge) HasDevices() bool { return len(c.Claims) > 0 || c.asksFor(device.Is) }

// NeedsClasses reports whether it takes the cluster's classes to tell what the charge means to a budget.
func (c *Charge) NeedsClasses(b *v1alpha1.Budget) bool {
	return LimitsDevices(b) && (len(c.Claims) > 0 || c.asksFor(isDeviceClass)) || LimitsClasses(b) && c.HasDevices()
}

// MayCountIn reports whether the charge could have anything that a budget limits.
func (c *Charge) MayCountIn(b *v1alpha1.Budget) bool {
	return c.NeedsClasses(b) || limitsAny(b, func(name corev1.ResourceName) bool { return isPositive(c.Resources[name]) })
}

func (c *Charge) asksFor(matches func(corev1.ResourceName) bool) bool {
	for name, quantity := range c.Resources {
		if matches(name) && isPositive(quantity) {
			return true
		}
	}
	return false
}

// Key names an object.
type Key struct{ Resource, Namespace, Name string }

func keyOf(p *v1alpha1.PendingCharge) Key { return Key{p.Resource, p.Namespace, p.Name} }

// Holder is a stored object and its charge.
type Holder struct {
	Key
	Charge
	UID     types.UID
	Version v1alpha1.ResourceVersion
	// Workload is what a user knows a pod by: its controller, or else the pod itself. Of requests, only a gang's has one,
	// and of Proxies a pool's member.
	Workload Reference
	// Owners are those of a request.
	Owners []metav1.OwnerReference

	// An object that holds nothing may have something to say about others: a namespace its labels,
	// and a class or a node its entry in the catalog.
	labels map[string]string
	edit   device.Edit
	// resolved is the Charge as the Usage that has the holder counts it.
	resolved resolved
}

// Reference names an object within a namespace.
type Reference struct{ Kind, Name string }

// NewHolder returns the holder of an object that holds nothing.
func NewHolder(resource string, object metav1.Object) Holder {
	return Holder{
		Key: Key{resource, object.GetNamespace(), object.GetName()},
		UID: object.GetUID(), Version: v1alpha1.ResourceVersion(object.GetResourceVersion()),
	}
}
