package pool

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/proxy"
)

// ListKey is the key of the Secret that has a vendor's list.
const ListKey = "urls"

// The limits of a list, which let a gateway's configuration fit in a Secret.
const (
	MaxEntries   = 1000
	maxURLLength = 512
)

// Entry is one proxy of a vendor's list.
type Entry struct {
	// ID is the same for as long as the URL is, wherever that is in the list. It gives nothing of the URL away.
	ID                 string
	Line               int
	Endpoint           v1alpha1.ProxyEndpoint
	Username, Password string
}

// BadLine is a line that names no proxy. Problem never quotes it, since it may hold a password.
type BadLine struct {
	Line    int
	Problem string
}

// ParseList reads a URL a line, and skips empty lines, comments and repeats. The entries' IDs depend on key,
// which must be secret. An error means that the list as a whole cannot be used.
func ParseList(data []byte, key string) (entries []Entry, bad []BadLine, _ error) {
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return nil, nil, errors.New("is not text; save it as UTF-8")
	}
	seen, number := map[string]bool{}, 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		number++
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		entry, problem := parseURL(words[0])
		if len(words) > 1 && !strings.HasPrefix(words[1], "#") {
			problem = "has a space; put each URL alone on its line, and write a space in a password as %20"
		}
		if problem != "" {
			bad = append(bad, BadLine{number, problem})
		} else if entry.ID, entry.Line = entry.identify(key), number; !seen[entry.ID] {
			seen[entry.ID], entries = true, append(entries, entry)
		}
		if len(entries) > MaxEntries {
			return nil, nil, fmt.Errorf("has more than %d URLs; divide them among several pools", MaxEntries)
		}
	}
	return entries, bad, nil
}

var schemes = map[string]struct {
	name v1alpha1.ProxyScheme
	port string
}{
	"http":   {v1alpha1.SchemeHTTP, "80"},
	"https":  {v1alpha1.SchemeHTTPS, "443"},
	"socks5": {v1alpha1.SchemeSOCKS5, "1080"},
	// The gateway leaves names to the proxy under either spelling.
	"socks5h": {v1alpha1.SchemeSOCKS5, "1080"},
}

// parseURL takes all before the last @ as the login, because vendors print passwords with characters that a URL should escape.
func parseURL(text string) (e Entry, problem string) {
	const form = "write it as http://user:password@host:port"
	name, rest, _ := strings.Cut(text, "://")
	scheme, known := schemes[strings.ToLower(name)]
	at := strings.LastIndex(rest, "@")
	user, password, _ := strings.Cut(rest[:max(at, 0)], ":")
	address := strings.TrimSuffix(rest[at+1:], "/")
	u, err := url.Parse("//" + address)
	switch {
	case !known:
		return e, "does not start with http://, https:// or socks5://; " + form
	case err != nil:
		return e, "is not a URL; " + form
	case strings.ContainsAny(user+address, "/?#"):
		return e, "goes on after its port; " + form
	}
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), scheme.port), 10, 16)
	e.Endpoint = v1alpha1.ProxyEndpoint{Scheme: scheme.name, Host: strings.ToLower(u.Hostname()), Port: int32(port)}
	if e.Username, err = url.PathUnescape(user); err == nil {
		e.Password, err = url.PathUnescape(password)
	}
	switch {
	case err != nil:
		return e, "has a % in its login that starts no escape; write it as %25"
	case len(url.UserPassword(e.Username, e.Password).String()+address) > maxURLLength:
		return e, fmt.Sprintf("has more than %d characters; put each URL alone on its line", maxURLLength)
	case portErr != nil || port == 0:
		return e, "has a port that is not from 1 to 65535"
	case len(proxy.Validate(&v1alpha1.Proxy{Spec: v1alpha1.ProxySpec{Mode: v1alpha1.ProxyModeExternal, Endpoint: &e.Endpoint}}, nil)) > 0:
		return e, "has no DNS name or IP address as its host; " + form
	case strings.Contains(password, "://"):
		return e, "has more than one URL; put each alone on its line"
	case e.Username == "" && e.Password != "" || strings.Contains(e.Username, ":"):
		return e, "has a user name that is empty or holds a colon, which a proxy cannot be sent"
	}
	return e, ""
}

// identify is keyed, or whoever sees a member's name could test guesses of its password.
func (e Entry) identify(key string) string {
	mac := hmac.New(sha256.New, []byte(key))
	fmt.Fprintf(mac, "%s %s %d %q %q", e.Endpoint.Scheme, e.Endpoint.Host, e.Endpoint.Port, e.Username, e.Password)
	return hex.EncodeToString(mac.Sum(nil)[:8])
}
