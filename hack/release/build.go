package main

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// versionVariable is what `usher version` prefers to the version that Go records.
const versionVariable = "main.release"

var validVersion = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._+-]{0,127}$`)

// source is a tree to build.
type source struct {
	root string
	// version, if set, replaces the one that Go derives from git.
	version string
	log     io.Writer
}

// build is the program for one platform, and what is shipped with it.
type build struct {
	program, licence  []byte
	version, revision string
	// time is the commit's, so that building again gives the same bytes.
	time time.Time
}

// check finds what is wrong before the first build, which takes minutes.
func (s source) check(ctx context.Context, platforms ...string) error {
	if s.version != "" && !validVersion.MatchString(s.version) {
		return fmt.Errorf("VERSION is %q; write it like v1.2.3, with letters, digits and ._+- only", s.version)
	}
	known, err := exec.CommandContext(ctx, "go", "tool", "dist", "list").Output()
	if err != nil {
		return fmt.Errorf("asking Go for its platforms: %w", err)
	}
	for _, platform := range platforms {
		if !slices.Contains(strings.Fields(string(known)), platform) {
			return fmt.Errorf("there is no platform %q; name one from `go tool dist list`, like linux/arm64", platform)
		}
	}
	return nil
}

func (s source) build(ctx context.Context, platform string) (b build, err error) {
	dir, err := os.MkdirTemp("", "usher-release-")
	if err != nil {
		return b, err
	}
	defer os.RemoveAll(dir)
	path, ldflags := filepath.Join(dir, "usher"), "-s -w"
	if s.version != "" {
		ldflags += " -X " + versionVariable + "=" + s.version
	}

	fmt.Fprintln(s.log, "Building", platform, "(a few minutes the first time)")
	goos, goarch, _ := strings.Cut(platform, "/")
	// -buildvcs is named because GOFLAGS may have turned it off.
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=auto", "-ldflags", ldflags, "-o", path, "./cmd/usher")
	cmd.Dir, cmd.Env = s.root, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	if output, err := cmd.CombinedOutput(); err != nil {
		return b, fmt.Errorf("building %s: %w\n%s", platform, err, output)
	}
	if b, err = s.describe(path); err != nil {
		return b, err
	}
	if b.program, err = os.ReadFile(path); err != nil {
		return b, err
	}
	b.licence, err = os.ReadFile(filepath.Join(s.root, "LICENSE"))
	return b, err
}

// describe takes the version from the program, so that the two cannot differ.
func (s source) describe(program string) (build, error) {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return build{}, err
	}
	// With no commit, the time is the earliest that a zip file can hold.
	b := build{version: cmp.Or(s.version, info.Main.Version), time: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)}
	if b.version == "(devel)" {
		return b, errors.New("this tree is not a git clone, so it has no version; give one, like VERSION=v1.2.3")
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.revision = setting.Value
		case "vcs.time":
			b.time, err = time.Parse(time.RFC3339, setting.Value)
		}
	}
	return b, err
}

// write stores a file below the root.
func (s source) write(path string, content []byte) error {
	full := filepath.Join(s.root, path)
	if err := os.MkdirAll(filepath.Dir(full), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(full, content, 0o644); err != nil {
		return err
	}
	fmt.Fprintln(s.log, "Wrote", path)
	return nil
}
