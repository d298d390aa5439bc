package watch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"
)

const (
	pageSize    = 500
	pageTimeout = time.Minute
	// watchTimeout has the API server end a watch, so one that lasts much longer is dead.
	watchTimeout = 5 * time.Minute
	// settleTime is how long a watch without events must last to count as working.
	settleTime = time.Second
)

var retryBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: 5 * time.Second}

var errClosed = errors.New("the watch was closed at once")

// stream follows one kind.
type stream struct {
	*watcher
	kind   Kind
	client dynamic.ResourceInterface

	known map[types.NamespacedName]*summary
	// version is the resource version that known reflects. It is empty when only a list can tell what changed.
	version   string
	backoff   wait.Backoff
	hasWorked bool
	// noteRecovery is set during an outage.
	noteRecovery func()
}

// follow returns nil if the user may not watch the kind.
func (s *stream) follow(ctx context.Context) error {
	for {
		var err error
		if s.version == "" {
			err = s.list(ctx, InGap)
		}
		if err == nil {
			err = s.watch(ctx)
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, errReport):
			return cmp.Or(ctx.Err(), err)
		case err == nil:
		case apierrors.IsForbidden(err) && !s.hasWorked:
			s.note("leaving out %s: %v", s.kind.Name, err)
			return nil
		case apierrors.IsForbidden(err):
			// An API server that is starting can forbid what it will allow a moment later.
			s.startOutage("the right to watch "+s.kind.Name, err)
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			s.version = ""
		case apierrors.IsNotFound(err):
			s.version = ""
			s.startOutage("the kind "+s.kind.Kind, err)
		default:
			s.startOutage("the connection", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(s.backoff.Step()):
		}
	}
}

func (s *stream) startOutage(what string, cause error) {
	if s.noteRecovery == nil {
		s.noteRecovery = s.noteOutage(what, cause)
	}
}

func (s *stream) endOutage() {
	if s.noteRecovery != nil {
		s.noteRecovery()
	}
	s.noteRecovery, s.backoff, s.hasWorked = nil, retryBackoff, true
}

// list reports how the stored objects differ from the known ones. If it fails, it has reported nothing.
func (s *stream) list(ctx context.Context, seen Seen) error {
	stored := map[types.NamespacedName]*summary{}
	var version string
	pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, pageTimeout)
		defer cancel()
		page, err := s.client.List(ctx, options)
		if err == nil {
			version = page.GetResourceVersion()
		}
		return page, err
	}}
	if err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: s.Selector}, func(item runtime.Object) error {
		object := summarize(item.(*unstructured.Unstructured))
		stored[object.key] = object
		return nil
	}); err != nil {
		return err
	}

	keys := slices.AppendSeq(slices.Collect(maps.Keys(s.known)), maps.Keys(stored))
	slices.SortFunc(keys, func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, key := range slices.Compact(keys) {
		if err := s.reportChange(key, stored[key], seen); err != nil {
			return err
		}
	}
	s.version = version
	return nil
}

// watch returns nil when a watch that worked has ended.
func (s *stream) watch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout+pageTimeout)
	defer cancel()
	w, err := s.client.Watch(ctx, metav1.ListOptions{
		LabelSelector: s.Selector, ResourceVersion: s.version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchTimeout.Seconds())),
	})
	if err != nil {
		return err
	}
	defer w.Stop()
	// client-go turns some failures to connect into a watch that is closed.
	settled, outcome := time.After(settleTime), errClosed
	for {
		select {
		case <-settled:
			s.endOutage()
		case event, open := <-w.ResultChan():
			if !open {
				return outcome
			}
			if err := s.receive(event); err != nil {
				return err
			}
		}
		outcome = nil
	}
}

func (s *stream) receive(event apiwatch.Event) (err error) {
	object, ok := event.Object.(*unstructured.Unstructured)
	if event.Type == apiwatch.Error || !ok {
		return apierrors.FromObject(event.Object)
	}
	s.endOutage()
	switch now := summarize(object); event.Type {
	case apiwatch.Added, apiwatch.Modified:
		err = s.reportChange(now.key, now, Live)
	case apiwatch.Deleted:
		err = s.reportChange(now.key, nil, Live)
	}
	s.version = object.GetResourceVersion()
	return err
}

// reportChange reports the events between the known state of a name and now, which is nil if there is no such object.
func (s *stream) reportChange(key types.NamespacedName, now *summary, seen Seen) error {
	before := s.known[key]
	if before != nil && (now == nil || now.uid != before.uid) {
		delete(s.known, key)
		if err := s.report(s.event(apiwatch.Deleted, before, seen)); err != nil {
			return err
		}
		before = nil
	}
	if now == nil || before != nil && before.version == now.version {
		return nil
	}
	e := s.event(apiwatch.Modified, now, seen)
	if before == nil {
		e.Type, before = apiwatch.Added, &summary{}
	}
	e.compare(before, now)
	s.known[key] = now
	return s.report(e)
}

func (s *stream) event(kind apiwatch.EventType, object *summary, seen Seen) *Event {
	return &Event{
		Time: time.Now(), Type: kind, Seen: seen, APIVersion: s.kind.resource().GroupVersion().String(), Kind: s.kind.Kind,
		Namespace: object.key.Namespace, Name: object.key.Name, UID: object.uid,
	}
}
