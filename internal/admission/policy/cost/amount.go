package cost

import (
	"math"
	"slices"
)

// Sizes has, for each field name, the size of the largest string, list or map that an input holds
// under that name at any depth. Names that share a slot only make a bound looser.
type Sizes [slots + 1]int32

// slot is a place in Sizes.
type slot uint16

const (
	slots = 1 << 10
	// anyField has the size of the largest value or key of all.
	anyField slot = slots
)

// slotOf is FNV-1a, which for names as short as these is quicker than the library's hashes.
func slotOf(name string) slot {
	hash := uint32(2166136261)
	for i := range len(name) {
		hash = (hash ^ uint32(name[i])) * 16777619
	}
	return slot(hash % slots)
}

// Add measures one more decoded JSON value, and returns its size.
func (s *Sizes) Add(value any) (size int) {
	switch value := value.(type) {
	case string:
		size = len(value)
	case []any:
		size = len(value)
		for _, element := range value {
			s.Add(element)
		}
	case map[string]any:
		size = len(value)
		for name, field := range value {
			s.raise(slotOf(name), s.Add(field))
			s.raise(anyField, len(name))
		}
	}
	s.raise(anyField, size)
	return size
}

func (s *Sizes) raise(at slot, size int) { s[at] = max(s[at], int32(min(size, math.MaxInt32))) }

// amount is a polynomial in sizes, such as 12 + 30 × containers × ports. The zero value is zero.
type amount []term

type term struct {
	factor float64
	// fields are sorted, so that like terms look alike.
	fields []slot
}

// maxTerms keeps an amount quick to work out. Only loops nested many deep have more.
const maxTerms = 64

var unbounded = fixed(math.Inf(1))

func fixed(n float64) amount {
	if n == 0 {
		return nil
	}
	return amount{{factor: n}}
}

func sizeOf(field slot) amount { return amount{{1, []slot{field}}} }

func (a amount) bounded() bool {
	return !slices.ContainsFunc(a, func(t term) bool { return math.IsInf(t.factor, 1) })
}

func (a amount) plus(b amount) amount {
	sum := slices.Clone(a)
	for _, t := range b {
		if i := slices.IndexFunc(sum, func(like term) bool { return slices.Equal(like.fields, t.fields) }); i >= 0 {
			sum[i].factor += t.factor
		} else {
			sum = append(sum, t)
		}
	}
	if len(sum) > maxTerms {
		return unbounded
	}
	return sum
}

func (a amount) times(b amount) (product amount) {
	for _, x := range a {
		for _, y := range b {
			fields := slices.Concat(x.fields, y.fields)
			slices.Sort(fields)
			product = product.plus(amount{{x.factor * y.factor, fields}})
		}
	}
	return product
}

// lesser is at least the smaller of a and b. Either would do, so it is the one likelier to be small.
func lesser(a, b amount) amount {
	if !a.bounded() || b.bounded() && !slices.ContainsFunc(b, func(t term) bool { return len(t.fields) > 0 }) {
		return b
	}
	return a
}

// greater is at least the greater of a and b.
func greater(a, b amount) amount {
	most := slices.Clone(a)
	for _, t := range b {
		if i := slices.IndexFunc(most, func(like term) bool { return slices.Equal(like.fields, t.fields) }); i >= 0 {
			most[i].factor = max(most[i].factor, t.factor)
		} else {
			most = most.plus(amount{t})
		}
	}
	return most
}

func (a amount) at(s *Sizes) (total float64) {
	for _, t := range a {
		for _, field := range t.fields {
			// Infinity times an absent field would be no number at all.
			t.factor = min(t.factor, math.MaxFloat64) * float64(s[field])
		}
		total += t.factor
	}
	return total
}
