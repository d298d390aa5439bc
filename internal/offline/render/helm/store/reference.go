package store

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"

	"github.com/usher-k8s/usher/internal/text/clip"
)

const schemeOCI = "oci"

var digestPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$`) })

// Reference names a chart in a repository.
type Reference struct {
	// Repository is the http or https URL of the folder that has index.yaml, or oci://host/path.
	Repository string
	// Name may be empty for OCI, if Repository is the chart's whole path.
	Name string
	// Version is exact, a range, or empty for the newest. For OCI it may be any tag.
	Version string
	// Digest is that of an OCI manifest, and wins over Version.
	Digest string
	// PlainHTTP reaches an OCI registry without TLS.
	PlainHTTP bool
}

// request is a Reference that is well formed.
type request struct {
	// repository has no slash at its end. For OCI it lacks the last part of the path, which is name.
	repository *url.URL
	name       string
	// version is a version, a range, a tag or a digest.
	version   string
	plainHTTP bool
}

func (r Reference) parse() (*request, error) {
	repository, err := url.Parse(r.Repository)
	if err != nil || repository.Hostname() == "" || !slices.Contains([]string{"http", "https", schemeOCI}, repository.Scheme) {
		// The text is not quoted, because it may hold a password.
		return nil, errors.New("the chart's repository is not a URL that starts with https://, http:// or oci://; correct it")
	}
	repository.Host, repository.Fragment = strings.ToLower(repository.Host), ""
	repository.Path, repository.RawPath = strings.TrimRight(repository.Path, "/"), strings.TrimRight(repository.RawPath, "/")
	chart := &request{repository: repository, name: r.Name, version: strings.TrimSpace(r.Version)}
	if chart.isOCI() {
		folder, name := path.Split(path.Join("/", repository.Path, r.Name))
		repository.Path, repository.RawPath = strings.TrimRight(folder, "/"), ""
		chart.name, chart.plainHTTP = name, r.PlainHTTP
		chart.version = cmp.Or(r.Digest, versionOfTag(chart.version))
	}
	switch {
	case chart.name == "":
		return nil, fmt.Errorf("no chart of %s is named; name one", display(repository))
	case r.Digest != "" && (!chart.isOCI() || !chart.isDigest()):
		return nil, fmt.Errorf("the digest of chart %s is not that of an OCI manifest, such as sha256:…; correct it", clip.To(100, chart.name))
	}
	return chart, nil
}

func (r *request) isOCI() bool    { return r.repository.Scheme == schemeOCI }
func (r *request) isDigest() bool { return digestPattern().MatchString(r.version) }

func (r *request) isLoopback() bool {
	addr, err := netip.ParseAddr(r.repository.Hostname())
	return r.repository.Hostname() == "localhost" || err == nil && addr.IsLoopback()
}

// String names the chart without the credentials that a URL may have.
func (r *request) String() string {
	return fmt.Sprintf("chart %s of %s", clip.To(200, strings.TrimSpace(r.name+" "+r.version)), display(r.repository))
}

func display(u *url.URL) string {
	return clip.To(200, (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String())
}

// folder is where the store keeps the chart's versions. What came without TLS never stands in for what needs it.
func (r *request) folder() string {
	parts := []string{"charts", r.repository.Scheme, escape(r.repository.Host)}
	if r.plainHTTP && !r.isLoopback() {
		parts[1] += "+http"
	}
	for part := range strings.SplitSeq(r.repository.Path, "/") {
		parts = append(parts, escape(part))
	}
	if query := r.repository.RawQuery; query != "" {
		parts = append(parts, fmt.Sprintf("@%.8x", sha256.Sum256([]byte(query))))
	}
	return filepath.Join(append(parts, escape(r.name))...)
}

// escape makes any text the name of one file, which is never hidden, . or .. .
func escape(text string) string {
	text = url.QueryEscape(text)
	if rest, ok := strings.CutPrefix(text, "."); ok {
		return "%2E" + rest
	}
	return text
}

func unescape(name string) string {
	text, _ := url.PathUnescape(name) // A name that the store did not write gives no version.
	return text
}

// versionOfTag undoes Helm's spelling of a version's +, which a tag cannot have.
func versionOfTag(tag string) string {
	if version := strings.ReplaceAll(tag, "_", "+"); isExact(version) {
		return version
	}
	return tag
}

// isExact reports whether text is one whole version. What is published under one is taken never to change.
func isExact(text string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	return err == nil
}

// choose picks as Helm and Flux do: the version that is written the same, or else the highest in the range.
func (r *request) choose(versions []string) (chosen string, found bool) {
	if r.version != "" && slices.Contains(versions, r.version) {
		return r.version, true
	}
	wanted, err := semver.NewConstraint(cmp.Or(r.version, "*"))
	if err != nil {
		return "", false
	}
	var highest *semver.Version
	for _, text := range versions {
		version, err := semver.NewVersion(text)
		if err != nil || r.isOCI() && !isExact(text) || !wanted.Check(version) {
			continue
		}
		if highest == nil || cmp.Or(version.Compare(highest), cmp.Compare(text, chosen)) > 0 {
			highest, chosen = version, text
		}
	}
	return chosen, highest != nil
}
