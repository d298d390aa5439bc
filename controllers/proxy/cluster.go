package proxy

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/metacache"
)

// cluster is the reconcilers' access to the API server.
type cluster struct {
	// client reads from the cache, so it must never be asked for a Secret.
	client  client.Client
	live    client.Reader
	secrets *secretReader
	events  events.EventRecorder
}

// requests lists the cached Proxies that match, for a watch on something that they depend on.
func (c cluster) requests(ctx context.Context, match ...client.ListOption) []reconcile.Request {
	var proxies v1alpha1.ProxyList
	if err := c.client.List(ctx, &proxies, match...); err != nil {
		log.FromContext(ctx).Error(err, "Cannot list the Proxies that a change affects")
	}
	requests := make([]reconcile.Request, len(proxies.Items))
	for i := range proxies.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&proxies.Items[i])
	}
	return requests
}

// The bounds of what a secretReader keeps.
const (
	maxKeptSecrets = 1 << 14
	maxKeptSize    = 4 << 10
)

// secretReader reads a Secret from the API server only when the watch shows another version than
// the one that it last read. So a poll costs no request, and yet only Secrets in use are in memory.
type secretReader struct {
	live client.Reader
	// versions has the metadata of every Secret.
	versions client.Reader
	kept     *lru.Cache
}

func newSecretReader(live, versions client.Reader) *secretReader {
	return &secretReader{live: live, versions: versions, kept: lru.New(maxKeptSecrets)}
}

// read returns nil for a Secret that does not exist. What it returns may lag as a cache does.
func (s *secretReader) read(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	if kept, ok := s.kept.Get(key); ok {
		secret, seen := kept.(*corev1.Secret), metacache.Secret()
		if s.versions.Get(ctx, key, seen) == nil && seen.ResourceVersion == secret.ResourceVersion {
			return secret.DeepCopy(), nil
		}
	}
	secret, err := s.readLive(ctx, key)
	if secret != nil && secret.Size() <= maxKeptSize {
		s.kept.Add(key, secret.DeepCopy())
	}
	return secret, err
}

// readLive asks the API server, and keeps nothing.
func (s *secretReader) readLive(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	s.forget(key)
	secret := &corev1.Secret{}
	err := s.live.Get(ctx, key, secret)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Secret %q: %w", key.Name, err)
	}
	return secret, nil
}

// forget makes the next read a live one.
func (s *secretReader) forget(key client.ObjectKey) { s.kept.Remove(key) }
