package forward

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
)

// maxHostLength leaves room for the dot that may end a name.
const maxHostLength = 254

// Rules say whom a proxy serves and where it connects. The zero value serves nobody.
type Rules struct {
	// Credentials is the Digest of the only user name and password that are accepted.
	Credentials []byte `json:"credentials"`
	// Sessions lets a client add "-session-<id>" to the user name.
	Sessions bool `json:"sessions,omitempty"`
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

// Admit answers a request that must not be served, and otherwise returns the client's session, if it
// names one. It judges the client before the destination, so a stranger learns nothing of the rules.
func (r *Rules) Admit(w http.ResponseWriter, request *http.Request) (session string, admitted bool) {
	host, tunnel := request.URL.Hostname(), request.Method == http.MethodConnect
	served, mayAuthenticate := r.classify(request.RemoteAddr)
	session, authenticated := r.authenticate(request.Header.Get("Proxy-Authorization"))
	_, _, hasPort := splitTarget(request.URL.Host)
	switch {
	case mayAuthenticate && !authenticated:
		w.Header().Set("Proxy-Authenticate", `Basic realm="usher"`)
		http.Error(w, "this proxy needs the credentials in its Secret", http.StatusProxyAuthRequired)
	case !served:
		// This tells a health check that the answer is not the site's.
		w.Header().Set("Proxy-Status", "usher; error=http_request_denied")
		http.Error(w, "your address is not in this proxy's allowedSources", http.StatusForbidden)
	case host == probe.Host:
		http.Error(w, "your credentials are accepted, and that name does not resolve", http.StatusBadGateway)
	case host == "" || !tunnel && request.URL.Scheme != "http":
		http.Error(w, "this is a proxy; ask for an absolute http:// URL, or use CONNECT", http.StatusBadRequest)
	case !hasPort && (tunnel || request.URL.Port() != "") || !isPlainHost(host):
		http.Error(w, "the target must be a host and a port from 1 to 65535", http.StatusBadRequest)
	case !proxy.AllowsHost(r.Destinations, host):
		http.Error(w, fmt.Sprintf("%q is not in this proxy's allowedDestinations", host), http.StatusForbidden)
	default:
		return session, true
	}
	return "", false
}

func splitTarget(address string) (host string, port uint16, ok bool) {
	host, text, err := net.SplitHostPort(address)
	number, numberErr := strconv.ParseUint(text, 10, 16)
	return host, uint16(number), err == nil && numberErr == nil && number > 0
}

// isPlainHost refuses what the next proxy could read as another host than the one that was judged.
func isPlainHost(host string) bool {
	if strings.Contains(host, ":") {
		addr, err := netip.ParseAddr(host)
		return err == nil && addr.Zone() == ""
	}
	return len(host) <= maxHostLength && !strings.ContainsFunc(host, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '.' && c != '_'
	})
}

// authenticate compares digests, so that its time depends on neither the content nor the
// length of the real credentials.
func (r *Rules) authenticate(header string) (session string, ok bool) {
	scheme, encoded, _ := strings.Cut(header, " ")
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return "", false
	}
	username, password, _ := strings.Cut(string(decoded), ":")
	if r.Sessions {
		username, session, _ = strings.Cut(username, "-session-")
	}
	return session, subtle.ConstantTimeCompare(Digest(username, password), r.Credentials) == 1
}

func (r *Rules) allowsAddress(addr netip.Addr) bool {
	return guard.Public(addr) || guard.Within(r.Exempt, addr)
}
