package lookup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/footprint"
	"github.com/usher-k8s/usher/internal/kube/paged"
)

const (
	// syncWait is how long a request waits for a watch that has only just started.
	syncWait = time.Second
	// The pause after a failure grows from retryPause to maxRetryPause. One for want of room is costly to repeat.
	retryPause    = time.Second
	maxRetryPause = 8 * time.Second
	oversizePause = time.Minute
)

// ErrNotSynced is the error of a query whose objects are still being listed.
var ErrNotSynced = errors.New("its objects are still being listed; try again in a moment")

// Watches keeps the objects of some queries current. A watch that is not synced, or has broken, gives an error, and
// never a part of its objects or frozen ones.
type Watches struct {
	start func(Query) *watcher

	mu       sync.Mutex
	watchers map[Query]*watcher
	// wanted has the queries of each policy that has any.
	wanted map[string][]Query
}

// NewWatches returns none yet. Those that it starts end with ctx.
func NewWatches(ctx context.Context, c client.WithWatch) *Watches {
	allowance := &footprint.Allowance{Bytes: MaxTotalBytes}
	return &Watches{watchers: map[Query]*watcher{}, wanted: map[string][]Query{}, start: func(q Query) *watcher {
		ctx, stop := context.WithCancel(ctx)
		w := &watcher{query: q, client: c, allowance: allowance, stop: stop, answered: make(chan struct{})}
		w.markAnswered = sync.OnceFunc(func() { close(w.answered) })
		go w.run(ctx)
		return w
	}}
}

// Keep sets the queries of one policy. It starts a watch for each that has none, and ends those that no policy has any more.
func (ws *Watches) Keep(policy string, queries []Query) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.wanted[policy] = queries; len(queries) == 0 {
		delete(ws.wanted, policy)
	}
	all := sets.New(slices.Concat(slices.Collect(maps.Values(ws.wanted))...)...)
	for q, w := range ws.watchers {
		if !all.Has(q) {
			w.stop()
			delete(ws.watchers, q)
		}
	}
	for q := range all {
		ws.watcherOf(q)
	}
}

// watcherOf needs the lock. A request can come just before its policy's Keep, so it may start a watch too.
func (ws *Watches) watcherOf(q Query) *watcher {
	if ws.watchers[q] == nil {
		ws.watchers[q] = ws.start(q)
	}
	return ws.watchers[q]
}

// Get returns the objects of a query.
func (ws *Watches) Get(ctx context.Context, q Query) (*Objects, error) {
	ws.mu.Lock()
	w := ws.watcherOf(q)
	ws.mu.Unlock()
	if w.latest.Load() == nil {
		ctx, cancel := context.WithTimeout(ctx, syncWait)
		defer cancel()
		w.wait(ctx)
	}
	if latest := w.latest.Load(); latest != nil {
		return latest.objects, latest.err
	}
	return nil, ErrNotSynced
}

// Wait returns once each watch has synced or failed, or ctx ends.
func (ws *Watches) Wait(ctx context.Context) {
	ws.mu.Lock()
	watchers := slices.Collect(maps.Values(ws.watchers))
	ws.mu.Unlock()
	for _, w := range watchers {
		w.wait(ctx)
	}
}

// watcher follows one query.
type watcher struct {
	query     Query
	client    client.WithWatch
	allowance *footprint.Allowance
	stop      context.CancelFunc

	// latest is nil until answered is closed.
	latest       atomic.Pointer[answer]
	answered     chan struct{}
	markAnswered func()
}

type answer struct {
	objects *Objects
	err     error
}

func (w *watcher) publish(a answer) {
	w.latest.Store(&a)
	w.markAnswered()
}

func (w *watcher) wait(ctx context.Context) {
	select {
	case <-w.answered:
	case <-ctx.Done():
	}
}

func (w *watcher) run(ctx context.Context) {
	var pause time.Duration
	for ctx.Err() == nil {
		err := w.follow(ctx)
		switch {
		case errors.Is(err, ErrTooLarge):
			pause = oversizePause
		case w.isServing():
			pause = retryPause
		default:
			pause = min(pause+retryPause, maxRetryPause)
		}
		w.publish(answer{err: err})
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// follow ends at the first error, and returns it.
func (w *watcher) follow(ctx context.Context) error {
	namespaced, err := w.query.IsNamespaced(w.client.RESTMapper())
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &store{watcher: w, namespaced: namespaced, account: w.allowance.Open(), fail: fail}
	defer s.account.Close()
	reflector := toolscache.NewReflectorWithOptions(paged.Trimmed(w.source(fail), s.hold), &unstructured.Unstructured{}, s,
		toolscache.ReflectorOptions{Name: "lookup", TypeDescription: w.query.Kind.String()})
	// It returns no error when its watch has expired. The objects then stand until they are listed again.
	for ctx.Err() == nil {
		if err := reflector.ListAndWatchWithContext(ctx); err != nil {
			fail(err)
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (w *watcher) source(fail context.CancelCauseFunc) *toolscache.ListWatch {
	options := func(raw metav1.ListOptions) *client.ListOptions {
		raw.LabelSelector = w.query.Selector
		return &client.ListOptions{Namespace: w.query.Namespace, Limit: raw.Limit, Continue: raw.Continue, Raw: &raw}
	}
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := w.query.emptyList()
			return list, w.client.List(ctx, list, options(raw))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			events, err := w.client.Watch(ctx, w.query.emptyList(), options(raw))
			// A reflector would go on trying in silence. It lists instead where a server cannot send the initial events.
			if err != nil && (raw.SendInitialEvents == nil || w.isServing() || apierrors.IsForbidden(err)) {
				fail(err)
			}
			return events, err
		},
	}
}

func (w *watcher) isServing() bool {
	latest := w.latest.Load()
	return latest != nil && latest.err == nil
}

// store is where a reflector puts the objects.
type store struct {
	*watcher
	namespaced bool
	account    *footprint.Account
	fail       context.CancelCauseFunc
	outgrown   atomic.Bool
	table      *Table
}

var _ toolscache.TransformingStore = (*store)(nil)

// hold trims an object, and puts it on the account in place of its earlier version.
func (s *store) hold(item any) (any, error) {
	u := item.(*unstructured.Unstructured)
	u.Object = Trim(s.query.Kind, u.Object)
	if !s.account.Hold(u.GetUID(), footprint.Of(u.Object)) || s.account.InMemory() > MaxBytes {
		s.outgrown.Store(true)
		s.fail(ErrTooLarge)
		return nil, ErrTooLarge
	}
	return u, nil
}

// Transformer bounds the initial events, which the reflector collects before it calls Replace.
func (s *store) Transformer() toolscache.TransformFunc { return s.hold }

func (s *store) Replace(items []any, _ string) error {
	objects, kept := make([]map[string]any, len(items)), make(map[types.UID]bool, len(items))
	for i, item := range items {
		u := item.(*unstructured.Unstructured)
		objects[i], kept[u.GetUID()] = u.Object, true
	}
	// The reflector goes on past an initial event for which there was no room.
	if s.outgrown.Load() {
		return ErrTooLarge
	}
	s.account.Retain(kept)
	s.table = NewTable(objects...)
	s.publish(answer{objects: &Objects{Table: s.table, Namespaced: s.namespaced, ReadByUsher: true}})
	return nil
}

func (s *store) Update(item any) error {
	if _, err := s.hold(item); err != nil {
		return nil //nolint:nilerr // The watch is ending, and the reflector would only log it.
	}
	object := item.(*unstructured.Unstructured).Object
	s.table.set(keyOf(object), object)
	return nil
}

func (s *store) Delete(item any) error {
	s.account.Forget(item)
	s.table.set(keyOf(item.(*unstructured.Unstructured).Object), nil)
	return nil
}

func (s *store) Add(item any) error { return s.Update(item) }
func (*store) Resync() error        { return nil }
