package manifesttest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Git runs git in a folder, with none of the developer's settings, and returns what it prints.
func Git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", append([]string{"-c", "user.name=Jo", "-c", "user.email=jo@example.com", "-c", "protocol.file.allow=always"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %s: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// Write writes the files below a folder, and removes each one that has no content.
func (fs Files) Write(t *testing.T, dir string) {
	t.Helper()
	for name, content := range fs {
		path := filepath.Join(dir, name)
		var err error
		if content == "" {
			err = os.RemoveAll(path)
		} else {
			err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Commit writes the files and commits them. A folder that is no repository becomes one, on the branch main.
func (fs Files) Commit(t *testing.T, dir string) {
	t.Helper()
	fs.Write(t, dir)
	if _, err := os.Stat(filepath.Join(dir, ".git")); err != nil {
		Git(t, dir, "init", "--initial-branch=main", "--template=")
	}
	Git(t, dir, "add", "--all")
	Git(t, dir, "commit", "--allow-empty", "--message=Change the files")
}
