package webhooks

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// The replicas speak to the leader through the annotations of one Lease, which nobody holds. What
// they write there waits for as long as there is no leader, and has no secret.
const (
	// requestAnnotation gets a new value whenever a replica wants a rotation.
	requestAnnotation = "usher.dev/rotate"
	// acceptsPrefix begins the annotation in which a replica gives the digest of the next secret.
	acceptsPrefix = "usher.dev/accepts-"

	announceInterval = 500 * time.Millisecond
	// repeatInterval covers a Lease that is deleted or restored during a rotation.
	repeatInterval = 5 * time.Second
)

func acceptsAnnotation(replica string) string { return acceptsPrefix + digestOf(replica)[:16] }

// announcer is a replica's side of a rotation.
type announcer struct {
	client  client.Client
	lease   client.ObjectKey
	replica string
	next    func() string

	wantsRotation atomic.Bool
	// announced is the digest that was last written, and announcedAt when. Only run uses them.
	announced   string
	announcedAt time.Time
}

func (a *announcer) requestRotation() { a.wantsRotation.Store(true) }

func (a *announcer) run(ctx context.Context) error {
	logging := rate.Sometimes{Interval: time.Minute}
	for {
		slept := time.Now()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(announceInterval):
		}
		// A process that stood still cannot know which calls it missed.
		if time.Since(slept) > timeout/2 {
			a.requestRotation()
		}
		// The leader has yet to create a Lease that is not found.
		if err := a.announce(ctx); err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			logging.Do(func() {
				log.FromContext(ctx).Error(err, "Cannot take part in the rotation of the webhooks' path", "lease", a.lease.String())
			})
		}
	}
}

func (a *announcer) announce(ctx context.Context) error {
	annotations, next, rotate := map[string]string{}, a.next(), a.wantsRotation.Swap(false)
	if rotate {
		annotations[requestAnnotation] = rand.Text()
	}
	if next != "" && (next != a.announced || time.Since(a.announcedAt) > repeatInterval) {
		annotations[acceptsAnnotation(a.replica)] = next
	}
	if len(annotations) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	patch := asKey(map[string]any{"metadata": map[string]any{"annotations": annotations}})
	if err := a.client.Patch(ctx, leaseAt(a.lease), client.RawPatch(types.MergePatchType, []byte(patch))); err != nil {
		if rotate {
			a.requestRotation()
		}
		return err
	}
	if _, sent := annotations[acceptsAnnotation(a.replica)]; sent {
		a.announced, a.announcedAt = next, time.Now()
	}
	return nil
}

func leaseAt(key client.ObjectKey) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}
