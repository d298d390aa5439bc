// Package standin stands in for what cannot run in a test: the APIs of Hetzner Cloud and EC2, and
// a kubelet. The APIs are served on loopback to the real SDKs, and follow the clouds' documentation
// in what a provider has to cope with.
package standin

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Fault is what happens to a request.
type Fault int

// The values of Fault.
const (
	Served Fault = iota
	// Dropped closes the connection, and does nothing.
	Dropped
	// ReplyLost carries the request out, and closes the connection.
	ReplyLost
	// Overtaken carries out a copy of the request first, as if an earlier try had landed just now.
	Overtaken
	Throttled
)

// Settings can be changed while a Cloud runs.
type Settings struct {
	// Key is the only API token, or access key ID, that is accepted.
	Key string
	// Quota is the most machines that may exist.
	Quota int
	// Transition is how long a machine takes to start, and to go.
	Transition time.Duration
	// Lag is how long EC2's reads miss a new machine or group.
	Lag time.Duration
	// Fault is asked about each request. An operation is an EC2 action, or like "POST /servers".
	Fault func(operation string) Fault
}

// Machine is a server or an instance.
type Machine struct {
	Name, Size, Location string
	Labels               map[string]string
	// UserData is decoded and decompressed.
	UserData string
	Firewall *Firewall
	// IP is a loopback address on which nothing listens.
	IP netip.Addr

	id               int64
	created, deleted time.Time
	off              bool
	// token and request are those of the RunInstances call.
	token, request string
}

// Firewall is a firewall or a security group.
type Firewall struct {
	Labels map[string]string
	// Rules are like "tcp 3128 192.0.2.0/24".
	Rules []string

	id      int64
	name    string
	vpc     string
	created time.Time
}

// Cloud is one account.
type Cloud struct {
	// Spec is that of a ProxyProvider for the account, whose Secret is called "cloud".
	Spec v1alpha1.ProxyProviderSpec

	clock     clock.PassiveClock
	mu        sync.Mutex
	settings  Settings
	requests  map[string]int
	lastID    int64
	machines  []*Machine
	firewalls []*Firewall
}

// dialect is one cloud's API.
type dialect interface {
	operation(*http.Request) string
	serve(w http.ResponseWriter, r *http.Request, throttled bool)
}

const (
	pageSize = 50
	// UnknownSize is the only size that a Cloud does not have.
	UnknownSize = "colossal"
	// ForbiddenImage is an SSM parameter that the EC2 account may not read.
	ForbiddenImage = "resolve:ssm:/private"
)

// New starts a Hetzner or EC2 account that ends with the test.
func New(t testing.TB, kind v1alpha1.ProxyProviderType, clock clock.PassiveClock) *Cloud {
	c := &Cloud{clock: clock, settings: Settings{Key: "first-key", Quota: 1 << 20}, requests: map[string]int{}}
	c.Spec = v1alpha1.ProxyProviderSpec{Type: kind, CredentialsSecretRef: &v1alpha1.SecretReference{Name: "cloud"}}
	var api dialect = hetzner{c}
	if kind == v1alpha1.ProviderEC2 {
		api, c.Spec.EC2 = ec2{c}, &v1alpha1.EC2Placement{Region: "eu-central-1"}
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.handle(api, w, r) }))
	t.Cleanup(server.Close)
	c.Spec.Endpoint = server.URL
	return c
}

func (c *Cloud) handle(api dialect, w http.ResponseWriter, r *http.Request) {
	operation, fault := api.operation(r), Served
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests[operation]++
	if c.settings.Fault != nil {
		fault = c.settings.Fault(operation)
	}
	if fault == ReplyLost || fault == Overtaken {
		var body bytes.Buffer
		r.Body = io.NopCloser(io.TeeReader(r.Body, &body))
		api.serve(httptest.NewRecorder(), r, false)
		r.Body = io.NopCloser(&body)
	}
	if fault == Dropped || fault == ReplyLost {
		panic(http.ErrAbortHandler)
	}
	api.serve(w, r, fault == Throttled)
}

// Secret is the data of a provider's Secret with the given key, for either cloud.
func Secret(key string) map[string][]byte {
	return map[string][]byte{"token": []byte(key + "\n"), "AWS_ACCESS_KEY_ID": []byte(key), "AWS_SECRET_ACCESS_KEY": []byte("secret-of-" + key)}
}

// Set changes the settings.
func (c *Cloud) Set(change func(*Settings)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.settings)
}

// Requests counts those of the given operations, or of all.
func (c *Cloud) Requests(operations ...string) (total int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for operation, count := range c.requests {
		if len(operations) == 0 || slices.Contains(operations, operation) {
			total += count
		}
	}
	return total
}

// Machines returns those that exist, whether or not the API shows them yet.
func (c *Cloud) Machines() (machines []Machine) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.existing() {
		machines = append(machines, *m)
	}
	return machines
}

// Firewalls counts those that exist.
func (c *Cloud) Firewalls() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.firewalls)
}

// PowerOff stops a machine that has run for an hour.
func (c *Cloud) PowerOff(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := find(c.existing(), func(m *Machine) bool { return m.Name == name }); m != nil {
		m.off, m.created = true, time.Now().Add(-time.Hour)
	}
}

type stage int

const (
	starting stage = iota
	running
	off
	deleting
	gone
)

func (c *Cloud) stage(m *Machine) stage {
	switch deleted := !m.deleted.IsZero(); {
	case deleted && c.clock.Since(m.deleted) >= c.settings.Transition:
		return gone
	case deleted:
		return deleting
	case m.off:
		return off
	case c.clock.Since(m.created) < c.settings.Transition:
		return starting
	}
	return running
}

func (c *Cloud) existing() []*Machine {
	return where(c.machines, func(m *Machine) bool { return c.stage(m) != gone })
}

func (c *Cloud) addMachine(m *Machine) {
	c.lastID++
	m.id, m.created, m.IP = c.lastID, c.clock.Now(), netip.AddrFrom4([4]byte{127, 9, byte(c.lastID >> 8), byte(c.lastID)})
	c.machines = append(c.machines, m)
}

func (c *Cloud) addFirewall(f *Firewall) {
	c.lastID++
	f.id, f.created = c.lastID, c.clock.Now()
	c.firewalls = append(c.firewalls, f)
}

func (c *Cloud) users(f *Firewall) []*Machine {
	return where(c.existing(), func(m *Machine) bool { return m.Firewall == f })
}

// removeFirewall refuses one that is in use.
func (c *Cloud) removeFirewall(f *Firewall) bool {
	if len(c.users(f)) > 0 {
		return false
	}
	c.firewalls = where(c.firewalls, func(other *Firewall) bool { return other != f })
	return true
}

func where[T any](all []*T, match func(*T) bool) []*T {
	return slices.DeleteFunc(slices.Clone(all), func(item *T) bool { return !match(item) })
}

func find[T any](all []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i]
	}
	return nil
}

func page[T any](all []T, offset, size int) (items []T, more bool) {
	return all[min(offset, len(all)):min(offset+size, len(all))], offset+size < len(all)
}
