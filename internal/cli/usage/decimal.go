package usage

import (
	"strings"

	"gopkg.in/inf.v0"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Decimal is an exact number, which JSON has as a string. Its zero value is 0, and no method changes it.
type Decimal struct{ value *inf.Dec }

// hourDecimals tells one second from the next.
const hourDecimals = 6

func decimalOf(q resource.Quantity) Decimal { return Decimal{new(q.DeepCopy()).AsDec()} }

// hoursOf rounds resource-seconds to resource-hours. Nothing that is worked out from those is rounded again.
func hoursOf(seconds resource.Quantity) Decimal {
	return Decimal{new(inf.Dec).QuoRound(decimalOf(seconds).value, inf.NewDec(3600, 0), hourDecimals, inf.RoundHalfUp)}
}

func (d Decimal) dec() *inf.Dec {
	if d.value == nil {
		return new(inf.Dec)
	}
	return d.value
}

func (d Decimal) plus(other Decimal) Decimal  { return Decimal{new(inf.Dec).Add(d.dec(), other.dec())} }
func (d Decimal) times(other Decimal) Decimal { return Decimal{new(inf.Dec).Mul(d.dec(), other.dec())} }
func (d Decimal) isZero() bool                { return d.dec().Sign() == 0 }

func (d Decimal) float() float64 {
	return resource.NewDecimalQuantity(*d.dec(), resource.DecimalSI).AsApproximateFloat64()
}

// cents has exactly two decimals.
func (d Decimal) cents() string { return new(inf.Dec).Round(d.dec(), 2, inf.RoundHalfUp).String() }

// String has no exponent, and no zeros at the end of a fraction.
func (d Decimal) String() string {
	if d.isZero() {
		return "0"
	}
	text := d.value.String()
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (d Decimal) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
