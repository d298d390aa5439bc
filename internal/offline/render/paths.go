package render

import (
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/text/clip"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// cleanPath makes a path from an object relative to the root of its repository, and keeps it inside.
func cleanPath(name string) string { return strings.TrimPrefix(path.Clean("/"+name), "/") }

// Missing says that a repository lacks a path. It also returns the folder that a misspelling in it may stand for.
func Missing(root manifest.Path, name string) (message string, meant []manifest.Path) {
	parts, folder := strings.Split(cleanPath(name), "/"), root
	for i, part := range parts {
		if folder.Join(part).IsFolder() {
			folder = folder.Join(part)
			continue
		}
		entries, _ := os.ReadDir(folder.Real) // Then there is nothing to suggest.
		names := make([]string, len(entries))
		for i, entry := range entries {
			names[i] = entry.Name()
		}
		if nearest, ok := suggest.Nearest(part, names); ok && nearest != part {
			meant = append(meant, folder.Join(nearest).Join(path.Join(parts[i+1:]...)))
			return fmt.Sprintf("the repository has no %q; did you mean %q for %q?", clip.To(200, name), nearest, part), meant
		}
		break
	}
	return fmt.Sprintf("the repository has no %q; correct the path, which starts at its root (%s)", clip.To(200, name), root.Name), nil
}

// Inside returns a path of a repository with its links followed. It is false if they lead out of the repository.
func Inside(root manifest.Path, name string) (manifest.Path, bool) {
	p := root.Join(cleanPath(name)).Resolved()
	return p, root.Contains(p)
}
