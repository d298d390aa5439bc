package manifest_test

import (
	"path/filepath"
	"testing"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

func TestContains(t *testing.T) {
	for paths, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a", "/a/b"}: true, {"/", "/a"}: true, {"/a", "/ab"}: false, {"/a/b", "/a"}: false,
		{"a", "a/b"}: true, {".", "a"}: true, {".", "."}: true, {".", "../a"}: false, {"a", "."}: false,
	} {
		if got := manifest.Contains(filepath.FromSlash(paths[0]), filepath.FromSlash(paths[1])); got != want {
			t.Errorf("%s contains %s: got %v", paths[0], paths[1], got)
		}
	}
}
