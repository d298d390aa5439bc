//go:build unix

package manifest

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

func TestLinksAndPipesInAFolder(t *testing.T) {
	files{"d/a.yaml": object("Pod", "a"), "shared/s.yaml": object("Pod", "s"), "outside.yaml": head}.enter(t)
	for link, to := range map[string]string{
		"d/again.yaml": "a.yaml", "d/dangling.yaml": "none", "d/here": ".", "d/parent": "..",
		"d/self.yaml": "self.yaml", "d/shared": "../shared", "shared/back": "../d",
	} {
		must(t, os.Symlink(to, link))
	}
	must(t, syscall.Mkfifo("d/pipe.yaml", 0o600))
	checkInput(t, read(t, Options{}, "d", "d/a.yaml", "shared"),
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
	_, err = writer.WriteString(object("Pod", "p"))
	must(t, err)
	must(t, writer.Close())
	name := fmt.Sprint("/dev/fd/", reader.Fd())
	checkInput(t, read(t, Options{}, name), name+":1:1 Pod/p")
}
