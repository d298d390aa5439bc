package store

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

const (
	maxManifestBytes = 4 << 20
	maxTags          = 100_000
)

// chartLayers are the media types under which Helm pushes an archive, and once did.
var chartLayers = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

// registries is the source for charts in OCI registries.
type registries struct{ *client }

func (r registries) open(chart *request) (*remote.Repository, error) {
	name := registry.Reference{Registry: chart.repository.Host, Repository: strings.TrimPrefix(chart.repository.Path+"/"+chart.name, "/")}
	if err := name.Validate(); err != nil {
		return nil, err
	}
	authorized := &auth.Client{Client: r.shared, Cache: r.tokens[chart.plainHTTP]}
	authorized.SetUserAgent(userAgent)
	// A pull request can ask for plain HTTP, and must not make a password travel in clear that way.
	if !chart.plainHTTP || chart.isLoopback() {
		authorized.Credential = r.credential
	}
	return &remote.Repository{Reference: name, Client: authorized, PlainHTTP: chart.plainHTTP}, nil
}

func (r registries) credential(ctx context.Context, host string) (auth.Credential, error) {
	logins, err := r.registryLogins()
	if err != nil {
		return auth.EmptyCredential, err
	}
	found, err := credentials.Credential(logins)(ctx, host)
	if err != nil {
		return auth.EmptyCredential, errRegistryLogin
	}
	return found, nil
}

func (r registries) resolve(ctx context.Context, chart *request) (string, error) {
	if _, err := semver.NewConstraint(chart.version); err != nil && chart.version != "" || chart.isDigest() {
		return chart.version, nil
	}
	repository, err := r.open(chart)
	if err != nil {
		return "", err
	}
	// The tag may yet be spelt with a v, and then only the list has it.
	if isExact(chart.version) {
		if _, err := repository.Resolve(ctx, tagOf(chart.version)); !errors.Is(err, errdef.ErrNotFound) {
			return chart.version, err
		}
	}
	var versions []string
	err = repository.Tags(ctx, "", func(tags []string) error {
		for _, tag := range tags {
			versions = append(versions, versionOfTag(tag))
		}
		if len(versions) > maxTags {
			return failuref("the registry lists more than %d tags for it; name an exact version", maxTags)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	if version, found := chart.choose(versions); found {
		return version, nil
	}
	return "", errNoVersion
}

func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }

func (r registries) download(ctx context.Context, chart *request, version string) ([]byte, error) {
	repository, err := r.open(chart)
	if err != nil {
		return nil, err
	}
	// A version such as other/name:tag must not be read as a whole reference.
	if strings.ContainsAny(version, "/@") {
		return nil, errdef.ErrInvalidReference
	}
	described, body, err := repository.FetchReference(ctx, tagOf(version))
	if err != nil {
		return nil, err
	}
	data, err := r.verified(body, described, "the manifest", maxManifestBytes)
	if err != nil {
		return nil, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool { return slices.Contains(chartLayers, layer.MediaType) })
	if i < 0 {
		return nil, failuref("the registry has something other than a Helm chart there; correct the name, or publish it with `helm push`")
	}
	if manifest.Layers[i].Digest.Validate() != nil {
		return nil, errDigest
	}
	if body, err = repository.Blobs().Fetch(ctx, manifest.Layers[i]); err != nil {
		return nil, err
	}
	return r.verified(body, manifest.Layers[i], theArchive, maxArchiveBytes)
}

// verified reads and closes a body that must have the described digest.
func (r registries) verified(body io.ReadCloser, described ocispec.Descriptor, what string, limit int64) ([]byte, error) {
	defer func() { _ = body.Close() }()
	if described.Size > limit {
		return nil, tooLarge(what, limit)
	}
	data, err := r.read(body, what, limit)
	if err == nil && described.Digest.Algorithm().FromBytes(data) != described.Digest {
		return nil, errDigest
	}
	return data, err
}
