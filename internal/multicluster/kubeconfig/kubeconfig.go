// Package kubeconfig reads a kubeconfig that somebody else wrote.
//
// A kubeconfig can run programs, read files and send its credentials elsewhere, so only inline
// data is accepted. No error quotes a value, since any of them may be a credential.
package kubeconfig

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// FromSecret is Parse for the kubeconfig that ref names in secret.
func FromSecret(secret *corev1.Secret, ref v1alpha1.KubeconfigReference) (*rest.Config, error) {
	key := cmp.Or(ref.Key, v1alpha1.DefaultKubeconfigKey)
	data, ok := secret.Data[key]
	if !ok {
		return nil, fmt.Errorf("the Secret %q has no key %q; add it, or set kubeconfigSecretRef.key to one of %q",
			secret.Name, key, slices.Sorted(maps.Keys(secret.Data)))
	}
	config, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig in the Secret %q %w", secret.Name, err)
	}
	return config, nil
}

// InUse is the part of a MemberCluster's Ready message by which one can tell that a changed Secret has been tried.
func InUse(secret *corev1.Secret) string {
	return fmt.Sprintf("with version %s of the Secret", secret.ResourceVersion)
}

// Parse returns the connection of a kubeconfig's current context. An error is a whole message
// but for its subject, the kubeconfig.
func Parse(data []byte) (*rest.Config, error) {
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("does not parse; write it with kubectl config view --minify --flatten")
	}
	if refused := refusedFields(file); len(refused) > 0 {
		return nil, errors.New("must hold inline data only, but " + strings.Join(refused, ", and "))
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return nil, errors.New("has no current context; set current-context to one of its contexts")
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil {
		return nil, errors.New("lacks the cluster or the user that its current context names; add them")
	}
	if err := cmp.Or(checkCluster(cluster), checkUser(user)); err != nil {
		return nil, err
	}
	// Field by field, so that nothing which a later client-go adds to the format gets through.
	return &rest.Config{
		Host:        cluster.Server,
		BearerToken: strings.TrimSpace(user.Token),
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName,
			CAData:     cluster.CertificateAuthorityData,
			CertData:   user.ClientCertificateData,
			KeyData:    user.ClientKeyData,
		},
	}, nil
}

// refusedFields looks at the unused entries too, which one edit would make current.
func refusedFields(file *clientcmdapi.Config) []string {
	found := sets.New[string]()
	refuse := func(present bool, field, advice string) {
		if present {
			found.Insert(fmt.Sprintf("sets %s (%s)", field, advice))
		}
	}
	for _, c := range file.Clusters {
		refuse(c.CertificateAuthority != "", "certificate-authority", "use certificate-authority-data")
		refuse(c.InsecureSkipTLSVerify, "insecure-skip-tls-verify", "use certificate-authority-data")
		refuse(c.ProxyURL != "", "proxy-url", "set HTTPS_PROXY on Usher instead")
	}
	for _, u := range file.AuthInfos {
		refuse(u.Exec != nil, "exec", "use token, or client-certificate-data")
		refuse(u.AuthProvider != nil, "auth-provider", "use token, or client-certificate-data")
		refuse(u.Username+u.Password != "", "username or password", "use token, or client-certificate-data")
		refuse(u.TokenFile != "", "tokenFile", "use token")
		refuse(u.ClientCertificate != "", "client-certificate", "use client-certificate-data")
		refuse(u.ClientKey != "", "client-key", "use client-key-data")
		refuse(u.Impersonate+u.ImpersonateUID != "" || len(u.ImpersonateGroups)+len(u.ImpersonateUserExtra) > 0,
			"as, as-uid, as-groups or as-user-extra", "remove them; Usher chooses whom to impersonate")
	}
	return sets.List(found)
}

func checkCluster(c *clientcmdapi.Cluster) error {
	server, err := url.Parse(c.Server)
	if err != nil || server.Scheme != "https" || server.Hostname() == "" || server.User != nil || server.RawQuery+server.Fragment != "" {
		return errors.New("needs a server such as https://member.example.com:6443, with no user or query")
	}
	if ca := c.CertificateAuthorityData; len(ca) > 0 && !x509.NewCertPool().AppendCertsFromPEM(ca) {
		return errors.New("has no certificate in certificate-authority-data; give PEM, in base64")
	}
	return nil
}

func checkUser(u *clientcmdapi.AuthInfo) error {
	token := strings.TrimSpace(u.Token)
	if strings.ContainsFunc(token, unicode.IsControl) {
		return errors.New("has a line break or control character in its token; write the token on one line")
	}
	if len(u.ClientCertificateData)+len(u.ClientKeyData) > 0 {
		if _, err := tls.X509KeyPair(u.ClientCertificateData, u.ClientKeyData); err != nil {
			return errors.New("has a client-certificate-data and client-key-data that are not a pair; give both as PEM, in base64")
		}
	} else if token == "" {
		return errors.New("has no credentials; set token, or client-certificate-data and client-key-data")
	}
	return nil
}
