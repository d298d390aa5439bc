package controlplane

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/usher-k8s/usher/test/testcache"
)

// Root returns the root of the repository.
func Root() string {
	if _, file, _, ok := runtime.Caller(0); ok && filepath.IsAbs(file) {
		return filepath.Join(file, "..", "..", "..")
	}
	// A build with -trimpath does not know its source, so look upwards instead.
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "controlplane.sh")); err == nil {
			return dir
		}
	}
	return "."
}

// DisableTestCache is for a test that runs another program, of whose inputs the cache knows nothing.
func DisableTestCache() error { return testcache.Disable(filepath.Join(Root(), "bin")) }

// Binary returns the path of a control plane program, such as kubectl: the one
// in KUBEBUILDER_ASSETS when it is there, otherwise the one in bin/. It disables the test cache.
func Binary(name string) (string, error) {
	if err := DisableTestCache(); err != nil {
		return "", err
	}
	bin := filepath.Join(Root(), "bin")
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), bin} {
		if dir == "" {
			continue
		}
		path, err := filepath.Abs(filepath.Join(dir, name))
		if err != nil {
			return "", err
		}
		if _, err := exec.LookPath(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is in neither KUBEBUILDER_ASSETS nor %s; run `make controlplane`", name, bin)
}
