// Package watch reports each add, modify and delete of some kinds once, across lost connections.
//
// It lists and watches by itself. An informer would keep whole objects, hide that the connection
// is down, and relist after most faults, which loses the steps in between.
package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// Options says what to watch, and where to report it. Report and Note are never called concurrently.
type Options struct {
	Kinds []Kind
	// Namespace limits the namespaced kinds. Empty is all namespaces.
	Namespace string
	// Selector is a label selector. An object that ceases to match it is reported as deleted.
	Selector string
	// SkipExisting leaves out the objects that exist at the start.
	SkipExisting bool
	// Report ends the watch if it fails.
	Report func(*Event) error
	// Note is told about the watch itself: its start, a kind that is left out, a lost connection.
	Note func(string)
}

// Run watches until ctx ends, which is no error. It leaves out the kinds that the user may not
// read, and fails if that is all of them.
func Run(ctx context.Context, client dynamic.Interface, o Options) error {
	group, running := errgroup.WithContext(ctx)
	w := &watcher{Options: o, outages: map[string]int{}}
	streams, err := w.open(running, client)
	if err == nil {
		for _, s := range streams {
			group.Go(func() error { return s.follow(running) })
		}
		err = group.Wait()
		if err == nil {
			err = errors.New("no kind is left that you may watch")
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// watcher is what the streams share.
type watcher struct {
	Options

	mu sync.Mutex
	// outages counts, for each thing that is lost, the streams that miss it.
	outages map[string]int
}

func (w *watcher) open(ctx context.Context, client dynamic.Interface) (streams []*stream, _ error) {
	var names, forbidden []string
	var refusal error
	for _, kind := range w.Kinds {
		s := &stream{watcher: w, kind: kind, backoff: retryBackoff, client: client.Resource(kind.resource()), known: map[types.NamespacedName]*summary{}}
		if kind.Namespaced {
			s.client = client.Resource(kind.resource()).Namespace(w.Namespace)
		}
		switch err := s.list(ctx, AtStart); {
		case apierrors.IsForbidden(err):
			forbidden, refusal = append(forbidden, kind.Name), err
		case err != nil:
			return nil, fmt.Errorf("listing %s: %w", kind.Name, err)
		default:
			streams, names = append(streams, s), append(names, kind.Name)
		}
	}
	if len(streams) == 0 {
		return nil, fmt.Errorf("you may list none of these kinds; try -n with a namespace of yours: %w", refusal)
	}
	if len(forbidden) > 0 {
		w.note("leaving out %s, which you may not list", strings.Join(forbidden, ", "))
	}
	where := ""
	if w.Namespace != "" && slices.ContainsFunc(streams, func(s *stream) bool { return s.kind.Namespaced }) {
		where = " in namespace " + w.Namespace
	}
	if w.Selector != "" {
		where += " with labels " + w.Selector
	}
	w.note("watching %s%s", strings.Join(names, ", "), where)
	return streams, nil
}

// errReport marks a failure of Options.Report, which is not retried.
var errReport = errors.New("writing an event")

func (w *watcher) report(e *Event) error {
	if e.Seen == AtStart && w.SkipExisting || e.isLedgerWrite() {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.Report(e); err != nil {
		return fmt.Errorf("%w: %w", errReport, err)
	}
	return nil
}

func (w *watcher) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Note(fmt.Sprintf(format, args...))
}

// noteOutage notes an outage once, however many streams meet it. Each calls noteRecovery when it is over.
func (w *watcher) noteOutage(what string, cause error) (noteRecovery func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outages[what]++
	if w.outages[what] == 1 {
		w.Note(fmt.Sprintf("lost %s, and trying again: %v", what, cause))
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.outages[what]--
		if w.outages[what] == 0 {
			w.Note("regained " + what)
		}
	}
}
