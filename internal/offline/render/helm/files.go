package helm

import (
	"bytes"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
)

const (
	maxGlobBytes = 256
	// globSteps is the cost of compiling a pattern.
	globSteps = 10
	// triesPerStep is how many ways to match a name count as one step.
	triesPerStep = 256
)

// fileHooks meter the methods of .Files before they run, since one call can take any time or memory.
func (m *meter) fileHooks(scopes []scope) template.FuncMap {
	byName := map[string][]*common.File{}
	for _, s := range scopes {
		for _, f := range s.chart.Files {
			byName[f.Name] = append(byName[f.Name], f)
		}
	}
	return template.FuncMap{
		hookGlob: func(pattern string) (string, error) {
			if len(pattern) > maxGlobBytes {
				return "", m.refuse(errTooLong)
			}
			choices, tries := choicesIn(pattern), 0.0
			for name := range byName {
				tries += triesPerStep/nodesPerStep + placements(len(name), choices-1)
			}
			_ = m.allocate(len(byName) * pieceBytes) // It stays in m.err.
			return pattern, m.step(globSteps + len(pattern) + int(min(tries/triesPerStep, maxSteps)))
		},
		hookLines: func(name string) (string, error) {
			lines := 0
			for _, f := range byName[name] {
				lines = max(lines, bytes.Count(f.Data, []byte("\n")))
			}
			return name, m.allocate(lines * nodeBytes)
		},
	}
}

// choicesIn counts the parts of a glob that can match texts of several lengths.
func choicesIn(pattern string) int {
	return strings.Count(pattern, "*") - strings.Count(pattern, "**") + strings.Count(pattern, "{")
}

// placements counts the ways to cut a name at so many places, each of which a matcher that backtracks may try.
func placements(length, cuts int) float64 {
	ways := 1.0
	for i := 1; i <= cuts; i++ {
		ways *= float64(length+i) / float64(i)
	}
	return ways
}
