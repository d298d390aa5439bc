package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/environment"
	"github.com/usher-k8s/usher/internal/kube/managed"
)

// proxyAnnotation names the Proxy that a Secret was made for.
const proxyAnnotation = "usher.dev/proxy"

var proxyKind = v1alpha1.GroupVersion.WithKind("Proxy")

func conflict(name string) error {
	return unavailable(v1alpha1.ReasonSecretConflict,
		"the Secret %q was not made for this Proxy, and Usher will not overwrite it; delete it, or rename the Proxy", name)
}

// secretFailure turns an error into what the Ready condition says. Only a transient one is returned:
// the watch on Secrets sees the fix for any other.
func secretFailure(err error) (finding, error) {
	if fault, ok := errors.AsType[*unavailableError](err); ok {
		return finding{metav1.ConditionFalse, fault.reason, fault.message}, nil
	}
	if err != nil {
		return finding{metav1.ConditionFalse, v1alpha1.ReasonSecretError, err.Error()}, err
	}
	return finding{}, nil
}

// ownSecretNames lists the Secrets that Usher makes for a Proxy, with that of its credentials before a restore.
func ownSecretNames(p *v1alpha1.Proxy) []string {
	names := []string{rules.SecretName(p), credentialsSecretName(p)}
	if record := originOf(p); record.IsRestoredAs(p) {
		names = append(names, rules.CredentialsSecretName(record.UID()))
	}
	return names
}

// secretNames lists the Secrets that a Proxy writes or reads.
func secretNames(p *v1alpha1.Proxy) []string {
	names := ownSecretNames(p)
	if ref := p.Spec.CredentialsSecretRef; ref != nil {
		names = append(names, ref.Name)
	}
	return names
}

// publish makes `<name>-proxy` hold the Proxy's URL, and what to reach without it.
func (r *proxyReconciler) publish(ctx context.Context, p *v1alpha1.Proxy, c *provider.Credentials) error {
	noProxy, err := r.noProxy.NoProxy(ctx)
	if err != nil {
		return err
	}
	desired := newSecret(p, rules.SecretName(p), environment.Data(proxyURL(p, c), noProxy, p.Spec.NoProxy))
	desired.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: proxyKind.GroupVersion().String(), Kind: proxyKind.Kind, Name: p.Name, UID: p.UID, Controller: ptr.To(true),
	}}
	secret, err := r.readSecret(ctx, p, desired.Name)
	switch {
	case err != nil:
	case secret == nil:
		err = r.storeSecret(ctx, p, desired)
	case !madeFor(secret, p):
		p.Status.SecretName = ""
		err = conflict(secret.Name)
	case !metav1.IsControlledBy(secret, p) || !maps.EqualFunc(secret.Data, desired.Data, bytes.Equal):
		others := slices.DeleteFunc(secret.OwnerReferences, func(owner metav1.OwnerReference) bool { return isProxyNamed(&owner, p.Name) })
		secret.OwnerReferences, secret.Data = append(others, desired.OwnerReferences...), desired.Data
		err = r.storeSecret(ctx, p, secret)
	}
	if err == nil {
		p.Status.SecretName = desired.Name
	}
	return err
}

// proxyURL is the URL of the address in the Proxy's status.
func proxyURL(p *v1alpha1.Proxy, c *provider.Credentials) *url.URL {
	u := &url.URL{Scheme: string(v1alpha1.SchemeHTTP), Host: hostPort(p)}
	if endpoint := p.Spec.Endpoint; endpoint != nil && endpoint.Scheme != "" {
		u.Scheme = string(endpoint.Scheme)
	}
	if c != nil {
		u.User = url.UserPassword(c.Username, c.Password)
	}
	return u
}

func isProxyNamed(owner *metav1.OwnerReference, name string) bool {
	return owner.Name == name && schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == proxyKind.GroupKind()
}

func newSecret(p *v1alpha1.Proxy, name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   p.Namespace,
			Name:        name,
			Labels:      managed.Labels(),
			Annotations: map[string]string{proxyAnnotation: p.Name},
		},
		Data: data,
	}
}

// readSecret returns nil for a Secret that does not exist.
func (r *proxyReconciler) readSecret(ctx context.Context, p *v1alpha1.Proxy, name string) (*corev1.Secret, error) {
	return r.secrets.Read(ctx, client.ObjectKey{Namespace: p.Namespace, Name: name})
}

// storeSecret creates a new Secret, or updates one that was read.
func (r *proxyReconciler) storeSecret(ctx context.Context, p *v1alpha1.Proxy, secret *corev1.Secret) error {
	if err := r.confirmCurrent(ctx, p); err != nil {
		return err
	}
	return r.secrets.Store(ctx, r.client, secret)
}

// deleteSecrets removes a Managed Proxy's Secrets with its instance, so that no pod starts with a
// dead address while the garbage collector catches up.
func (r *proxyReconciler) deleteSecrets(ctx context.Context, p *v1alpha1.Proxy) error {
	for _, name := range ownSecretNames(p) {
		if err := r.deleteSecret(ctx, p, name); err != nil {
			return err
		}
	}
	return nil
}

// deleteSecret leaves alone one that was not made for the Proxy.
func (r *proxyReconciler) deleteSecret(ctx context.Context, p *v1alpha1.Proxy, name string) error {
	secret, err := r.secrets.ReadLive(ctx, client.ObjectKey{Namespace: p.Namespace, Name: name})
	if secret == nil || !madeFor(secret, p) {
		return err
	}
	// A later Proxy of the same name may have made it.
	if err := r.confirmCurrent(ctx, p); err != nil {
		return err
	}
	unchanged := client.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}
	if err := r.client.Delete(ctx, secret, unchanged); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the Secret %q: %w", name, err)
	}
	return nil
}
