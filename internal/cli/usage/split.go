package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gopkg.in/inf.v0"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
)

// Item is what was used. No hour belongs to two.
type Item struct {
	Resource corev1.ResourceName `json:"resource"`
	// Class is a device's GPUClass or a proxy's provider. It is empty if there is none.
	Class string `json:"class"`
}

// catalog relates the names under which a record has one device.
type catalog struct {
	gpuClasses map[string]*v1alpha1.GPUClassSpec
	// extendedNames maps each DeviceClass to its extendedResourceName, or to "".
	extendedNames map[string]corev1.ResourceName

	// unknown has the classes that records name and the catalog lacks. overlapping has those that lost hours to another.
	unknown, overlapping sets.Set[string]
}

func newCatalog() *catalog {
	return &catalog{map[string]*v1alpha1.GPUClassSpec{}, map[string]corev1.ResourceName{}, sets.New[string](), sets.New[string]()}
}

// price is that of an hour of an item. The currency is empty if it has none.
func (c *catalog) price(item Item) (perHour Decimal, currency string) {
	class := c.gpuClasses[item.Class]
	if item.Resource == v1alpha1.ResourceProxies || class == nil || class.Price == nil {
		return Decimal{}, ""
	}
	value, ok := new(inf.Dec).SetString(class.Price.PerHour)
	if !ok {
		return Decimal{}, ""
	}
	return Decimal{value}, cmp.Or(class.Price.Currency, defaultCurrency)
}

const defaultCurrency = "USD"

// split turns a row, which has each device under all of its names, into items that have it once.
func (c *catalog) split(row corev1.ResourceList) map[Item]resource.Quantity {
	// rest has what no class has taken of each resource.
	rest, items := corev1.ResourceList{}, map[Item]resource.Quantity{}
	var gpuClasses, deviceClasses, providers []string
	for _, name := range slices.Sorted(maps.Keys(row)) {
		if class, ok := device.GPUClassOf(name); ok {
			gpuClasses = append(gpuClasses, class)
		} else if class, ok := device.ClassOf(name); ok {
			deviceClasses = append(deviceClasses, class)
		} else if provider, ok := strings.CutPrefix(string(name), v1alpha1.ResourceProxyProviderPrefix); ok {
			providers = append(providers, provider)
		} else {
			rest[name] = row[name]
		}
	}
	take := func(item Item, amount resource.Quantity) {
		items[item], rest[item.Resource] = amount, minus(rest[item.Resource], amount)
	}
	for _, provider := range providers {
		take(Item{v1alpha1.ResourceProxies, provider}, row[corev1.ResourceName(v1alpha1.ResourceProxyProviderPrefix+provider)])
	}
	aliases := c.aliases(deviceClasses, row, rest)
	for _, class := range deviceClasses {
		if name := device.OfDeviceClass(class); aliases[name] == "" {
			rest[name] = row[name]
		}
	}
	whole := maps.Clone(rest)
	slices.SortStableFunc(gpuClasses, c.comparePrecedence)
	for _, class := range gpuClasses {
		amount := row[device.OfGPUClass(class)]
		item := Item{c.resourceOf(class, amount, whole, aliases), class}
		own := amount
		if left, ok := rest[item.Resource]; ok {
			own = slices.MinFunc([]resource.Quantity{c.exclusive(item, amount, items), left}, compareAmounts)
		}
		if own.Cmp(amount) < 0 {
			c.overlapping.Insert(class)
		}
		take(item, own)
	}
	for name, amount := range rest {
		items[Item{Resource: name}] = amount
	}
	maps.DeleteFunc(items, func(_ Item, amount resource.Quantity) bool { return amount.Sign() <= 0 })
	return items
}

// aliases maps the names of some DeviceClasses to the extended resources that have their devices too.
func (c *catalog) aliases(classes []string, row, extended corev1.ResourceList) map[corev1.ResourceName]corev1.ResourceName {
	aliases := map[corev1.ResourceName]corev1.ResourceName{}
	for _, class := range classes {
		name := device.OfDeviceClass(class)
		alias, known := c.extendedNames[class]
		if !known {
			if alias = likeliestResource(row[name], extended); alias != "" {
				c.unknown.Insert("DeviceClass " + class)
			}
		}
		if _, ok := extended[alias]; ok {
			aliases[name] = alias
		}
	}
	return aliases
}

// resourceOf returns the one of some resources that has a GPUClass's devices, or else the class's own name.
func (c *catalog) resourceOf(class string, amount resource.Quantity, resources corev1.ResourceList, aliases map[corev1.ResourceName]corev1.ResourceName) corev1.ResourceName {
	if spec := c.gpuClasses[class]; spec == nil {
		c.unknown.Insert("GPUClass " + class)
	} else if name := cmp.Or(aliases[spec.ResourceName], spec.ResourceName); !new(resources[name]).IsZero() {
		return name
	}
	return cmp.Or(likeliestResource(amount, resources), device.OfGPUClass(class))
}

// likeliestResource is for a class that is gone or unreadable. It returns the device that is nearest to the class's
// amount and not below it, or "". A GPU comes before others, such as the network card that goes with it.
func likeliestResource(amount resource.Quantity, resources corev1.ResourceList) corev1.ResourceName {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(resources)), func(name corev1.ResourceName) bool {
		return !device.Is(name) || amount.Cmp(resources[name]) > 0
	})
	if len(names) == 0 {
		return ""
	}
	return slices.MinFunc(names, func(a, b corev1.ResourceName) int {
		return cmp.Or(compareAmounts(resources[a], resources[b]), strings.Count(string(b), "gpu")-strings.Count(string(a), "gpu"))
	})
}

// comparePrecedence puts first the class that gets a device which is in several: one with a price, and then the narrowest.
func (c *catalog) comparePrecedence(a, b string) int {
	rank := func(class string) (priced, selectors int) {
		spec := cmp.Or(c.gpuClasses[class], &v1alpha1.GPUClassSpec{})
		if spec.Price != nil {
			priced = 1
		}
		return priced, len(spec.NodeSelector)
	}
	aPriced, aSelectors := rank(a)
	bPriced, bSelectors := rank(b)
	return cmp.Or(bPriced-aPriced, bSelectors-aSelectors)
}

// exclusive is a class's amount less what, by their selectors, other classes must have taken of it.
func (c *catalog) exclusive(item Item, amount resource.Quantity, taken map[Item]resource.Quantity) resource.Quantity {
	own := c.gpuClasses[item.Class]
	for other, theirs := range taken {
		switch spec := c.gpuClasses[other.Class]; {
		case own == nil || spec == nil || other.Resource != item.Resource:
		case hasAllNodesOf(spec, own):
			return resource.Quantity{}
		case hasAllNodesOf(own, spec):
			amount = minus(amount, theirs)
		}
	}
	return amount
}

func hasAllNodesOf(wider, narrower *v1alpha1.GPUClassSpec) bool {
	return labels.SelectorFromValidatedSet(wider.NodeSelector).Matches(labels.Set(narrower.NodeSelector))
}

func compareAmounts(a, b resource.Quantity) int { return a.Cmp(b) }

// minus is never below zero.
func minus(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) <= 0 {
		return resource.Quantity{}
	}
	a = a.DeepCopy()
	a.Sub(b)
	return a
}
