package budget

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A Quantity can share its digits with its copies. Only addTo and takeFrom change one, and only in a
// list that they have filled themselves.

var one = *resource.NewQuantity(1, resource.DecimalSI)

func plus(a, b resource.Quantity) resource.Quantity {
	a = a.DeepCopy()
	a.Add(b)
	return a
}

// excess is a less b, or zero if b is more.
func excess(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) <= 0 {
		return resource.Quantity{}
	}
	a = a.DeepCopy()
	a.Sub(b)
	return a
}

func larger(a, b resource.Quantity) resource.Quantity {
	if exceeds(b, a) {
		return b
	}
	return a
}

func exceeds(a, b resource.Quantity) bool { return a.Cmp(b) > 0 }

func isPositive(q resource.Quantity) bool { return q.Sign() > 0 }

func addTo(sum, more corev1.ResourceList) {
	for name, quantity := range more {
		total := sum[name]
		total.Add(quantity)
		sum[name] = total
	}
}

func takeFrom(sum, less corev1.ResourceList) {
	for name, quantity := range less {
		total := sum[name]
		total.Sub(quantity)
		sum[name] = total
		if total.IsZero() {
			delete(sum, name)
		}
	}
}

// Growth has each resource of which after has more than before, with the difference.
func Growth(before, after corev1.ResourceList) corev1.ResourceList {
	growth := corev1.ResourceList{}
	for name, quantity := range after {
		if more := excess(quantity, before[name]); isPositive(more) {
			growth[name] = more
		}
	}
	return growth
}

// only copies the part of a list whose names are in another. It is nil if that is empty.
func only(list, names corev1.ResourceList) (part corev1.ResourceList) {
	for name, quantity := range list {
		if _, wanted := names[name]; wanted {
			if part == nil {
				part = corev1.ResourceList{}
			}
			part[name] = quantity.DeepCopy()
		}
	}
	return part
}

// format writes a quantity in the notation of a limit.
func format(q, limit resource.Quantity) string { return new(InNotationOf(q, limit)).String() }

// InNotationOf returns a quantity that prints as a limit does.
func InNotationOf(q, limit resource.Quantity) (result resource.Quantity) {
	result.Add(q)
	// Above exa, only an exponent prints right.
	result.Format = limit.Format
	if result.CmpInt64(1<<62) > 0 {
		result.Format = resource.DecimalExponent
	}
	return result
}
