// Package gateway is one proxy address in front of the members of a pool. It sends every request
// through a member, and never connects to a destination itself.
package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// ConfigKey is the key of a gateway's Secret that holds its Config.
const ConfigKey = "config.json"

// maxConfigSize is the most that a Secret holds.
const maxConfigSize = 1 << 20

// Config is all that a gateway knows of its pool. It holds passwords.
type Config struct {
	// Username and Password are the only login that clients may use.
	Username string `json:"username"`
	Password string `json:"password"`
	// AllowedSources are the clients to serve, and AllowedDestinations the domains that they may
	// ask for. Each restricts nothing when empty.
	AllowedSources      []netip.Prefix `json:"allowedSources,omitempty"`
	AllowedDestinations []string       `json:"allowedDestinations,omitempty"`
	// VendorRanges are where a vendor may be although that is not public. They are the operator's to set.
	VendorRanges []netip.Prefix `json:"vendorRanges,omitempty"`
	// HealthCheck, if set, decides whether a member that seems to fail really does.
	HealthCheck *v1alpha1.ProxyHealthCheck `json:"healthCheck,omitempty"`
	Members     []Member                   `json:"members,omitempty"`
}

// Member is a proxy that a gateway sends requests through.
type Member struct {
	// Name is unique in the pool. Metrics and logs show it.
	Name string `json:"name"`
	// Exit is what sessions stick to, by default Name. A member that takes over from another at the same
	// proxy has the same Exit, and so gets its sessions.
	Exit string `json:"exit,omitempty"`
	// URL has the scheme http, https or socks5, and any credentials.
	URL string `json:"url"`
	// Vendor says that a tenant chose the address, so it must be public or in VendorRanges.
	Vendor bool `json:"vendor,omitempty"`
	// PassedProbe says that the member did not refuse the probe's name when it worked. So a 403 for that name
	// means that it has stopped serving, and not that it has an allow list.
	PassedProbe bool `json:"passedProbe,omitempty"`
	// DrainUntil, if set, keeps new requests from the member, and says when it will be gone.
	DrainUntil time.Time `json:"drainUntil,omitzero"`
}

// String keeps the passwords out of any message that formats a Config.
func (Config) String() string { return "[redacted]" }

// String keeps the URL out of any message that formats a Member.
func (m Member) String() string { return m.Name }

func (m Member) exitHash() uint64 { return hash(cmp.Or(m.Exit, m.Name)) }

// Encode returns the value of ConfigKey.
func (c Config) Encode() ([]byte, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	data, err := json.Marshal(c)
	if len(data) > maxConfigSize {
		return nil, fmt.Errorf("the %d members take %d bytes, and a gateway's Secret holds %d; split the pool", len(c.Members), len(data), maxConfigSize)
	}
	return data, err
}

// decodeConfig ignores unknown fields, since an old gateway runs for a moment under a new Usher.
func decodeConfig(data []byte) (Config, error) {
	var c Config
	// The decoder's error could quote a password.
	if len(data) > maxConfigSize || json.Unmarshal(data, &c) != nil {
		return c, errors.New("the gateway's configuration is not the JSON, of at most 1 MiB, that Usher writes")
	}
	return c, c.validate()
}

func (c Config) validate() error {
	if c.Username == "" || c.Password == "" {
		return errors.New("the gateway's configuration has no login; give it a username and a password")
	}
	seen := map[string]bool{}
	for _, m := range c.Members {
		if m.Name == "" || seen[m.Name] {
			return fmt.Errorf("the member name %q is empty or used twice; give each member its own", m.Name)
		}
		seen[m.Name] = true
	}
	return nil
}
