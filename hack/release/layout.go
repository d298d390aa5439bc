package main

import (
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// archiveOf returns an OCI layout that also has Docker's manifest.json, as `docker save`
// writes it. Some tools read only the one, and some only the other.
func archiveOf(image v1.Image, tag reference.NamedTagged, modified time.Time) ([]byte, v1.Hash, error) {
	descriptor, descriptorErr := partial.Descriptor(image)
	manifest, manifestErr := image.RawManifest()
	config, configErr := image.RawConfigFile()
	configDigest, digestErr := image.ConfigName()
	layers, layersErr := image.Layers()
	if err := errors.Join(descriptorErr, manifestErr, configErr, digestErr, layersErr); err != nil {
		return nil, v1.Hash{}, err
	}
	files := []file{{"blobs/", 0o755, nil}, {"blobs/sha256/", 0o755, nil}, blob(descriptor.Digest, manifest), blob(configDigest, config)}
	saved := tarball.Descriptor{Config: blob(configDigest, nil).name, RepoTags: []string{reference.FamiliarString(tag)}}
	for _, layer := range layers {
		f, err := layerBlob(layer)
		if err != nil {
			return nil, v1.Hash{}, err
		}
		files, saved.Layers = append(files, f), append(saved.Layers, f.name)
	}

	index, indexErr := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{{
		MediaType: descriptor.MediaType, Size: descriptor.Size, Digest: descriptor.Digest,
		// containerd wants the name in full, as the kubelet asks for it.
		Annotations: map[string]string{"io.containerd.image.name": tag.String(), "org.opencontainers.image.ref.name": tag.Tag()},
	}}})
	dockerManifest, dockerErr := json.Marshal(tarball.Manifest{saved})
	archive, err := tarOf(modified, append(files,
		file{"index.json", 0o644, index},
		file{"manifest.json", 0o644, dockerManifest},
		file{"oci-layout", 0o644, []byte(`{"imageLayoutVersion":"1.0.0"}`)},
	)...)
	return archive, descriptor.Digest, errors.Join(indexErr, dockerErr, err)
}

func blob(digest v1.Hash, content []byte) file {
	return file{"blobs/" + digest.Algorithm + "/" + digest.Hex, 0o644, content}
}

func layerBlob(layer v1.Layer) (file, error) {
	digest, err := layer.Digest()
	if err != nil {
		return file{}, err
	}
	compressed, err := layer.Compressed()
	if err != nil {
		return file{}, err
	}
	defer compressed.Close()
	content, err := io.ReadAll(compressed)
	return blob(digest, content), err
}
