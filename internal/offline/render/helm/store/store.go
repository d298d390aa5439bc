// Package store keeps the archives of charts in a folder, and fetches those that it lacks from chart
// repositories and OCI registries. It does not look inside an archive.
package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	archiveSuffix = ".tgz"
	// MaxArchiveBytes is what Helm allows a chart once it is unpacked.
	MaxArchiveBytes = 100 << 20
)

// Store is safe for concurrent use, and several processes may share its folder.
type Store struct {
	Dir string
}

// Archive is a packaged chart in the store.
type Archive struct {
	// Name is the chart's name and version, as in podinfo-6.5.0.
	Name string
	Path string
}

// Find returns the archive that a reference resolves to.
func (s *Store) Find(_ context.Context, ref Reference) (Archive, error) {
	chart, err := ref.parse()
	if err != nil {
		return Archive{}, err
	}
	if s.Dir == "" {
		return Archive{}, errors.New("there is no folder for the cache of charts; name one with --cache-dir")
	}
	if version, found := chart.choose(s.versions(chart)); found {
		return s.archive(chart, version), nil
	}
	return Archive{}, fmt.Errorf("%s is not in the cache; run with --pull", chart)
}

func (s *Store) archive(chart *request, version string) Archive {
	return Archive{Name: chart.name + "-" + version, Path: filepath.Join(s.Dir, chart.folder(), escape(version)+archiveSuffix)}
}

// versions lists the versions, tags and digests of a chart that are in the folder.
func (s *Store) versions(chart *request) (versions []string) {
	entries, _ := os.ReadDir(filepath.Join(s.Dir, chart.folder())) // A folder that cannot be read has none.
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), archiveSuffix); ok && !entry.IsDir() {
			versions = append(versions, unescape(name))
		}
	}
	return versions
}
