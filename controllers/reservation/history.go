package reservation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/managed"
	"github.com/usher-k8s/usher/internal/kube/paged"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=configmaps,verbs=get;list;create;patch,namespace=usher-reservations

const (
	historyPrefix = "provisioned."
	// stillExists is the entry of a request that has not been deleted. It sorts after every time.
	stillExists = "exists"
	// maxHistory is how many requests are remembered for each namespace.
	maxHistory = 1000
)

// history remembers which requests were provisioned, so that a pod can be let go after its request is deleted.
//
// Each tenant's namespace owns a ConfigMap in the placeholders' namespace. That maps the name of a request
// to stillExists, or to the time of its deletion.
type history struct {
	live      client.Reader
	writer    client.Writer
	clock     clock.PassiveClock
	namespace string

	mu sync.Mutex
	// existing maps each request that is stored as stillExists to when it last had a consumer. It is nil until loaded.
	existing map[types.NamespacedName]time.Time
}

// load reads, once, which requests are stored as existing. The caller holds the lock.
func (h *history) load(ctx context.Context) error {
	if h.existing != nil {
		return nil
	}
	const pageSize = 50
	existing := map[types.NamespacedName]time.Time{}
	err := paged.Each(ctx, h.live, h.namespace, &corev1.ConfigMapList{}, pageSize, func(stored *corev1.ConfigMap) error {
		namespace, ours := strings.CutPrefix(stored.Name, historyPrefix)
		for name, entry := range stored.Data {
			if ours && entry == stillExists {
				existing[types.NamespacedName{Namespace: namespace, Name: name}] = h.clock.Now()
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("reading which requests were provisioned: %w", err)
	}
	h.existing = existing
	return nil
}

// keys lists the requests that are stored as existing.
func (h *history) keys(ctx context.Context) ([]types.NamespacedName, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.load(ctx)
	return slices.Collect(maps.Keys(h.existing)), err
}

// note brings a request's entry up to date. pr is nil if there is no such request of the reserve class.
func (h *history) note(ctx context.Context, key types.NamespacedName, pr *provreqv1.ProvisioningRequest, hasConsumers bool) error {
	h.mu.Lock()
	err := h.load(ctx)
	lastConsumer, wasStored := h.existing[key]
	h.mu.Unlock()
	now, exists := h.clock.Now(), pr != nil && reserve.WasProvisioned(pr)
	switch {
	case err != nil:
	case exists && !wasStored:
		err = h.store(ctx, key, stillExists)
	case !exists && wasStored:
		// Objects are dated in whole seconds. A workload of this very second came after the deletion, unless
		// the request has only just had consumers.
		if now.Sub(lastConsumer) < 2*time.Second {
			now = now.Add(time.Second)
		}
		err = h.store(ctx, key, now.UTC().Format(time.RFC3339))
	}
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !exists {
		delete(h.existing, key)
	} else if hasConsumers {
		h.existing[key] = now
	} else {
		h.existing[key] = lastConsumer
	}
	return nil
}

// deletedAt is when a provisioned request of that name was deleted. It is zero if none is remembered.
func (h *history) deletedAt(ctx context.Context, key types.NamespacedName) (time.Time, error) {
	stored, err := h.read(ctx, key.Namespace)
	if stored.Data[key.Name] == stillExists {
		return h.clock.Now().Add(time.Second), nil
	}
	deleted, _ := time.Parse(time.RFC3339, stored.Data[key.Name])
	return deleted, err
}

// read returns a ConfigMap with no UID if the namespace has none.
func (h *history) read(ctx context.Context, namespace string) (*corev1.ConfigMap, error) {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: h.namespace, Name: historyPrefix + namespace}}
	if err := h.live.Get(ctx, client.ObjectKeyFromObject(stored), stored); client.IgnoreNotFound(err) != nil {
		return stored, fmt.Errorf("reading which requests were provisioned: %w", err)
	}
	return stored, nil
}

func (h *history) store(ctx context.Context, key types.NamespacedName, entry string) error {
	stored, err := h.read(ctx, key.Namespace)
	if err == nil && stored.UID == "" {
		err = h.create(ctx, key.Namespace, stored.DeepCopy())
	}
	if err == nil {
		patch, _ := json.Marshal(map[string]any{"data": changesFor(stored.Data, key.Name, entry)}) // It has only strings.
		err = h.writer.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch))
	}
	// If a namespace is gone, so are the pods that could ask.
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("recording that the request was provisioned: %w", err)
	}
	return nil
}

func (h *history) create(ctx context.Context, tenant string, empty *corev1.ConfigMap) error {
	var owner corev1.Namespace
	if err := h.live.Get(ctx, client.ObjectKey{Name: tenant}, &owner); err != nil {
		return err
	}
	empty.Labels = managed.Labels()
	empty.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: owner.Name, UID: owner.UID}}
	return client.IgnoreAlreadyExists(h.writer.Create(ctx, empty))
}

// changesFor sets one entry, and removes as many of the oldest others as it takes to stay within maxHistory.
func changesFor(entries map[string]string, name, entry string) map[string]*string {
	changes := map[string]*string{name: &entry}
	others := slices.DeleteFunc(slices.Collect(maps.Keys(entries)), func(other string) bool { return other == name })
	slices.SortFunc(others, func(a, b string) int { return cmp.Or(cmp.Compare(entries[a], entries[b]), cmp.Compare(a, b)) })
	for _, oldest := range others[:max(0, len(others)+1-maxHistory)] {
		changes[oldest] = nil
	}
	return changes
}
