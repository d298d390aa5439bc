package inventory

import (
	"context"
	"fmt"
	"reflect"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/deviceclass/extendedresourcecache"

	"github.com/usher-k8s/usher/api/v1alpha1"
	devicenames "github.com/usher-k8s/usher/internal/capacity/device"
)

// servingClasses maps a resource to the DeviceClass from which the scheduler serves it.
type servingClasses map[corev1.ResourceName]*resourcev1.DeviceClass

// deviceClassesOf leaves out the resources that no DeviceClass serves.
func deviceClassesOf(classes []v1alpha1.GPUClass, deviceClasses []*resourcev1.DeviceClass) servingClasses {
	resolver, byOwnName := extendedresourcecache.NewExtendedResourceCache(logr.Discard()), servingClasses{}
	for _, class := range deviceClasses {
		resolver.OnAdd(class, true)
		// Whether the resolver knows a class that lost its extendedResourceName to another depends on their order.
		byOwnName[devicenames.OfDeviceClass(class.Name)] = class
	}
	serving := servingClasses{}
	for i := range classes {
		name := classes[i].Spec.ResourceName
		if class := byOwnName[name]; class != nil {
			serving[name] = class
		} else if class := resolver.GetDeviceClass(name); class != nil {
			serving[name] = class
		}
	}
	return serving
}

// selection has the compiled selectors of some DeviceClasses, by name. It never changes once it is made.
type selection struct {
	version int
	classes map[string]*classSelectors
}

type classSelectors struct {
	source   []resourcev1.DeviceSelector
	compiled []dracel.CompilationResult
}

// newSelection returns the selection that follows previous, which may be nil.
func newSelection(serving servingClasses, previous *selection) *selection {
	// The API server has accepted these expressions, under whichever features it has.
	compiler := dracel.GetCompiler(dracel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true})
	s := &selection{classes: map[string]*classSelectors{}}
	if previous != nil {
		s.version = previous.version + 1
	}
	for _, class := range serving {
		selectors := &classSelectors{source: class.Spec.Selectors}
		for _, selector := range class.Spec.Selectors {
			if selector.CEL != nil {
				selectors.compiled = append(selectors.compiled, compiler.CompileCELExpression(selector.CEL.Expression, dracel.Options{DisableCostEstimation: true}))
			}
		}
		s.classes[class.Name] = selectors
	}
	return s
}

// covers reports whether the selection, which may be nil, has the current selectors of every class.
func (s *selection) covers(serving servingClasses) bool {
	for _, class := range serving {
		if s == nil || s.classes[class.Name] == nil || !reflect.DeepEqual(s.classes[class.Name].source, class.Spec.Selectors) {
			return false
		}
	}
	return true
}

// match reports whether a device passes every selector. Kubernetes' cost limit bounds each.
func (c *classSelectors) match(driver string, d *resourcev1.Device) (bool, error) {
	input := dracel.Device{Driver: driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity}
	for i, selector := range c.compiled {
		if selector.Error != nil {
			return false, fmt.Errorf("spec.selectors[%d]: %w", i, selector.Error)
		}
		if matches, _, err := selector.DeviceMatches(context.Background(), input); err != nil {
			return false, fmt.Errorf("spec.selectors[%d]: %w", i, err)
		} else if !matches {
			return false, nil
		}
	}
	return true, nil
}
