package trimcache

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func newPod(name string, version int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, ResourceVersion: strconv.Itoa(version)}}
}

// server lists count pods, in a stream or else in pages.
type server struct {
	streams bool

	mu             sync.Mutex
	count, version int
	pod            func(n int) *corev1.Pod
	requests       int
	watches        []*watch.RaceFreeFakeWatcher
}

func (s *server) store(version int, names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count, s.version, s.pod = len(names), version, func(n int) *corev1.Pod { return newPod(names[n], version) }
}

func (s *server) List(_ context.Context, o metav1.ListOptions) (*corev1.PodList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	from, _ := strconv.Atoi(o.Continue)
	to, list := s.count, &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(s.version)}}
	// An API server ignores the limit at resource version 0.
	if o.Limit > 0 && o.ResourceVersion != "0" && from+int(o.Limit) < to {
		to = from + int(o.Limit)
		list.Continue = strconv.Itoa(to)
	}
	for n := from; n < to; n++ {
		list.Items = append(list.Items, *s.pod(n))
	}
	return list, nil
}

func (s *server) Watch(_ context.Context, o metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	w := watch.NewRaceFreeFake()
	if o.SendInitialEvents != nil {
		if !s.streams {
			return nil, errors.New("sendInitialEvents is forbidden")
		}
		for n := range s.count {
			w.Add(s.pod(n))
		}
		end := newPod("", s.version)
		end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
		w.Action(watch.Bookmark, end)
	}
	s.watches = append(s.watches, w)
	return w, nil
}

// onlyWatch fails the test unless exactly one watch is open.
func (s *server) onlyWatch(t *testing.T) *watch.RaceFreeFakeWatcher {
	t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	open := slices.DeleteFunc(slices.Clone(s.watches), (*watch.RaceFreeFakeWatcher).IsStopped)
	if len(open) != 1 {
		t.Fatalf("%d watches are open", len(open))
	}
	return open[0]
}

func start(t *testing.T, s *server) *Cache[corev1.Pod] {
	c := New[corev1.Pod](s)
	go func() {
		if err := c.Start(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	synctest.Wait()
	return c
}

// recorder logs its calls. Of a listing it takes the pods whose names have its prefix.
type recorder struct {
	prefix string
	err    error
	calls  []string
}

func (r *recorder) Trim(pod *corev1.Pod) any {
	if strings.HasPrefix(pod.Name, r.prefix) {
		return pod.Name
	}
	return nil
}

func (r *recorder) Replace(names []any, version string) error {
	slices.SortFunc(names, func(a, b any) int { return strings.Compare(a.(string), b.(string)) })
	r.calls = append(r.calls, fmt.Sprintf("replace %s at %s", names, version))
	return nil
}

func (r *recorder) Update(pod any) error { return r.event("update", pod.(*corev1.Pod)) }
func (r *recorder) Delete(pod any) error { return r.event("delete", pod.(*corev1.Pod)) }
func (r *recorder) Bookmark(version string) error {
	r.calls = append(r.calls, "bookmark at "+version)
	return nil
}

func (r *recorder) event(verb string, pod *corev1.Pod) error {
	r.calls = append(r.calls, fmt.Sprintf("%s %s at %s", verb, pod.Name, pod.ResourceVersion))
	return r.err
}

func (r *recorder) want(t *testing.T, calls ...string) {
	t.Helper()
	synctest.Wait()
	if diff := cmp.Diff(calls, r.calls); diff != "" {
		t.Errorf("the calls of subscriber %q (-want +got):\n%s", r.prefix, diff)
	}
	r.calls = nil
}

func TestSubscribersShareOneWatchAndKnowTheirVersion(t *testing.T) {
	for name, streams := range map[string]bool{"streamed": true, "paged": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{streams: streams}
				s.store(10, "a1", "a2", "b1")
				c := start(t, s)
				if s.requests != 0 {
					t.Errorf("%d requests with no subscriber", s.requests)
				}

				early, late := &recorder{prefix: "a"}, &recorder{prefix: "b"}
				c.Subscribe(early)
				w := s.onlyWatch(t)
				w.Add(newPod("b2", 11))
				w.Modify(newPod("a1", 12))
				w.Delete(newPod("a2", 13))
				w.Action(watch.Bookmark, newPod("", 14))
				early.want(t, "replace [a1 a2] at 10", "update b2 at 11", "update a1 at 12", "delete a2 at 13", "bookmark at 14")

				s.store(20, "a1", "b1", "b2")
				c.Subscribe(late)
				s.onlyWatch(t).Delete(newPod("b1", 21))
				early.want(t, "replace [a1] at 20", "delete b1 at 21")
				late.want(t, "replace [b1 b2] at 20", "delete b1 at 21")

				s.store(30, "b3")
				s.onlyWatch(t).Error(&apierrors.NewResourceExpired("too old").ErrStatus)
				<-time.After(time.Minute) // The reflector backs off, on the bubble's clock.
				s.onlyWatch(t)
				early.want(t, "replace [] at 30")
				late.want(t, "replace [b3] at 30")
			})
		})
	}
}

func TestOneSubscribersErrorHidesNoEventFromTheNext(t *testing.T) {
	failing, next := &recorder{err: errors.New("broken")}, &recorder{}
	if err := (fanOut[corev1.Pod]{failing, next}).Update(newPod("a", 1)); !errors.Is(err, failing.err) {
		t.Errorf("the error is %v", err)
	}
	if diff := cmp.Diff([]string{"update a at 1"}, next.calls); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func liveHeap() int {
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAnUnwantedPodCostsAFewWordsDuringAListingAndNoneAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pods = 50_000
		baseline, during := liveHeap(), 0
		s := &server{count: pods, version: 1, pod: func(n int) *corev1.Pod {
			if n == pods-1 {
				during = liveHeap()
			}
			pod := newPod(fmt.Sprint("pod-", n), 1)
			pod.Annotations = map[string]string{"note": strings.Repeat("x", 2048)}
			return pod
		}}
		r := &recorder{prefix: "pod-49999"}
		start(t, s).Subscribe(r, &recorder{prefix: "other"}, &recorder{prefix: "other"}, &recorder{prefix: "other"})
		r.want(t, "replace [pod-49999] at 1")
		if each := (during - baseline) / pods; each > 200 {
			t.Errorf("a pod takes %d bytes at the last page", each)
		}
		if each := (liveHeap() - baseline) / pods; each > 8 {
			t.Errorf("a pod takes %d bytes once all are listed", each)
		}
	})
}
