package certs

import (
	"bytes"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

const fieldManager = "usher-certs"

func managedLabels() map[string]string {
	return map[string]string{"app.kubernetes.io/managed-by": "usher"}
}

// readSecret returns the live Secret, or a new one with no resource version.
func readSecret(ctx context.Context, api clients, key types.NamespacedName) (*corev1.Secret, error) {
	secret, err := api.core.Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: key.Namespace,
				Name:      key.Name,
				Labels:    managedLabels(),
			},
			// The API server warns about a Secret of type TLS with no leaf, as ours is at first.
			Type: corev1.SecretTypeOpaque,
		}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Secret: %w", err)
	}
	return secret, nil
}

// writeSecret stores a state by compare-and-swap, unless the Secret already
// holds it, and reports whether it wrote. Keys that are not ours stay.
func writeSecret(ctx context.Context, api clients, read *corev1.Secret, s state) (bool, error) {
	ours, err := s.encode()
	if err != nil {
		return false, err
	}
	secret := read.DeepCopy()
	secret.Data = map[string][]byte{}
	maps.Copy(secret.Data, read.Data)
	delete(secret.Data, caKeyKey)
	maps.Copy(secret.Data, ours)
	if maps.EqualFunc(secret.Data, read.Data, bytes.Equal) {
		return false, nil
	}
	secrets, create := api.core.Secrets(secret.Namespace), read.ResourceVersion == ""
	if create {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: fieldManager})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	switch {
	case err == nil:
		return true, nil
	case create && apierrors.IsNotFound(err):
		return false, fmt.Errorf("the Secret's namespace does not exist; run `kubectl create namespace %s`", secret.Namespace)
	case ptr.Deref(read.Immutable, false):
		return false, fmt.Errorf("the Secret is immutable; delete it and Usher will make a new one: %w", err)
	default:
		return false, fmt.Errorf("writing the Secret: %w", err)
	}
}
