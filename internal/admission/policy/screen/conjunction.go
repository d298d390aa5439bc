package screen

import "slices"

// conjunction is tests that must all be true. One may rely on the plain tests before it, but not on a loop.
type conjunction []conjunct

// conjunct is a plain test, or, if over is set, a loop that tests each element of that.
type conjunct struct{ over, variable, test string }

// allOf is the conjunction of some plain tests.
func allOf(tests ...string) conjunction {
	c := make(conjunction, len(tests))
	for i, test := range tests {
		c[i].test = test
	}
	return c
}

// tests are the plain tests, and then one loop for all those over the same list. To make the list and step through it
// takes the API server longer than most tests of an element do.
func (c conjunction) tests() (tests []string) {
	var loops []conjunct
	bodies := map[conjunct][]string{}
	for _, part := range c {
		if part.over == "" {
			tests = append(tests, part.test)
			continue
		}
		head := conjunct{over: part.over, variable: part.variable}
		if bodies[head] == nil {
			loops = append(loops, head)
		}
		bodies[head] = append(bodies[head], part.test)
	}
	for _, head := range loops {
		tests = append(tests, loop(head.over, "all", head.variable, and(bodies[head]...)))
	}
	return distinct(tests)
}

func (c conjunction) text() string { return and(c.tests()...) }

func (c conjunction) and(other conjunction) conjunction { return slices.Concat(c, other) }

// length is roughly that of the text.
func (c conjunction) length() (total int) {
	for _, part := range c {
		total += len(part.over) + len(part.test)
	}
	return total
}
