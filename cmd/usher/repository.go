package main

import (
	"os"
	"path/filepath"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// workingDirectory is free of symbolic links, so that ".." means the same in a path as on the disk.
func workingDirectory() string {
	dir, _ := os.Getwd() // Without one, no relative path can be read, which is reported there.
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir
}

// findRepository returns the root of the git repository around the working directory, and the path
// from there to the working directory. Outside a repository, the working directory is the root.
func findRepository() (root, prefix string) {
	dir := workingDirectory()
	for root, prefix = dir, "."; ; root, prefix = filepath.Dir(root), filepath.Join(filepath.Base(root), prefix) {
		if (manifest.Path{Real: root}).IsCheckout() {
			return root, prefix
		} else if root == filepath.Dir(root) {
			return dir, "."
		}
	}
}

// repositoryPaths returns a function that names a file from the root of the repository. A file outside it keeps its name.
func repositoryPaths() func(string) string {
	root, prefix := findRepository()
	return func(file string) string {
		path := filepath.Join(prefix, file)
		if filepath.IsAbs(file) {
			path, _ = filepath.Rel(root, file) // An empty path is not local.
		}
		if !filepath.IsLocal(path) {
			return file
		}
		return filepath.ToSlash(path)
	}
}
