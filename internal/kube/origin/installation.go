package origin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Installation is one Usher in one cluster, written as <ID>@<cluster>. The cluster is part of it
// because an ID that is given as a flag is restored with the Deployment.
type Installation string

// ID is the label on the installation's proxy instances.
func (i Installation) ID() string {
	id, _, _ := strings.Cut(string(i), "@")
	return id
}

func (i Installation) isValid() bool {
	id, cluster, _ := strings.Cut(string(i), "@")
	return id != "" && cluster != "" && len(validation.IsValidLabelValue(id))+len(validation.IsValidLabelValue(cluster)) == 0
}

// Identity finds out which installation this is, once.
type Identity struct {
	// Reader must not be a cache.
	Reader client.Reader
	// Namespace is Usher's own.
	Namespace string
	// ID defaults to one that derives from Namespace and the UID of kube-system.
	ID string

	mu    sync.Mutex
	known Installation
}

// Get returns the installation. Changing how its ID derives would disown every proxy instance.
func (i *Identity) Get(ctx context.Context) (Installation, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.known != "" {
		return i.known, nil
	}
	var system corev1.Namespace
	if err := i.Reader.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return "", fmt.Errorf("reading the namespace kube-system, whose UID identifies this cluster: %w", err)
	}
	id, cluster := sha256.Sum256([]byte(string(system.UID)+"/"+i.Namespace)), sha256.Sum256([]byte(system.UID))
	i.known = Installation(cmp.Or(i.ID, hex.EncodeToString(id[:16])) + "@" + hex.EncodeToString(cluster[:6]))
	return i.known, nil
}
