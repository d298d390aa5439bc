package helm

import (
	"context"
	"fmt"
	"sync"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/helm/store"
)

// Reference names a chart in a repository.
type Reference = store.Reference

// Cache loads each chart once, from the disk or from a repository. It is safe for concurrent use.
type Cache struct {
	// Dir keeps the charts of repositories from one run to the next.
	Dir string
	// Pull allows fetching them. Without it, nothing uses the network.
	Pull bool
	// Network is the real one if it is zero.
	Network guard.Network

	start    sync.Once
	store    *store.Store
	archives store.Once[store.Archive, *Chart, error]
	folders  store.Once[manifest.Path, *Chart, *yamldoc.Problem]
}

func (c *Cache) find(ctx context.Context, ref Reference) (store.Archive, error) {
	c.start.Do(func() { c.store = &store.Store{Dir: c.Dir, Pull: c.Pull, Network: c.Network} })
	return c.store.Find(ctx, ref)
}

// Get returns a chart of a repository. The error names the cause and the fix, and holds no credentials.
func (c *Cache) Get(ctx context.Context, ref Reference) (*Chart, error) {
	found, err := c.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	return c.archives.Do(found, func() (*Chart, error) {
		r := newReader(found.Name)
		if problem := r.addPackage(manifest.Path{Name: found.Name, Real: found.Path}, "", yamldoc.Location{}); problem != nil {
			return nil, fmt.Errorf("%s: %s", problem.File, problem.Message)
		}
		return r.chart, nil
	})
}

// Load reads a chart's folder or archive. It adds the dependencies that a folder's charts/ lacks, as
// Flux and Argo CD do before they render it.
func (c *Cache) Load(ctx context.Context, folder manifest.Path) (*Chart, *yamldoc.Problem) {
	folder.Named = false
	chart, problem := c.folders.Do(folder, func() (*Chart, *yamldoc.Problem) {
		r := newReader(folder.Name)
		if folder.IsFile() {
			return r.chart, r.addPackage(folder, "", yamldoc.Location{})
		}
		if problem := r.addChart(folder, ""); problem != nil {
			return nil, problem
		}
		if r.chart.isLibrary() { // It is never rendered by itself.
			return r.chart, nil
		}
		return r.chart, c.addDependencies(ctx, r, folder)
	})
	if problem != nil {
		// Each caller may change its own.
		return nil, new(*problem)
	}
	return chart, nil
}
