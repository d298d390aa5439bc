package main

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const imageArchive = "bin/usher-image.tar"

// image writes the image to imageArchive, and pushes it if asked. A name with no tag gets the version.
func (s source) image(ctx context.Context, imageName, arch string, push bool) error {
	named, err := parseImageName(imageName, push)
	if err != nil {
		return err
	}
	if err := s.check(ctx, "linux/"+arch); err != nil {
		return err
	}
	b, err := s.build(ctx, "linux/"+arch)
	if err != nil {
		return err
	}
	tag, ok := named.(reference.NamedTagged)
	if !ok {
		// A tag cannot hold the plus of +dirty.
		if tag, err = reference.WithTag(named, strings.ReplaceAll(b.version, "+", "-")); err != nil {
			return err
		}
	}
	image, err := assemble(b, arch)
	if err != nil {
		return fmt.Errorf("assembling the image: %w", err)
	}
	archive, digest, err := archiveOf(image, tag, b.time)
	if err != nil {
		return fmt.Errorf("archiving the image: %w", err)
	}
	if err := s.write(imageArchive, archive); err != nil {
		return err
	}
	if push {
		if err := pushImage(ctx, image, tag); err != nil {
			return fmt.Errorf("pushing %s: %w", tag, err)
		}
	}
	fmt.Fprintf(s.log, "%s@%s\n", reference.FamiliarString(tag), digest)
	return nil
}

func parseImageName(text string, push bool) (reference.Named, error) {
	named, err := reference.ParseNormalizedNamed(text)
	if _, hasDigest := named.(reference.Digested); err != nil || hasDigest {
		return nil, fmt.Errorf("IMAGE is %q; write it as [registry/]name[:tag], with the name in lower case", text)
	}
	// A name with no registry would be sent to a public one.
	if push && !strings.HasPrefix(text, reference.Domain(named)+"/") {
		return nil, fmt.Errorf("IMAGE is %q; to push, begin it with the registry's host", text)
	}
	return named, nil
}

// assemble returns an image of one layer, with no base.
func assemble(b build, arch string) (v1.Image, error) {
	layer, err := layerOf(b.time,
		file{"LICENSE", 0o644, b.licence},
		file{"etc/", 0o755, nil},
		file{"etc/ssl/", 0o755, nil},
		file{"etc/ssl/certs/", 0o755, nil},
		file{"etc/ssl/certs/ca-certificates.crt", 0o644, publicRoots()},
		file{"usher", 0o755, b.program},
	)
	if err != nil {
		return nil, err
	}
	labels := map[string]string{
		"org.opencontainers.image.title":       "usher",
		"org.opencontainers.image.description": "Admission control for capacity on Kubernetes",
		"org.opencontainers.image.licenses":    "Apache-2.0",
		"org.opencontainers.image.version":     b.version,
		"org.opencontainers.image.created":     b.time.Format(time.RFC3339),
	}
	if b.revision != "" {
		labels["org.opencontainers.image.revision"] = b.revision
	}
	created := v1.Time{Time: b.time}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: created, RootFS: v1.RootFS{Type: "layers"},
		// The kubelet can tell that a user is not root only from a number.
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{"/usher"}, WorkingDir: "/", Labels: labels},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: created, CreatedBy: "make image"}})
}

func layerOf(modified time.Time, files ...file) (v1.Layer, error) {
	content, err := tarGzipOf(modified, files...)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
}

// publicRoots returns the CAs that Mozilla trusts, for calls to the cloud providers.
func publicRoots() (roots []byte) {
	for root := range bundle.Roots() {
		// PEM cannot say that a root is only partly trusted.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

// pushImage logs in with what `docker login` or `podman login` stored.
func pushImage(ctx context.Context, image v1.Image, tag reference.NamedTagged) error {
	target, err := name.NewTag(tag.String())
	if err != nil {
		return err
	}
	return remote.Write(target, image, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}
