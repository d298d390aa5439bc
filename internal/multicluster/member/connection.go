// Package member talks to a member cluster. The kubeconfig's own user probes, discovers and
// watches. Every other request is made as a tenant.
package member

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/usher-k8s/usher/internal/kube/paged"
	"github.com/usher-k8s/usher/internal/kube/pathsecret"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// requestTimeout is just above the 34 seconds that an API server gives a write.
const requestTimeout = 35 * time.Second

// Connection is one member, reached with one kubeconfig. Its watches end with it.
type Connection struct {
	config    *rest.Config
	transport http.RoundTripper
	discovery *discovery.DiscoveryClient
	watcher   dynamic.Interface
	notify    func(work types.NamespacedName)
	lifetime  context.Context //nolint:containedctx // It ends with the Connection, not with a request.
	end       context.CancelFunc

	// resources maps a GroupVersionKind that the member serves to its Resource.
	resources sync.Map
	// answers maps each Right that has been reviewed to its answer.
	answers sync.Map
	// lastCopies are by UID.
	lastCopies *cache.LRUExpireCache

	mu      sync.Mutex
	watches map[schema.GroupVersionResource]*watch
	// owners maps each Work that has a watch to its UID.
	owners map[types.NamespacedName]types.UID
}

// Connect makes a Connection, and sends nothing yet. It calls notify, which must not block, when
// a Work's objects change, or its watch starts or fails.
func Connect(config *rest.Config, notify func(work types.NamespacedName)) (*Connection, error) {
	config = rest.CopyConfig(config)
	// The member's priority and fairness does the limiting, and a warning could quote a Secret.
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	// Naming the default keeps the transport out of client-go's shared cache, so that a new
	// Connection never inherits a dead socket.
	config.Proxy = http.ProxyFromEnvironment
	config.Wrap(telemetry.Transport)
	config.Wrap(pathsecret.Transport)
	config.Wrap(paged.Transport)
	c := &Connection{
		config: config, notify: notify, lastCopies: cache.NewLRUExpireCache(maxLastCopies),
		watches: map[schema.GroupVersionResource]*watch{}, owners: map[types.NamespacedName]types.UID{},
	}
	c.lifetime, c.end = context.WithCancel(context.Background())
	var err error
	c.transport, err = rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, httpClient(c.transport, requestTimeout))
	if err != nil {
		return nil, err
	}
	c.watcher, err = dynamic.NewForConfigAndClient(config, httpClient(c.transport, 0))
	return c, err
}

// httpClient follows no redirect, which would take the token to another host.
func httpClient(transport http.RoundTripper, timeout time.Duration) *http.Client {
	return &http.Client{Transport: transport, Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error {
		return errors.New("the server redirects elsewhere; give the API server's own address")
	}}
}

// Probe returns the member's version of Kubernetes. Anyone may ask for that, but credentials
// that are sent must be good.
func (c *Connection) Probe(ctx context.Context) (string, error) {
	info, err := c.discovery.ServerVersionWithContext(ctx)
	if err != nil {
		return "", err
	}
	return info.GitVersion, nil
}

// Account returns what a typed client needs to watch as the kubeconfig's own user. Its requests have no time limit.
func (c *Connection) Account() (*rest.Config, *http.Client) {
	return c.config, httpClient(c.transport, 0)
}

// Bind returns a context that also ends when c is closed.
func (c *Connection) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.lifetime, cancel)
	return ctx, func() { stop(); cancel() }
}

// Close ends the watches and every bound context.
func (c *Connection) Close() {
	c.end()
	utilnet.CloseIdleConnectionsFor(c.transport)
}

// Closed reports whether Close has been called.
func (c *Connection) Closed() bool { return c.lifetime.Err() != nil }

// Describe gives the text of a request's error for a status. It leaves out URLs and socket addresses, which
// are not a tenant's business and would make each repeat of a failure look new.
func Describe(err error) string {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return "the member did not answer in time"
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Sprintf("cannot reach the member: %v", opErr.Err)
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Sprintf("cannot reach the member: %v", urlErr.Err)
	}
	return err.Error()
}

// ErrNotServed says that the member has no such kind.
var ErrNotServed = errors.New("the member does not serve the kind")

// Resource is how a member serves a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// Resolve finds the resource of a kind. It asks about that group and version alone, so a broken
// API elsewhere on the member does no harm, and it remembers only what it found.
func (c *Connection) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	if known, ok := c.resources.Load(kind); ok {
		return known.(Resource), nil
	}
	resource, err := c.discover(ctx, kind)
	if err == nil {
		c.resources.Store(kind, resource)
	}
	return resource, err
}

// ResolveAnyVersion asks afresh, and falls back on the group's other versions: an object outlives
// the version in which it was written.
func (c *Connection) ResolveAnyVersion(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	resource, err := c.discover(ctx, kind)
	if !errors.Is(err, ErrNotServed) || kind.Group == "" {
		return resource, err
	}
	var group metav1.APIGroup
	if err := c.discovery.RESTClient().Get().AbsPath("/apis", kind.Group).Do(ctx).Into(&group); err != nil && !apierrors.IsNotFound(err) {
		return Resource{}, err
	}
	for _, served := range group.Versions {
		if resource, err := c.discover(ctx, kind.GroupKind().WithVersion(served.Version)); !errors.Is(err, ErrNotServed) {
			return resource, err
		}
	}
	return Resource{}, ErrNotServed
}

func (c *Connection) discover(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return Resource{}, ErrNotServed
	} else if err != nil {
		return Resource{}, err
	}
	for _, r := range list.APIResources {
		if isSubresource := strings.Contains(r.Name, "/"); r.Kind == kind.Kind && !isSubresource {
			return Resource{kind.GroupVersion().WithResource(r.Name), r.Kind, r.Namespaced}, nil
		}
	}
	return Resource{}, ErrNotServed
}
