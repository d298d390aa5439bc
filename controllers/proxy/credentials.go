package proxy

import (
	"context"
	"crypto/rand"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/environment"
)

// restoredFromAnnotation has the UID that the Proxy had when it last had these credentials.
const restoredFromAnnotation = "usher.dev/restored-from"

// credentials are those of a Managed Proxy. Their Secret is immutable, so its UID stands for
// them in the status and gives nothing away.
type credentials struct {
	provider.Credentials
	uid types.UID
	// restoredFrom is the UID that the Proxy had before a restore, if these are its credentials from then.
	restoredFrom types.UID
}

// credentialsSecretName names the Secret with a Managed Proxy's generated credentials. They are
// kept apart from `<name>-proxy` so that it appears only when complete, which makes a pod wait for
// it instead of starting with no proxy, and so that it can be repaired with the same password.
func credentialsSecretName(p *v1alpha1.Proxy) string { return rules.CredentialsSecretName(p.UID) }

// ensureCredentials returns a Managed Proxy's credentials, and generates them if there are none.
func (r *proxyReconciler) ensureCredentials(ctx context.Context, p *v1alpha1.Proxy) (credentials, error) {
	name := credentialsSecretName(p)
	secret, err := r.readSecret(ctx, p, name)
	if err != nil {
		return credentials{}, err
	}
	if secret == nil {
		if secret, err = r.createCredentials(ctx, p); err != nil {
			return credentials{}, err
		}
	}
	found := credentialsIn(secret)
	if !madeFor(secret, p) || !ptr.Deref(secret.Immutable, false) || found.Username == "" || found.Password == "" {
		return credentials{}, conflict(name)
	}
	return credentials{Credentials: found, uid: secret.UID, restoredFrom: types.UID(secret.Annotations[restoredFromAnnotation])}, nil
}

// createCredentials gives the Secret no owner. After a restore that keeps owner references, the garbage
// collector would delete it at once. The Proxy's finalizer sees to that instead.
func (r *proxyReconciler) createCredentials(ctx context.Context, p *v1alpha1.Proxy) (*corev1.Secret, error) {
	restored, from, err := r.restoredCredentials(ctx, p)
	if err != nil {
		return nil, err
	}
	login := ptr.Deref(restored, provider.Credentials{Username: environment.Username, Password: rand.Text()})
	secret := newSecret(p, credentialsSecretName(p), map[string][]byte{
		corev1.BasicAuthUsernameKey: []byte(login.Username),
		corev1.BasicAuthPasswordKey: []byte(login.Password),
	})
	secret.Type, secret.Immutable = corev1.SecretTypeBasicAuth, ptr.To(true)
	if restored != nil && from != "" {
		secret.Annotations[restoredFromAnnotation] = string(from)
	}
	return secret, r.storeSecret(ctx, p, secret)
}

// externalCredentials returns the credentials that an External Proxy names, or nil if it names none.
func (r *proxyReconciler) externalCredentials(ctx context.Context, p *v1alpha1.Proxy) (*provider.Credentials, error) {
	ref := p.Spec.CredentialsSecretRef
	if ref == nil {
		return nil, nil
	}
	secret, err := r.readSecret(ctx, p, ref.Name)
	if err != nil {
		return nil, err
	}
	unusable := func(fault string) error {
		return unavailable(v1alpha1.ReasonCredentialsUnavailable, "the Secret %q %s", ref.Name, fault)
	}
	if secret == nil {
		return nil, unusable("does not exist; create it with the keys username and password")
	}
	found := credentialsIn(secret)
	// A file, or echo, adds a line end that is no part of a login.
	found.Username, found.Password = strings.TrimRight(found.Username, "\r\n"), strings.TrimRight(found.Password, "\r\n")
	// Some proxies take a token as the user name and an empty password.
	if _, hasPassword := secret.Data[corev1.BasicAuthPasswordKey]; found.Username == "" || !hasPassword {
		return nil, unusable("lacks a key; give it both username and password")
	}
	if strings.Contains(found.Username, ":") {
		return nil, unusable("has a colon in its username, which Basic authentication cannot carry; use another name")
	}
	return &found, nil
}

func credentialsIn(secret *corev1.Secret) provider.Credentials {
	return provider.Credentials{
		Username: string(secret.Data[corev1.BasicAuthUsernameKey]),
		Password: string(secret.Data[corev1.BasicAuthPasswordKey]),
	}
}
