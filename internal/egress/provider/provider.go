// Package provider is the boundary between the Proxy controller and whatever runs proxies.
package provider

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// The errors that callers tell apart with errors.Is. Any other error is transient.
var (
	// ErrNotFound says that an instance is gone, unless it was created within Timing.Lag.
	ErrNotFound = errors.New("instance not found")
	// ErrQuota says that a limit or a lack of capacity stops a create, and may for a long time.
	ErrQuota = errors.New("quota exceeded")
	// ErrBadSpec says that the same create can never succeed.
	ErrBadSpec = errors.New("the provider refuses this spec")
	// ErrThrottled says that the account has made too many requests, and all of them should pause.
	ErrThrottled = errors.New("the provider's rate limit is used up")
	// ErrCredentials says that the account's credentials are wrong, or lack a permission.
	ErrCredentials = errors.New("the credentials do not work")
)

// The labels that go on everything that a provider creates, in the call that creates it.
const (
	InstallationLabel = "usher.dev/installation"
	InstanceLabel     = "usher.dev/instance"
)

// Provider runs the proxy instances of one installation of Usher, and sees no others. It is
// safe for concurrent use on different names. Its errors are shown to a Proxy's owner, so they
// hold no credentials, and no request IDs, which would change the status on every try.
type Provider interface {
	// Create starts an instance. If one of that name exists, Create returns it unchanged, so a
	// call that was cut short can be repeated.
	Create(ctx context.Context, spec Spec) (Instance, error)
	// Get returns the named instance, or ErrNotFound.
	Get(ctx context.Context, name string) (Instance, error)
	// List returns every instance, or an error. One can slip between two pages while others are
	// deleted, so only Get proves an absence.
	List(ctx context.Context) ([]Instance, error)
	// Parts returns what Create makes beside instances, such as firewalls. It includes at least
	// those that no instance uses.
	Parts(ctx context.Context) ([]Part, error)
	// Delete takes the next step in removing the named instance and its parts, whichever of them
	// exist. Repeat it until it returns ErrNotFound, which says that nothing is left.
	Delete(ctx context.Context, name string) error
	// Timing never changes.
	Timing() Timing
}

// Repairer is a Provider whose running instances can lack what it gives new ones.
type Repairer interface {
	// Repair brings the instances up to date, and interrupts none.
	Repair(ctx context.Context) error
}

// Timing says how a provider's API must be paced. The zero value asks for nothing.
type Timing struct {
	// Lag is how long after a create is sent a read may still miss what it made.
	Lag time.Duration
	// Refresh is the least time between two lists, or two steps of a delete.
	Refresh time.Duration
	// PerInstance is added to Refresh for each instance of a list, since a longer list takes more requests.
	PerInstance time.Duration
}

// Part is something that a crash can leave without an instance.
type Part struct {
	// Name is what Delete takes to remove it.
	Name    string
	Created time.Time
}

// Driver opens a cloud account. It makes no request.
type Driver func(ctx context.Context, account Account) (Provider, error)

// Account is what a Driver needs.
type Account struct {
	// Installation is the value of InstallationLabel.
	Installation string
	Spec         v1alpha1.ProxyProviderSpec
	// Secret is the data of the provider's Secret, or nil if it names none.
	Secret map[string][]byte
}

// Key returns a value of the Secret, without the line end that a file so often adds.
func (a Account) Key(name string) string { return strings.TrimSpace(string(a.Secret[name])) }

// Spec describes an instance to create.
type Spec struct {
	// Name is a DNS label that no other instance has had.
	Name string
	// Owner is the UID of the Proxy. Successive instances of a Proxy share it.
	Owner string
	// Location and Size are empty when the provider is to choose.
	Location, Size string
	Port           uint16
	// PreferredIP, if valid, is the address of the instance that this one replaces. A provider may ignore it.
	PreferredIP netip.Addr
	// AllowedSources and AllowedDestinations restrict nothing when empty.
	AllowedSources      []netip.Prefix
	AllowedDestinations []string
	// ProbeSources may connect and check credentials, but are not served.
	ProbeSources []netip.Prefix
	Credentials  Credentials
	// Member says that the instance is in a pool, so that its only client is a gateway.
	Member bool
}

// Ingress lists the ranges that a firewall must admit. It refuses a spec that would open a
// public address to everyone by omission.
func (s Spec) Ingress() ([]netip.Prefix, error) {
	if len(s.AllowedSources) == 0 {
		return nil, fmt.Errorf("%w: a proxy with a public address needs allowedSources", ErrBadSpec)
	}
	return Disjoint(slices.Concat(s.AllowedSources, s.ProbeSources)), nil
}

// Disjoint sorts ranges, and leaves out those that another one holds.
func Disjoint(ranges []netip.Prefix) []netip.Prefix {
	var kept []netip.Prefix
	for _, r := range slices.SortedFunc(slices.Values(ranges), netip.Prefix.Compare) {
		if len(kept) == 0 || !kept[len(kept)-1].Overlaps(r) {
			kept = append(kept, r.Masked())
		}
	}
	return kept
}

// Credentials are what a proxy asks of its clients.
type Credentials struct {
	Username string `json:"-"`
	Password string `json:"-"`
}

// String keeps the credentials out of any message that formats a Spec.
func (Credentials) String() string { return "[redacted]" }

// GoString does the same for %#v.
func (c Credentials) GoString() string { return c.String() }

// Instance is a proxy as its provider sees it.
type Instance struct {
	Name string
	// ID is the provider's own identifier. It is never empty.
	ID    string
	State State
	// Detail says why the instance has stopped or is slow to start, when that is known.
	Detail string
	// Address is where clients connect. It is valid while the instance is Running.
	Address netip.AddrPort
	Created time.Time
}

// State is the stage of an instance's life.
type State string

// The values of State.
const (
	Starting State = "Starting"
	Running  State = "Running"
	// Stopped will not run again, and still needs deleting.
	Stopped  State = "Stopped"
	Deleting State = "Deleting"
)
