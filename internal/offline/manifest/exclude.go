package manifest

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// excludes are valid globs.
type excludes []string

func newExcludes(patterns []string) (excludes, error) {
	var globs excludes
	for _, pattern := range patterns {
		glob := path.Clean(filepath.ToSlash(pattern))
		if !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf("cannot exclude %q: %w", pattern, doublestar.ErrBadPattern)
		}
		if !strings.Contains(strings.TrimSuffix(filepath.ToSlash(pattern), "/"), "/") {
			glob = "**/" + glob
		}
		globs = append(globs, glob)
	}
	return globs, nil
}

func (e excludes) match(name string) bool {
	return slices.ContainsFunc(e, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// matchNamed also looks at the folders of a relative path, so that a hook which names each
// changed file leaves out what a walk would.
func (e excludes) matchNamed(name string) bool {
	name = path.Clean(name)
	if filepath.IsAbs(name) {
		return e.match(name)
	}
	for ; name != "." && name != "/" && path.Base(name) != ".."; name = path.Dir(name) {
		if e.match(name) {
			return true
		}
	}
	return false
}
