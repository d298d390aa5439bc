//go:build unix

package manifest_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/test/manifesttest"
)

func TestLinksAndPipesInAFolder(t *testing.T) {
	manifesttest.Files{"d/a.yaml": manifesttest.Object("Pod", "a"), "shared/s.yaml": manifesttest.Object("Pod", "s"), "outside.yaml": head}.Enter(t)
	for link, to := range map[string]string{
		"d/again.yaml": "a.yaml", "d/dangling.yaml": "none", "d/here": ".", "d/parent": "..",
		"d/self.yaml": "self.yaml", "d/shared": "../shared", "shared/back": "../d",
	} {
		must(t, os.Symlink(to, link))
	}
	must(t, syscall.Mkfifo("d/pipe.yaml", 0o600))
	manifesttest.CheckInput(t, read(t, manifest.Options{}, "d", "d/a.yaml", "shared"),
		"d/a.yaml:1:1 Pod/a",
		"d/dangling.yaml:0:0 no such file…",
		"d/self.yaml:0:0 cannot be read…",
		"d/shared/s.yaml:1:1 Pod/s",
		"skip d/pipe.yaml is not a regular file",
	)
}

func TestProcessSubstitution(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	_, err = writer.WriteString(manifesttest.Object("Pod", "p"))
	must(t, err)
	must(t, writer.Close())
	name := fmt.Sprint("/dev/fd/", reader.Fd())
	manifesttest.CheckInput(t, read(t, manifest.Options{}, name), name+":1:1 Pod/p")
}
