// Package store keeps the archives of charts in a folder, and fetches those that it lacks from chart
// repositories and OCI registries. It does not look inside an archive.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

const (
	archiveSuffix = ".tgz"
	// maxArchiveBytes is what Helm allows a chart once it is unpacked.
	maxArchiveBytes = 100 << 20
)

// Store is safe for concurrent use, and several processes may share its folder.
type Store struct {
	Dir string
	// Pull allows the network.
	Pull    bool
	Network guard.Network

	connect  sync.Once
	client   *client
	archives Once[Reference, Archive, error]
}

// Archive is a packaged chart in the store.
type Archive struct {
	// Name is the chart's name and version, as in podinfo-6.5.0.
	Name string
	Path string
}

// source is a repository or a registry.
type source interface {
	// resolve returns the version, tag or digest that the request means today.
	resolve(ctx context.Context, chart *request) (string, error)
	// download returns an archive that has the digest which the source gives for it.
	download(ctx context.Context, chart *request, version string) ([]byte, error)
}

// Find returns the archive that a reference resolves to, which is the same for the life of the Store.
func (s *Store) Find(ctx context.Context, ref Reference) (Archive, error) {
	return s.archives.Do(ref, func() (Archive, error) { return s.find(ctx, ref) })
}

func (s *Store) find(ctx context.Context, ref Reference) (Archive, error) {
	chart, err := ref.parse()
	if err != nil {
		return Archive{}, err
	}
	if s.Dir == "" {
		return Archive{}, fmt.Errorf("%s needs a folder for the cache; name one with --cache-dir, and run with --pull", chart)
	}
	version, found := chart.choose(s.versions(chart))
	switch {
	case found && (!s.Pull || isExact(chart.version) || chart.isDigest()):
		return s.archive(chart, version), nil
	case !s.Pull:
		return Archive{}, fmt.Errorf("%s is not in the cache; run with --pull", chart)
	}
	archive, err := s.pull(ctx, chart)
	// As for Docker, a registry on this machine needs no TLS.
	if errors.Is(err, http.ErrSchemeMismatch) && chart.isOCI() && chart.isLoopback() {
		chart.plainHTTP = true
		archive, err = s.pull(ctx, chart)
	}
	if err != nil {
		return Archive{}, fmt.Errorf("%s cannot be pulled: %w", chart, explain(err, chart))
	}
	return archive, nil
}

func (s *Store) pull(ctx context.Context, chart *request) (Archive, error) {
	s.connect.Do(func() {
		if s.client == nil {
			s.client = newClient(s.Network)
		}
	})
	s.client.turns <- struct{}{}
	defer func() { <-s.client.turns }()
	ctx, cancel := context.WithTimeout(ctx, maxPullTime)
	defer cancel()

	var from source = repositories{s.client}
	if chart.isOCI() {
		from = registries{s.client}
	}
	version, err := from.resolve(ctx, chart)
	if err != nil {
		return Archive{}, err
	}
	archive := s.archive(chart, version)
	// Any other tag of a registry may have moved.
	if _, err := os.Stat(archive.Path); err == nil && (isExact(version) || !chart.isOCI()) {
		return archive, nil
	}
	data, err := from.download(ctx, chart, version)
	if err != nil {
		return Archive{}, err
	}
	// A proxy's or a login page would otherwise stay in the cache.
	if !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return Archive{}, failuref("the server sent something other than a chart's archive; check the URL")
	}
	if err := writeAtomically(archive.Path, data); err != nil {
		return Archive{}, failuref("%v; name a folder that can be written with --cache-dir", err)
	}
	return archive, nil
}

func (s *Store) archive(chart *request, version string) Archive {
	shown := version
	if digestPattern().MatchString(version) {
		shown = version[len("sha256:"):][:12]
	}
	return Archive{Name: chart.name + "-" + shown, Path: filepath.Join(s.Dir, chart.folder(), escape(version)+archiveSuffix)}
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

// writeAtomically lets no other run see a part of the file. Only the user can read it, since a chart may be private.
func writeAtomically(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".pull-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // After the rename there is none.
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
