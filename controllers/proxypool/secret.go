package proxypool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/managed"
)

// poolAnnotation names the pool that a Secret was made for.
const poolAnnotation = "usher.dev/pool"

var errNotOurs = errors.New("was not made for this pool, and Usher will not overwrite it; delete it, or rename the pool")

func (p *pass) newSecret(namespace, name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{Data: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, Labels: managed.Labels(), Annotations: map[string]string{poolAnnotation: p.pool.Name},
	}}
}

// isOwnSecret reports whether Usher made a Secret for a pool of this name. A restore drops owner references.
func (p *pass) isOwnSecret(secret *corev1.Secret) bool {
	return pool.ControllerName(secret) == p.pool.Name || managed.Is(secret) && secret.Annotations[poolAnnotation] == p.pool.Name
}

// ensureSecret creates a Secret, or puts its data and its controller right.
func (p *pass) ensureSecret(ctx context.Context, desired *corev1.Secret) error {
	key := client.ObjectKeyFromObject(desired)
	secret, err := p.secrets.Read(ctx, key)
	switch {
	case err != nil:
		return err
	case secret == nil:
	case !p.isOwnSecret(secret):
		return fmt.Errorf("the Secret %q %w", key.Name, errNotOurs)
	case maps.EqualFunc(secret.Data, desired.Data, bytes.Equal) && !slices.ContainsFunc(desired.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return !metav1.IsControlledBy(secret, &metav1.ObjectMeta{UID: owner.UID})
	}):
		return nil
	}
	if err := p.confirmCurrent(ctx); err != nil {
		return err
	}
	if secret == nil {
		return p.secrets.Store(ctx, p.client, desired)
	}
	secret.Data = desired.Data
	for _, owner := range desired.OwnerReferences {
		setController(secret, owner)
	}
	return p.secrets.Store(ctx, p.client, secret)
}

// deleteSecret leaves alone one that was not made for the pool.
func (p *pass) deleteSecret(ctx context.Context, namespace, name string) error {
	secret, err := p.secrets.ReadLive(ctx, client.ObjectKey{Namespace: namespace, Name: name})
	if secret == nil || !p.isOwnSecret(secret) {
		return err
	}
	if err := p.client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the Secret %q: %w", name, err)
	}
	return nil
}
