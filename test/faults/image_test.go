package faults

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/usher-k8s/usher/test/controlplane"
)

// image is what make image writes, unpacked.
type image struct {
	dir        string
	User       string
	Entrypoint []string
}

var builtImage = sync.OnceValues(func() (*image, error) {
	if err := runIn(controlplane.Root(), "make", "image", "IMAGE=usher", "VERSION=test", "ARCH="); err != nil {
		return nil, err
	}
	bin := filepath.Join(controlplane.Root(), "bin")
	return unpackImage(filepath.Join(bin, "usher-image.tar"), filepath.Join(bin, "image"))
})

func runIn(dir, program string, args ...string) error {
	command := exec.CommandContext(context.Background(), program, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w\n%s", program, args, err, output)
	}
	return nil
}

func unpackImage(path, dir string) (*image, error) {
	archive, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	blobs := map[string][]byte{}
	if err := eachFile(bytes.NewReader(archive), func(header *tar.Header, content []byte) error {
		blobs[header.Name] = content
		return nil
	}); err != nil {
		return nil, err
	}
	var manifests [1]struct {
		Config string
		Layers []string
	}
	var described struct{ Config image }
	if err := errors.Join(json.Unmarshal(blobs["manifest.json"], &manifests), json.Unmarshal(blobs[manifests[0].Config], &described), os.RemoveAll(dir)); err != nil {
		return nil, err
	}
	described.Config.dir = filepath.Join(dir, "layers")
	for _, name := range manifests[0].Layers {
		layer, err := gzip.NewReader(bytes.NewReader(blobs[name]))
		if err == nil {
			err = eachFile(layer, func(header *tar.Header, content []byte) error {
				return writeFile(filepath.Join(described.Config.dir, header.Name), content, header.FileInfo().Mode())
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return &described.Config, nil
}

func eachFile(archive io.Reader, visit func(*tar.Header, []byte) error) error {
	for reader := tar.NewReader(archive); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		content, err := io.ReadAll(reader)
		if err == nil && header.Typeflag == tar.TypeReg {
			err = visit(header, content)
		}
		if err != nil {
			return err
		}
	}
}

func writeFile(path string, content []byte, mode fs.FileMode) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, mode))
}

// newContainer returns a file system that has only the image's files and the mounted ones, with the image's user.
func (in *installation) newContainer(mounted map[string][]byte) (entrypoint string, _ *controlplane.Container) {
	in.Helper()
	built, err := builtImage()
	in.must(err)
	c := &controlplane.Container{}
	_, err = fmt.Sscanf(built.User, "%d:%d", &c.UID, &c.GID)
	in.must(err)
	// Beside the image, its files can be linked instead of copied.
	c.Root, err = os.MkdirTemp(filepath.Dir(built.dir), "container-")
	in.must(err)
	in.Cleanup(func() { in.must(os.RemoveAll(c.Root)) })
	in.must(os.Chmod(c.Root, 0o755))
	in.must(fs.WalkDir(os.DirFS(built.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.MkdirAll(filepath.Join(c.Root, path), 0o755)
		}
		return os.Link(filepath.Join(built.dir, path), filepath.Join(c.Root, path))
	}))
	for path, content := range mounted {
		in.must(writeFile(filepath.Join(c.Root, path), content, 0o644))
	}
	return built.Entrypoint[0], c
}
