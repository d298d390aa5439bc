package webhooks

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	// readsPerSecond bounds the reads that strangers can make a replica send to the API server.
	readsPerSecond = 5
	// rereadInterval covers a watch that has gone quiet, as after a restore of etcd.
	rereadInterval = 30 * time.Second
)

// acceptance is what a replica accepts at one time. It has only digests of the secrets.
type acceptance struct {
	// until is zero for a secret that a webhook has, and else the end of its retirement.
	until map[string]time.Time
	next  string
}

// has takes the same time whatever the digest.
func (a *acceptance) has(digest string, now time.Time) (found bool) {
	if a == nil {
		return false
	}
	for known, until := range a.until {
		if subtle.ConstantTimeCompare([]byte(known), []byte(digest)) == 1 && (until.IsZero() || now.Before(until)) {
			found = true
		}
	}
	return found
}

// following returns what is accepted once the configurations are as given. A secret that they no
// longer name retires, whoever removed it.
func (a *acceptance) following(stored []storedConfiguration, now time.Time) *acceptance {
	after := &acceptance{until: map[string]time.Time{}}
	retire := func(digest string, until time.Time) {
		if until.After(now) && until.After(after.until[digest]) {
			after.until[digest] = until
		}
	}
	if a != nil {
		for digest, until := range a.until {
			if until.IsZero() {
				until = now.Add(retirement)
			}
			retire(digest, until)
		}
	}
	for _, c := range stored {
		p, _ := pathsIn(c)
		if p.last.time().Before(now.Add(minSecretAge)) {
			retire(p.last.Previous, p.last.time().Add(retirement))
		}
		if p.next != "" {
			after.next = digestOf(p.next)
		}
	}
	for _, c := range stored {
		for _, w := range c.webhooks() {
			if secret, ours := secretIn(w.ClientConfig); ours {
				after.until[digestOf(secret)] = time.Time{}
			}
		}
	}
	return after
}

// acceptedPaths follows the stored configurations. Its watch only wakes it: it acts on live reads.
type acceptedPaths struct {
	live client.Reader
	name string
	wake signal

	current atomic.Pointer[acceptance]
	// versions are the resource versions behind current. Only run uses them.
	versions [2]string

	mu sync.Mutex
	// nextRead is closed at the end of the next read to begin.
	nextRead chan struct{}
}

func newAcceptedPaths(live client.Reader, name string) *acceptedPaths {
	return &acceptedPaths{live: live, name: name, wake: make(signal, 1), nextRead: make(chan struct{})}
}

func watchAcceptedPaths(ctx context.Context, mgr manager.Manager, name string) (*acceptedPaths, error) {
	a := newAcceptedPaths(mgr.GetAPIReader(), name)
	watched, err := cacheOf(mgr, client.ObjectKey{Name: name})
	if err != nil {
		return nil, err
	}
	wake := func(any) { a.wake.send() }
	for _, path := range []string{validatePath, mutatePath} {
		informer, err := watched.GetInformer(ctx, emptyMetadata(path))
		if err == nil {
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: wake, DeleteFunc: wake, UpdateFunc: func(_, o any) { wake(o) }})
		}
		if err != nil {
			return nil, fmt.Errorf("watching the webhook configurations: %w", err)
		}
	}
	return a, errors.Join(mgr.Add(everyReplica(a.run)), mgr.AddReadyzCheck("paths", func(*http.Request) error {
		if a.current.Load() == nil {
			return errors.New("this replica has not read the webhook configurations yet; if that lasts, its log says why")
		}
		return nil
	}))
}

// accepts reads the configurations again before it says no, and waits for that at most for patience. The API
// server calls only paths that were stored before, so it is not refused because this replica's watch is behind its own.
func (a *acceptedPaths) accepts(ctx context.Context, digest string, patience time.Duration) bool {
	if a.current.Load().has(digest, time.Now()) {
		return true
	}
	a.mu.Lock()
	read := a.nextRead
	a.mu.Unlock()
	a.wake.send()
	select {
	case <-read:
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return a.current.Load().has(digest, time.Now())
}

// next is the digest of the secret that waits to be published, or "".
func (a *acceptedPaths) next() string {
	if current := a.current.Load(); current != nil {
		return current.next
	}
	return ""
}

func (a *acceptedPaths) run(ctx context.Context) error {
	limiter, logging := rate.NewLimiter(readsPerSecond, readsPerSecond), rate.Sometimes{Interval: rereadInterval}
	for limiter.Wait(ctx) == nil {
		a.mu.Lock()
		read := a.nextRead
		a.nextRead = make(chan struct{})
		a.mu.Unlock()
		err := a.read(ctx)
		close(read)

		pause := rereadInterval
		if err != nil && ctx.Err() == nil {
			pause = time.Second
			logging.Do(func() {
				log.FromContext(ctx).Error(err, "Cannot read the webhook configurations, which name the paths to accept; upgrade Usher's roles along with its image")
			})
		}
		select {
		case <-a.wake:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return nil
}

// read asks for the metadata first, since the configurations can be large and seldom change.
func (a *acceptedPaths) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	key, both := client.ObjectKey{Name: a.name}, [2]string{validatePath, mutatePath}
	var versions [2]string
	for i, path := range both {
		metadata := emptyMetadata(path)
		if err := a.live.Get(ctx, key, metadata); client.IgnoreNotFound(err) != nil {
			return err
		}
		versions[i] = metadata.ResourceVersion
	}
	if versions == a.versions && a.current.Load() != nil {
		return nil
	}
	var stored []storedConfiguration
	for i, path := range both {
		c := emptyConfiguration(path)
		if err := a.live.Get(ctx, key, c.Object); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		stored, versions[i] = append(stored, c), c.GetResourceVersion()
	}
	a.versions = versions
	a.current.Store(a.current.Load().following(stored, time.Now()))
	return nil
}
