package join

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/kubeconfig"
)

// givenKey is the annotation of the hub's Secret that lists the parts of its Endpoint which came from flags. A
// later join keeps those, and takes the rest from the user's kubeconfig again.
const givenKey = "usher.dev/join-flags"

// Endpoint is how a member's API server is reached.
type Endpoint struct {
	Server, TLSServerName string
	// CA has certificates in PEM. With none, the public authorities are trusted.
	CA string
}

// EndpointOf returns the Endpoint of a kubeconfig's context, and none of its credentials.
func EndpointOf(config *rest.Config) (e Endpoint, _ error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return e, err
	}
	e.Server, e.TLSServerName = server.String(), config.ServerName
	if len(config.CAData) > 0 {
		e.CA, err = certificatesIn(config.CAData)
	} else if config.CAFile != "" {
		e.CA, err = ReadCA(config.CAFile)
	}
	return e, err
}

// ReadCA returns the certificates in a file, and leaves out any key beside them.
func ReadCA(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	return certificatesIn(data)
}

func certificatesIn(data []byte) (string, error) {
	certificates, err := certutil.ParseCertsPEM(data)
	if err != nil {
		return "", errors.New("it has no certificate in PEM")
	}
	encoded, err := certutil.EncodeCertificates(certificates...)
	return string(encoded), err
}

// endpoint returns how the hub is to reach the member, and the flags that have had a say in that. stored may be nil.
func (o *Options) endpoint(stored *corev1.Secret) (e Endpoint, flags []string, _ error) {
	var earlier Endpoint
	var earlierFlags []string
	if stored != nil {
		if config, err := kubeconfig.FromSecret(stored, v1alpha1.KubeconfigReference{}); err == nil {
			earlier, earlierFlags = Endpoint{config.Host, config.ServerName, string(config.CAData)}, strings.Split(stored.Annotations[givenKey], ",")
		}
	}
	choose := func(flag, given, earlier, local string) string {
		if given == "" && !slices.Contains(earlierFlags, flag) {
			return local
		}
		flags = append(flags, flag)
		return cmp.Or(given, earlier)
	}
	e.Server = choose("server", o.Given.Server, earlier.Server, o.Local.Server)
	e.TLSServerName = choose("tls-server-name", o.Given.TLSServerName, earlier.TLSServerName, o.Local.TLSServerName)
	e.CA = choose("certificate-authority", o.Given.CA, earlier.CA, o.Local.CA)
	if e.CA == "" && o.LocalIsUnverified {
		return e, nil, errors.New("the member's context skips the check of its certificate, which the hub never does; pass --certificate-authority")
	}
	data, err := e.kubeconfig("not yet known")
	if err == nil {
		_, err = kubeconfig.Parse(data)
	}
	if err != nil {
		return e, nil, fmt.Errorf("the hub's kubeconfig %w; pass --server with the address at which the hub reaches the member", err)
	}
	return e, flags, nil
}

func (e Endpoint) kubeconfig(token string) ([]byte, error) {
	const name = "member"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: e.Server, TLSServerName: e.TLSServerName, CertificateAuthorityData: []byte(e.CA)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
