package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	theIndex   = "the index"
	theArchive = "the archive"
)

// repositories is the source for charts that an index.yaml lists.
type repositories struct{ *client }

func (r repositories) resolve(ctx context.Context, chart *request) (string, error) {
	entries, err := r.entries(ctx, chart)
	if err != nil {
		return "", err
	}
	versions := make([]string, len(entries))
	for i, e := range entries {
		versions[i] = e.Version
	}
	if version, found := chart.choose(versions); found {
		return version, nil
	}
	return "", errNoVersion
}

func (r repositories) download(ctx context.Context, chart *request, version string) ([]byte, error) {
	entries, err := r.entries(ctx, chart)
	if err != nil {
		return nil, err
	}
	e := entries[slices.IndexFunc(entries, func(e entry) bool { return e.Version == version })]
	written, err := url.Parse(e.URLs[0])
	if err != nil {
		return nil, failuref("the index has a broken URL for the chart; publish it again")
	}
	location := chart.repository.JoinPath("/").ResolveReference(written)
	if !written.IsAbs() && written.Host == "" && written.RawQuery == "" {
		location.RawQuery = chart.repository.RawQuery
	}
	if location.Scheme == schemeOCI {
		return r.downloadFromRegistry(ctx, location, version)
	}
	data, err := r.get(ctx, chart.repository, location, theArchive, maxArchiveBytes)
	if err == nil && e.Digest != "" && !strings.EqualFold(strings.TrimPrefix(e.Digest, "sha256:"), fmt.Sprintf("%x", sha256.Sum256(data))) {
		return nil, errDigest
	}
	return data, err
}

// downloadFromRegistry follows an index to a registry, as Bitnami's leads. The registry gives the digest.
func (r repositories) downloadFromRegistry(ctx context.Context, location *url.URL, version string) ([]byte, error) {
	path, tag, hasTag := strings.Cut(location.Path, ":")
	if !hasTag {
		tag = version
	}
	chart, err := Reference{Repository: "oci://" + location.Host + path, Version: tag}.parse()
	if err != nil {
		return nil, failure{err}
	}
	return registries(r).download(ctx, chart, chart.version)
}

func (r repositories) entries(ctx context.Context, chart *request) ([]entry, error) {
	found, err := r.indexes.Do(chart.repository.String(), func() (*index, error) {
		data, err := r.get(ctx, chart.repository, chart.repository.JoinPath("index.yaml"), theIndex, maxIndexBytes)
		if err != nil {
			return nil, err
		}
		return newIndex(data), nil
	})
	if err != nil {
		return nil, err
	}
	return found.entries(chart.name)
}

func (r repositories) get(ctx context.Context, repository, location *url.URL, what string, limit int64) ([]byte, error) {
	s, err := r.sessions.Do(repository.String(), func() (*session, error) { return r.newSession(repository) })
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", userAgent)
	if what == theArchive {
		// Some servers call an archive's own compression an encoding, which Go would then undo.
		request.Header.Set("Accept-Encoding", "identity")
	}
	response, err := (&http.Client{Transport: s, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, statusError(response.StatusCode)
	case response.ContentLength > limit:
		return nil, tooLarge(what, limit)
	}
	return r.read(response.Body, what, limit)
}

// session gives a repository's password and client certificate to its own scheme, host and port, and to no other.
type session struct {
	repository  *url.URL
	login       login
	own, others http.RoundTripper
}

func (r repositories) newSession(repository *url.URL) (*session, error) {
	logins, err := r.repositoryLogins()
	if err != nil {
		return nil, err
	}
	s := &session{repository: repository, login: loginFor(repository, logins), own: r.shared.Transport, others: r.shared.Transport}
	if user := repository.User; user != nil {
		s.login.Username = user.Username()
		s.login.Password, _ = user.Password()
	}
	settings, err := s.login.tlsSettings()
	if settings != nil {
		s.own = r.transport(settings)
	}
	return s, err
}

func (s *session) RoundTrip(request *http.Request) (*http.Response, error) {
	if !sameOrigin(request.URL, s.repository) {
		return s.others.RoundTrip(request)
	}
	if s.login.Username != "" || s.login.Password != "" {
		request = request.Clone(request.Context())
		request.SetBasicAuth(s.login.Username, s.login.Password)
	}
	return s.own.RoundTrip(request)
}
