package forward

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// Rules say whom a proxy serves and where it connects. The zero value serves nobody.
type Rules struct {
	// Credentials is the Digest of the only user name and password that are accepted.
	Credentials []byte `json:"credentials"`
	// Sources are the clients to serve. Empty means all.
	Sources []netip.Prefix `json:"sources,omitempty"`
	// Probers may check credentials even if they are not served.
	Probers []netip.Prefix `json:"probers,omitempty"`
	// Destinations are the domains to connect to; a leading dot adds the names under one.
	// Empty means all.
	Destinations []string `json:"destinations,omitempty"`
	// Exempt are addresses to connect to although they are not public.
	Exempt []netip.Prefix `json:"exempt,omitempty"`
}

// Digest lets a proxy check credentials without holding them. A fast hash is enough, because
// the passwords are long and random.
func Digest(username, password string) []byte {
	sum := sha256.Sum256([]byte(username + ":" + password))
	return sum[:]
}

// classify says whether a client is served, and whether it may check credentials.
func (r *Rules) classify(remoteAddr string) (served, mayAuthenticate bool) {
	source, _ := netip.ParseAddrPort(remoteAddr)
	served = len(r.Sources) == 0 || guard.Within(r.Sources, source.Addr())
	return served, served || guard.Within(r.Probers, source.Addr())
}

// authenticates compares digests, so that its time depends on neither the content nor the
// length of the real credentials.
func (r *Rules) authenticates(header string) bool {
	scheme, encoded, _ := strings.Cut(header, " ")
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return false
	}
	username, password, _ := strings.Cut(string(decoded), ":")
	return subtle.ConstantTimeCompare(Digest(username, password), r.Credentials) == 1
}

func (r *Rules) allowsHost(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return len(r.Destinations) == 0 || slices.ContainsFunc(r.Destinations, func(domain string) bool {
		if strings.HasPrefix(domain, ".") {
			return strings.HasSuffix("."+host, domain)
		}
		return host == domain
	})
}

func (r *Rules) allowsAddress(addr netip.Addr) bool {
	return guard.Public(addr) || guard.Within(r.Exempt, addr)
}
