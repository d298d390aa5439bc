package inventory

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/usher-k8s/usher/internal/kube/paged"
)

// twoNodes has two nodes on every page, unless it has an error.
type twoNodes struct {
	err    error
	events *watch.FakeWatcher
}

func (s twoNodes) List(context.Context, metav1.ListOptions) (*corev1.NodeList, error) {
	return &corev1.NodeList{Items: make([]corev1.Node, 2)}, s.err
}

func (s twoNodes) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return s.events, s.err
}

func TestWhichErrorsEndACount(t *testing.T) {
	nodes := corev1.Resource("nodes")
	for name, tt := range map[string]struct {
		err     error
		watch   bool
		options metav1.ListOptions
		fails   bool
	}{
		"a refused list":              {err: apierrors.NewForbidden(nodes, "", errors.New("no")), fails: true},
		"a broken watch":              {err: errors.New("refused"), watch: true, fails: true},
		"a server that cannot stream": {err: apierrors.NewBadRequest("no"), watch: true, options: metav1.ListOptions{SendInitialEvents: new(true)}},
		"a resource that is absent":   {err: apierrors.NewNotFound(nodes, "")},
		"an old version":              {err: apierrors.NewResourceExpired("old"), watch: true},
		"a large page":                {err: paged.ErrTooLarge, options: metav1.ListOptions{Limit: 250}},
		"a large object":              {err: paged.ErrTooLarge, options: metav1.ListOptions{Limit: 1}, fails: true},
	} {
		var failure, err error
		g := &guardedClient[*corev1.NodeList]{client: twoNodes{err: tt.err}, limit: 3, fail: func(err error) { failure = err }}
		if tt.watch {
			_, err = g.Watch(t.Context(), tt.options)
		} else {
			_, err = g.List(t.Context(), tt.options)
		}
		if !errors.Is(err, tt.err) || (failure != nil) != tt.fails {
			t.Errorf("%s: got %v, and the failure %v", name, err, failure)
		}
	}
}

func TestTooManyObjectsEndACount(t *testing.T) {
	var failure error
	source := twoNodes{events: watch.NewFake()}
	g := &guardedClient[*corev1.NodeList]{client: source, limit: 3, fail: func(err error) { failure = err }}
	expect := func(when string, want error) {
		t.Helper()
		if !errors.Is(failure, want) {
			t.Errorf("%s: got %v, want %v", when, failure, want)
		}
		failure = nil
	}
	_, _ = g.List(t.Context(), metav1.ListOptions{})
	_, _ = g.List(t.Context(), metav1.ListOptions{Continue: "2"})
	expect("on the second page", ErrTooMany)
	_, _ = g.List(t.Context(), metav1.ListOptions{})
	expect("in a new listing", nil)

	events, _ := g.Watch(t.Context(), metav1.ListOptions{})
	defer events.Stop()
	send := func(types ...watch.EventType) {
		for _, eventType := range types {
			source.events.Action(eventType, &corev1.Node{})
			<-events.ResultChan()
		}
	}
	send(watch.Added, watch.Modified, watch.Deleted, watch.Added)
	expect("at the limit", nil)
	send(watch.Added)
	expect("past it", ErrTooMany)
}
