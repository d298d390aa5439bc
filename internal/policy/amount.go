package policy

import (
	"math"
	"slices"
)

// sizes has, for each field name, the size of the largest string, list or map that an input holds
// under that name at any depth.
type sizes map[string]int

// anyField is where sizes has the size of the largest value or key of all.
const anyField = "*"

func measure(values ...any) sizes {
	s := make(sizes, 128)
	largest := 0
	for _, value := range values {
		s.add(value, &largest)
	}
	s[anyField] = largest
	return s
}

func (s sizes) add(value any, largest *int) (size int) {
	switch value := value.(type) {
	case string:
		size = len(value)
	case []any:
		size = len(value)
		for _, element := range value {
			s.add(element, largest)
		}
	case map[string]any:
		size = len(value)
		for name, field := range value {
			if n := s.add(field, largest); n > s[name] {
				s[name] = n
			}
			*largest = max(*largest, len(name))
		}
	}
	*largest = max(*largest, size)
	return size
}

// amount is a polynomial in sizes, such as 12 + 30 × containers × ports. The zero value is zero.
type amount []term

type term struct {
	factor float64
	// fields are sorted, so that like terms look alike.
	fields []string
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

func sizeOf(field string) amount { return amount{{1, []string{field}}} }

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

// at is the amount for an input that is spread over two sizes.
func (a amount) at(first, second sizes) (total float64) {
	for _, t := range a {
		for _, field := range t.fields {
			t.factor *= float64(max(first[field], second[field]))
		}
		total += t.factor
	}
	return total
}
