package metacache

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/commit"
)

// The bounds of what a SecretReader keeps.
const (
	maxKeptSecrets = 1 << 14
	maxKeptSize    = 4 << 10
)

// SecretReader reads a Secret from the API server only when the watch shows another version than
// the one that it last read. So a poll costs no request, and yet only Secrets in use are in memory.
type SecretReader struct {
	Live client.Reader
	// Versions has the metadata of every Secret.
	Versions client.Reader
	kept     *lru.Cache
}

// NewSecretReader takes a cache from New as versions.
func NewSecretReader(live, versions client.Reader) *SecretReader {
	return &SecretReader{Live: live, Versions: versions, kept: lru.New(maxKeptSecrets)}
}

// Read returns nil for a Secret that does not exist. What it returns may lag as a cache does.
func (s *SecretReader) Read(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	if kept, ok := s.kept.Get(key); ok {
		secret, seen := kept.(*corev1.Secret), Secret()
		if s.Versions.Get(ctx, key, seen) == nil && seen.ResourceVersion == secret.ResourceVersion {
			return secret.DeepCopy(), nil
		}
	}
	secret, err := s.ReadLive(ctx, key)
	if secret != nil && secret.Size() <= maxKeptSize {
		s.kept.Add(key, secret.DeepCopy())
	}
	return secret, err
}

// ReadLive asks the API server, and keeps nothing.
func (s *SecretReader) ReadLive(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	s.kept.Remove(key)
	secret := &corev1.Secret{}
	err := s.Live.Get(ctx, key, secret)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Secret %q: %w", key.Name, err)
	}
	return secret, nil
}

// Store creates a new Secret, or updates one that was read. It returns commit.ErrStale if someone else has written
// it since, which the watch sees too.
func (s *SecretReader) Store(ctx context.Context, c client.Writer, secret *corev1.Secret) (err error) {
	s.kept.Remove(client.ObjectKeyFromObject(secret))
	if secret.ResourceVersion == "" {
		err = c.Create(ctx, secret)
	} else {
		err = c.Update(ctx, secret)
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return commit.ErrStale
	} else if err != nil {
		return fmt.Errorf("writing the Secret %q: %w", secret.Name, err)
	}
	return nil
}
