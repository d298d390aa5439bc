package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"sigs.k8s.io/yaml"
)

// login is what `helm repo add` stores.
type login struct {
	URL                   string `json:"url"`
	Username              string `json:"username"`
	Password              string `json:"password"`
	CertFile              string `json:"certFile"`
	KeyFile               string `json:"keyFile"`
	CAFile                string `json:"caFile"`
	InsecureSkipTLSVerify bool   `json:"insecure_skip_tls_verify"`
}

func readRepositoryLogins() ([]login, error) {
	path := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var file struct {
		Repositories []login `json:"repositories"`
	}
	if err != nil || yaml.Unmarshal(data, &file) != nil {
		return nil, failuref("Helm's list of repositories, %s, cannot be read; correct or remove it", path)
	}
	return file.Repositories, nil
}

// loginFor returns the user's login for a repository, or the zero login.
func loginFor(repository *url.URL, logins []login) login {
	i := slices.IndexFunc(logins, func(l login) bool {
		known, err := url.Parse(l.URL)
		return err == nil && sameOrigin(known, repository) && strings.TrimRight(known.Path, "/") == repository.Path
	})
	if i < 0 {
		return login{}
	}
	return logins[i]
}

// tlsSettings returns nil if the login has none.
func (l login) tlsSettings() (*tls.Config, error) {
	if l.CertFile == "" && l.CAFile == "" && !l.InsecureSkipTLSVerify {
		return nil, nil
	}
	settings := &tls.Config{InsecureSkipVerify: l.InsecureSkipTLSVerify} //nolint:gosec // The user told Helm so, for this repository.
	if l.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(l.CertFile, l.KeyFile)
		if err != nil {
			return nil, failuref("the client certificate %s cannot be loaded; add the repository to Helm again", l.CertFile)
		}
		settings.Certificates = []tls.Certificate{certificate}
	}
	if l.CAFile != "" {
		settings.RootCAs = x509.NewCertPool()
		if data, err := os.ReadFile(l.CAFile); err != nil || !settings.RootCAs.AppendCertsFromPEM(data) {
			return nil, failuref("the CA %s cannot be loaded; add the repository to Helm again", l.CAFile)
		}
	}
	return settings, nil
}

var errRegistryLogin = failuref("the registry's login cannot be read from Helm's or Docker's config.json, or from its credential helper; log in again with `helm registry login`")

// readRegistryLogins reads Helm's logins, and then Docker's.
func readRegistryLogins() (credentials.Store, error) {
	helm, err := credentials.NewStore(cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json")), credentials.StoreOptions{})
	if err != nil {
		return nil, errRegistryLogin
	}
	if docker, err := credentials.NewStoreFromDocker(credentials.StoreOptions{}); err == nil {
		return credentials.NewStoreWithFallbacks(helm, docker), nil
	}
	return helm, nil
}
