package budget

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// MaxStaleness is how old a replica's knowledge of which Budgets exist can be when it judges a write.
// So every replica enforces a generation of a Budget that has been stored for this long.
const MaxStaleness = time.Second

// knownBudgets has the latest version of each Budget that a replica has seen, from its watch or from
// its own reads and writes. A watch can stall with no sign, so while writes come in, a consistent list
// confirms it. That can take 100 ms, and so runs ahead of the writes that need it.
type knownBudgets struct {
	reader     client.Reader
	confirming singleflight.Group

	mu     sync.RWMutex
	byName map[string]*knownBudget
	// confirmed is when the last list began that has been taken in, and forgot when forget was last called.
	confirmed, forgot time.Time
}

// knownBudget never changes.
type knownBudget struct {
	*v1alpha1.Budget
	selector labels.Selector
	// firstSeen has when this replica learnt of each pending charge, by its ID.
	firstSeen map[string]time.Time
}

func (k *knownBudgets) put(b *v1alpha1.Budget) { k.replace("", b) }

// replace takes b if it is newer than the known version, or if that is void.
func (k *knownBudgets) replace(void v1alpha1.ResourceVersion, b *v1alpha1.Budget) {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := k.byName[b.Name]
	if old == nil {
		old = &knownBudget{}
	} else if !newer(versionOf(b), versionOf(old)) && (void == "" || versionOf(old) != void) {
		return
	}
	known, now := &knownBudget{b, Selector(b), make(map[string]time.Time, len(b.Status.PendingCharges))}, time.Now()
	for i := range b.Status.PendingCharges {
		id := b.Status.PendingCharges[i].ID
		if known.firstSeen[id] = old.firstSeen[id]; known.firstSeen[id].IsZero() {
			known.firstSeen[id] = now
		}
	}
	k.byName[b.Name] = known
}

func versionOf(object metav1.Object) v1alpha1.ResourceVersion {
	return v1alpha1.ResourceVersion(object.GetResourceVersion())
}

// forget takes a deletion that may be old news. A successor of that name may have been known, so what is
// left counts as unconfirmed.
func (k *knownBudgets) forget(name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.byName, name)
	k.confirmed, k.forgot = time.Time{}, time.Now()
}

// get returns nil for a budget that is not known.
func (k *knownBudgets) get(name string) *v1alpha1.Budget {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if b := k.byName[name]; b != nil {
		return b.Budget
	}
	return nil
}

// find returns the budgets that wanted accepts, in name order.
func (k *knownBudgets) find(wanted func(*knownBudget) bool) (found []*knownBudget) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	for _, b := range k.byName {
		if wanted(b) {
			found = append(found, b)
		}
	}
	slices.SortFunc(found, func(a, b *knownBudget) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// waitUntilRecent returns once every Budget is known as it was MaxStaleness before the call, or later.
func (k *knownBudgets) waitUntilRecent(ctx context.Context) error {
	for now := time.Now(); ; {
		k.mu.RLock()
		age := now.Sub(k.confirmed)
		k.mu.RUnlock()
		if age <= MaxStaleness/2 {
			return nil
		}
		listed := k.confirming.DoChan("", func() (any, error) { return nil, k.confirm() })
		if age <= MaxStaleness {
			return nil
		}
		select {
		case result := <-listed:
			if result.Err != nil {
				return fmt.Errorf("listing Budgets: %w", result.Err)
			}
		case <-ctx.Done():
			return fmt.Errorf("listing Budgets: %w", ctx.Err())
		}
	}
}

// isRolledBack reports whether a list is late enough to have the known version of a budget, and has an older
// one. That happens once etcd is restored from a snapshot with its revision raised.
func isRolledBack(known, listed metav1.Object, list metav1.ListInterface) bool {
	return newer(versionOf(known), versionOf(listed)) && newer(v1alpha1.ResourceVersion(list.GetResourceVersion()), versionOf(known))
}

func (k *knownBudgets) confirm() error {
	ctx, cancel := context.WithTimeout(context.Background(), roundTimeout)
	defer cancel()
	began, list := time.Now(), &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("BudgetList"))
	if err := k.reader.List(ctx, list); err != nil {
		return err
	}
	exists := make(map[string]bool, len(list.Items))
	for i := range list.Items {
		listed := &list.Items[i]
		exists[listed.Name] = true
		var void v1alpha1.ResourceVersion
		if known := k.get(listed.Name); known != nil && isRolledBack(known, listed, list) {
			void = versionOf(known)
		} else if known != nil && known.UID == listed.UID && known.Generation >= listed.Generation {
			continue
		}
		b := &v1alpha1.Budget{}
		if err := k.reader.Get(ctx, client.ObjectKey{Name: listed.Name}, b); err == nil {
			k.replace(void, b)
		} else if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.byName, func(name string, b *knownBudget) bool {
		return !exists[name] && !newer(versionOf(b), v1alpha1.ResourceVersion(list.ResourceVersion))
	})
	if !began.Before(k.forgot) {
		k.confirmed = began
	}
	return nil
}
