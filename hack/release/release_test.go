package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"debug/elf"
	"debug/pe"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// standIn returns a git clone, at a tag, of a program that only prints its version.
// Usher itself takes minutes to build for each platform.
func standIn(t *testing.T) source {
	s := source{root: t.TempDir(), log: io.Discard}
	if err := errors.Join(
		s.write("go.mod", []byte("module usher.test/usher\n\ngo 1.26\n")),
		s.write("LICENSE", []byte("the licence")),
		s.write(".gitignore", []byte("bin\ndist\n")),
		s.write("cmd/usher/main.go", []byte("package main\n\nvar release string\n\nfunc main() { print(release) }\n")),
	); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	for _, args := range []string{"init", "add .", "-c user.name=test -c user.email=test@usher.test commit -m test", "tag v1.2.3"} {
		if output, err := exec.CommandContext(t.Context(), "git", append([]string{"-C", s.root}, strings.Fields(args)...)...).CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v\n%s", args, err, output)
		}
	}
	return s
}

func (s source) read(path string) []byte { return must(os.ReadFile(filepath.Join(s.root, path))) }

func unpack(t *testing.T, archive io.Reader) source {
	s := source{root: t.TempDir(), log: io.Discard}
	r := tar.NewReader(archive)
	for header, err := r.Next(); !errors.Is(err, io.EOF); header, err = r.Next() {
		if must(header, err).Uid != 0 || header.Mode&0o026 != 0o004 {
			t.Errorf("%s has owner %d and mode %o; want it root's, for all to read and no other to write", header.Name, header.Uid, header.Mode)
		}
		if header.Typeflag == tar.TypeReg {
			if err := errors.Join(s.write(header.Name, must(io.ReadAll(r))), os.Chmod(filepath.Join(s.root, header.Name), fs.FileMode(header.Mode))); err != nil {
				t.Fatal(err)
			}
		}
	}
	return s
}

func (s source) mustImage(t *testing.T, name string, push bool) {
	t.Helper()
	if err := s.image(t.Context(), name, "amd64", push); err != nil {
		t.Fatal(err)
	}
}

// saved reads the archive as Docker and crane do.
func (s source) saved(tag string) v1.Image {
	return must(tarball.ImageFromPath(filepath.Join(s.root, imageArchive), new(must(name.NewTag(tag)))))
}

func TestImage(t *testing.T) {
	s := standIn(t)
	s.mustImage(t, "usher", false)
	archive := s.read(imageArchive)

	index := must(layout.ImageIndexFromPath(unpack(t, bytes.NewReader(archive)).root))
	listed := must(index.IndexManifest()).Manifests[0]
	image := must(index.Image(listed.Digest))
	if err := errors.Join(validate.Index(index), validate.Image(s.saved("usher:v1.2.3"))); err != nil {
		t.Fatal(err)
	}
	if listed.MediaType != types.OCIManifestSchema1 || !strings.HasSuffix(listed.Annotations["io.containerd.image.name"], "/library/usher:v1.2.3") {
		t.Errorf("the index lists %+v, want an OCI image by its full name", listed)
	}
	config := must(image.ConfigFile())
	got := fmt.Sprintln(config.Platform(), config.Config.User, config.Config.Entrypoint, config.Config.Labels["org.opencontainers.image.version"])
	if want := "linux/amd64 65532:65532 [/usher] v1.2.3\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}

	files := unpack(t, mutate.Extract(image))
	program := must(elf.NewFile(bytes.NewReader(files.read("usher"))))
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) || program.Section(".symtab") != nil {
		t.Error("the program needs a loader, or is not stripped")
	}
	if !x509.NewCertPool().AppendCertsFromPEM(files.read("etc/ssl/certs/ca-certificates.crt")) {
		t.Error("the image has no CAs")
	}

	elsewhere := source{root: t.TempDir(), log: io.Discard}
	if err := os.CopyFS(elsewhere.root, os.DirFS(s.root)); err != nil {
		t.Fatal(err)
	}
	if elsewhere.mustImage(t, "usher", false); !bytes.Equal(elsewhere.read(imageArchive), archive) {
		t.Error("the same commit in another folder gives other bytes")
	}
}

func TestPushOfAnEditedTree(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	s, repository := standIn(t), server.Listener.Addr().String()+"/team/usher"
	if err := s.write("LICENSE", []byte("edited")); err != nil {
		t.Fatal(err)
	}
	for image, tag := range map[string]string{repository: repository + ":v1.2.3-dirty", repository + ":mine": repository + ":mine"} {
		s.mustImage(t, image, true)
		pushed := must(remote.Image(must(name.NewTag(tag))))
		if err := validate.Image(pushed); err != nil || must(pushed.ConfigName()) != must(s.saved(tag).ConfigName()) {
			t.Errorf("%s is not the image in the archive: %v", tag, err)
		}
	}
}

func TestDist(t *testing.T) {
	s, host := standIn(t), runtime.GOOS+"/"+runtime.GOARCH
	if err := errors.Join(os.RemoveAll(filepath.Join(s.root, ".git")), s.write("dist/usher_v0.1.0_linux_amd64.tar.gz", nil)); err != nil {
		t.Fatal(err)
	}
	if err := s.dist(t.Context(), []string{host}); err == nil || !strings.Contains(err.Error(), "VERSION=") {
		t.Errorf("got %v with no git, want a call for VERSION", err)
	}
	s.version = "v2.0.0"
	if err := s.dist(t.Context(), []string{"windows/amd64", host}); err != nil {
		t.Fatal(err)
	}

	native, windows := "usher_v2.0.0_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz", "usher_v2.0.0_windows_amd64.zip"
	want := fmt.Sprintf("%x  %s\n%x  %s\n", sha256.Sum256(s.read("dist/"+native)), native, sha256.Sum256(s.read("dist/"+windows)), windows)
	if got, all := string(s.read("dist/SHA256SUMS")), must(os.ReadDir(filepath.Join(s.root, "dist"))); got != want || len(all) != 3 {
		t.Errorf("got %v with sums\n%swant three files and\n%s", all, got, want)
	}
	files := unpack(t, must(gzip.NewReader(bytes.NewReader(s.read("dist/"+native)))))
	says := must(exec.CommandContext(t.Context(), filepath.Join(files.root, "usher")).CombinedOutput())
	if string(says) != s.version || string(files.read("LICENSE")) != "the licence" {
		t.Errorf("the program says %q and the licence %q", says, files.read("LICENSE"))
	}
	zipped := must(zip.OpenReader(filepath.Join(s.root, "dist", windows)))
	defer zipped.Close()
	if _, err := pe.NewFile(bytes.NewReader(must(fs.ReadFile(zipped, "usher.exe")))); err != nil {
		t.Errorf("usher.exe is not for Windows: %v", err)
	}
}

// The linker ignores -X for a variable that does not exist.
func TestUsherHasTheVersionVariable(t *testing.T) {
	declaration := "\nvar " + strings.TrimPrefix(versionVariable, "main.") + " string\n"
	if !bytes.Contains(source{root: "../.."}.read("cmd/usher/version.go"), []byte(declaration)) {
		t.Errorf("cmd/usher/version.go lacks %q", declaration)
	}
}

func TestBadInputIsRefusedBeforeBuilding(t *testing.T) {
	// With no tree to build, nothing can be pushed even if a check fails.
	s := source{root: t.TempDir(), log: io.Discard}
	for want, err := range map[string]error{
		"in lower case":              s.image(t.Context(), "Usher", "amd64", false),
		"[registry/]name[:tag]":      s.image(t.Context(), "usher@sha256:"+strings.Repeat("0", 64), "amd64", false),
		"the registry's host":        s.image(t.Context(), "team/usher", "amd64", true),
		`no platform "linux/x86_64"`: s.image(t.Context(), "usher", "x86_64", false),
		`no platform "macos"`:        s.dist(t.Context(), []string{"linux/amd64", "macos"}),
		"like v1.2.3":                source{root: s.root, version: "1 -X y", log: io.Discard}.dist(t.Context(), []string{"linux/amd64"}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
