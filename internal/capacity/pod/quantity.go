package pod

import (
	"math/big"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ceilingExponent bounds one written quantity at 1e36. That is beyond any limit
// worth setting, and exact arithmetic on "1e2000000000" would never finish.
const ceilingExponent = 36

// AddResources returns the sum of two lists and changes neither.
func AddResources(a, b corev1.ResourceList) corev1.ResourceList {
	sum := make(corev1.ResourceList, max(len(a), len(b)))
	for _, list := range []corev1.ResourceList{a, b} {
		for name, q := range list {
			total := sum[name].DeepCopy()
			total.Add(q)
			sum[name] = canonical(total)
		}
	}
	return sum
}

// Times returns a list multiplied by n.
func Times(list corev1.ResourceList, n int64) corev1.ResourceList {
	product := make(corev1.ResourceList, len(list))
	for name, q := range list {
		q = q.DeepCopy()
		q.Mul(n) // False only says that the exact result outgrew an int64.
		product[name] = canonical(q)
	}
	return product
}

// canonical returns q in a form that survives printing and parsing, and for
// which AsInt64, and so CEL's asInteger, works whenever the value allows it.
func canonical(q resource.Quantity) resource.Quantity {
	format := resource.DecimalSI
	if q.Format == resource.BinarySI {
		format = resource.BinarySI
	}
	if n, ok := q.AsInt64(); ok {
		return *resource.NewQuantity(n, format)
	}
	dec := q.AsDec()
	exact, _ := new(big.Rat).SetString(dec.String())
	switch {
	case !exact.IsInt():
		return *resource.NewDecimalQuantity(*dec, resource.DecimalSI)
	case exact.Num().IsInt64():
		return *resource.NewQuantity(exact.Num().Int64(), format)
	default:
		// Decimal suffixes end at E, and binary quantities saturate when parsed.
		return *resource.NewDecimalQuantity(*dec, resource.DecimalExponent)
	}
}

// Bounded returns a copy of a list that is safe to compute with, whoever wrote it.
func Bounded(list corev1.ResourceList) corev1.ResourceList {
	list = list.DeepCopy()
	sanitize(list)
	return list
}

// sanitize rounds up to thousandths, as the API server does. It drops negative
// quantities, which the server refuses but a file or a custom workload may hold.
func sanitize(list corev1.ResourceList) {
	ceiling := resource.NewScaledQuantity(1, ceilingExponent)
	for name, q := range list {
		switch {
		case q.Sign() < 0:
			delete(list, name)
		case q.IsZero():
			list[name] = *resource.NewQuantity(0, q.Format)
		case q.AsApproximateFloat64() > ceiling.AsApproximateFloat64():
			list[name] = canonical(*ceiling)
		default:
			q.RoundUp(resource.Milli)
			list[name] = q
		}
	}
}

// Covers reports whether room has all that is asked. It compares copies, because comparing can
// write to a cached quantity.
func Covers(room, asked corev1.ResourceList) bool {
	for name, q := range asked {
		if q := q.DeepCopy(); q.Cmp(room[name].DeepCopy()) > 0 {
			return false
		}
	}
	return true
}
