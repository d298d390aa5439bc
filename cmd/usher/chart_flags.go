package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/usher-k8s/usher/internal/offline/render/helm"
)

// chartFlags say where the charts of repositories come from.
type chartFlags struct {
	pull     bool
	cacheDir string
}

func (f *chartFlags) bind(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.pull, "pull", false, "fetch the Helm charts that the cache lacks, from their repositories and registries")
	cmd.Flags().StringVar(&f.cacheDir, "cache-dir", "", "folder that keeps the pulled charts (default usher in your cache folder, such as ~/.cache)")
	cobra.CheckErr(cmd.MarkFlagDirname("cache-dir"))
}

// newCache returns the cache for one run. It has no folder if the user has no home, which matters only once a chart is needed.
func (f chartFlags) newCache() *helm.Cache {
	if base, err := os.UserCacheDir(); err == nil && f.cacheDir == "" {
		f.cacheDir = filepath.Join(base, "usher")
	}
	// The base revision is read from another working directory.
	if absolute, err := filepath.Abs(f.cacheDir); err == nil && f.cacheDir != "" {
		f.cacheDir = absolute
	}
	return &helm.Cache{Dir: f.cacheDir, Pull: f.pull}
}
