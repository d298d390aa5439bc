package budget

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/paged"
)

const (
	holdersShown   = 3
	holdersPage    = 20
	holdersTimeout = 500 * time.Millisecond
)

// nameHolders adds to each objection about a limit what the requester could give up. Other
// namespaces' objects are not the requester's business.
func nameHolders(objections []Objection, write *Write, usage func() *Usage) {
	for i := range objections {
		o := &objections[i]
		if o.Resource == "" {
			continue
		}
		holders := slices.DeleteFunc(usage().holders(write.Namespace), func(h *Holder) bool {
			return new(h.Resources[o.Resource]).Sign() <= 0
		})
		slices.SortFunc(holders, func(a, b *Holder) int {
			return cmp.Or(new(b.Resources[o.Resource]).Cmp(a.Resources[o.Resource]), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Resource, b.Resource))
		})
		var names []string
		for _, h := range holders[:min(len(holders), holdersShown)] {
			names = append(names, fmt.Sprintf("%s holds %s", h.Name, format(h.Resources[o.Resource], o.Budget.Spec.Limits[o.Resource])))
		}
		if len(names) > 0 {
			o.Message += "; in this namespace " + strings.Join(names, ", ")
		}
	}
}

// holderFinder reads what namespaces hold, for messages. A tenant decides how many objects there
// are and how large, so it reads one namespace at a time, in small pages.
type holderFinder struct {
	reader client.Reader
	shared singleflight.Group
	turn   *semaphore.Weighted
}

// usageIn is what a namespace's objects hold, pods aside, as far as that can be read in a
// moment. Concurrent callers share the result, and must not change it.
func (f *holderFinder) usageIn(ctx context.Context, namespace string) *Usage {
	usage, _, _ := f.shared.Do(namespace, func() (any, error) {
		ctx, cancel := context.WithTimeout(ctx, holdersTimeout)
		defer cancel()
		usage := NewUsage()
		if f.turn.Acquire(ctx, 1) == nil {
			defer f.turn.Release(1)
			f.read(ctx, namespace, usage)
		}
		return usage, nil
	})
	return usage.(*Usage)
}

func (f *holderFinder) read(ctx context.Context, namespace string, usage *Usage) {
	for _, kind := range Kinds {
		if kind.Numerous {
			continue
		}
		_ = paged.Each(ctx, f.reader, namespace, kind.new("List").(client.ObjectList), holdersPage, func(object runtime.Object) error {
			if holder, err := kind.HolderOf(ctx, object.(client.Object)); err == nil {
				usage.Put(holder)
			}
			return ctx.Err()
		})
	}
}
