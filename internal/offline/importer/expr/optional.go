package expr

import "strings"

// CompleteOptionals writes a.b.orValue(x) as a.?b.orValue(x), and does the same for an index. Older versions
// of CEL took orValue on a plain value, and the present one fails on it.
func CompleteOptionals(text string) string {
	all := Scan(text)
	var tokens []*string
	for i := range all {
		if !isBlank(all[i]) {
			tokens = append(tokens, &all[i])
		}
	}
	for i := 2; i+1 < len(tokens); i++ {
		if *tokens[i-1] == "." && *tokens[i] == "orValue" && *tokens[i+1] == "(" {
			if start := plainSelection(tokens[:i-1]); start != nil {
				*start += "?"
			}
		}
	}
	return strings.Join(all, "")
}

// plainSelection returns the dot or the bracket of the selection with which tokens end. It is nil if they
// end otherwise, if a selection before it is optional, or if it selects a variable, which may hold an optional.
func plainSelection(tokens []*string) (last *string) {
	at := func(i int) string {
		if i < 0 {
			return ""
		}
		return *tokens[i]
	}
	for end := len(tokens) - 1; ; {
		start := end - 1
		switch {
		case at(end) == "]":
			start = openingBracket(tokens, end)
			if before := at(start - 1); start < 0 || before != "]" && before != ")" && !IsIdentifier(before) {
				return last
			}
		case !identifier.MatchString(at(end)):
			return last
		case at(start) == "?" && at(start-1) == ".":
			return nil
		case at(start) != ".", at(start-1) == "variables" && at(start-2) != ".":
			return last
		}
		if at(start+1) == "?" {
			return nil
		}
		if end = start - 1; last == nil {
			last = tokens[start]
		}
	}
}

func openingBracket(tokens []*string, closing int) int {
	depth := 0
	for i := closing; i >= 0; i-- {
		switch *tokens[i] {
		case "]":
			depth++
		case "[":
			depth--
		}
		if depth == 0 {
			return i
		}
	}
	return -1
}
