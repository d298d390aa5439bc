package expr

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var token = regexp.MustCompile(`(?s)//[^\n]*|[bB]?[rR][bB]?(?:""".*?"""|'''.*?'''|"[^"\n]*"|'[^'\n]*')|` +
	`[bB]?(?:"""(?:\\.|.)*?"""|'''(?:\\.|.)*?'''|"(?:\\.|[^"\n])*"|'(?:\\.|[^'\n])*')|\w+|\s+|.`)

// Scan cuts CEL into strings, comments, words, runs of space and single characters. Joined, they are the text again.
func Scan(text string) []string { return token.FindAllString(text, -1) }

func isBlank(token string) bool {
	return strings.TrimSpace(token) == "" || strings.HasPrefix(token, "//")
}

// Tidy removes empty lines and the space at the ends of lines, outside strings.
func Tidy(text string) string {
	tokens := Scan(text)
	for i, t := range tokens {
		if at := strings.LastIndex(t, "\n"); at >= 0 && strings.TrimSpace(t) == "" {
			tokens[i] = strings.ReplaceAll(t[at:], "\t", "  ")
		}
	}
	return strings.TrimSpace(strings.Join(tokens, ""))
}

// Use is a place where an expression names a variable, with the fields that it selects from it.
type Use struct {
	// Path is the variable, and the names that follow it after dots.
	Path []string
	// IsCall is set if the last name is called. Args are then the arguments' texts, already rewritten.
	IsCall bool
	Args   []string
	// IsPresenceTest is set if the path is the whole argument of has().
	IsPresenceTest bool
}

// Rewrite replaces uses of variables. replace returns the text for the first n names of a use's
// path, or 0 to leave it alone. To replace a whole call is to replace its arguments too.
func Rewrite(text string, replace func(Use) (replacement string, n int)) string {
	tokens := Scan(text)
	var out strings.Builder
	var before [2]string
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		if identifier.MatchString(t) && before[1] != "." && (before[1] != "?" || before[0] != ".") {
			use, ends := readUse(tokens, i)
			use.IsPresenceTest = use.IsPresenceTest && before == [2]string{"has", "("}
			if replacement, n := replace(use); n > 0 {
				if use.IsCall && n == len(use.Path) {
					for j, arg := range use.Args {
						use.Args[j] = Rewrite(arg, replace)
					}
					replacement, _ = replace(use)
				}
				t, i = replacement, ends[n-1]
			}
		}
		out.WriteString(t)
		if !isBlank(t) {
			before = [2]string{before[1], t}
		}
	}
	return out.String()
}

// readUse also returns the index of the token with which each name of the path ends.
func readUse(tokens []string, start int) (use Use, ends []int) {
	next := func(i int) (int, string) {
		for i++; i < len(tokens); i++ {
			if !isBlank(tokens[i]) {
				return i, tokens[i]
			}
		}
		return i, ""
	}
	use.Path, ends = []string{tokens[start]}, []int{start}
	for {
		at, t := next(ends[len(ends)-1])
		if t == "(" {
			use.IsCall = true
			use.Args, ends[len(ends)-1] = readArguments(tokens, at)
		}
		if t != "." {
			use.IsPresenceTest = t == ")"
			return use, ends
		}
		if at, t = next(at); t == "?" {
			at, t = next(at)
			if identifier.MatchString(t) {
				t = "?" + t
			}
		}
		if !identifier.MatchString(strings.TrimPrefix(t, "?")) {
			return use, ends
		}
		use.Path, ends = append(use.Path, t), append(ends, at)
	}
}

func readArguments(tokens []string, open int) (args []string, end int) {
	depth, start := 0, open+1
	for end = open; end < len(tokens); end++ {
		switch tokens[end] {
		case "(", "[", "{":
			depth++
		case ")", "]", "}":
			depth--
		}
		if depth == 0 || depth == 1 && tokens[end] == "," {
			if arg := strings.TrimSpace(strings.Join(tokens[start:end], "")); arg != "" {
				args = append(args, arg)
			}
			start = end + 1
		}
		if depth == 0 {
			return args, end
		}
	}
	return args, len(tokens) - 1
}

// Mentions reports whether an expression has any of the words, outside its strings and comments.
func Mentions(text string, words ...string) bool {
	return slices.ContainsFunc(Scan(text), func(t string) bool { return slices.Contains(words, t) })
}

// Constant returns the value of an expression that is one plain string literal.
func Constant(text string) (value string, ok bool) {
	if len(text) >= 2 && text[0] == '\'' && text[len(text)-1] == '\'' && !strings.Contains(text[1:len(text)-1], "'") {
		text = `"` + text[1:len(text)-1] + `"`
	}
	value, err := strconv.Unquote(text)
	return value, err == nil
}
