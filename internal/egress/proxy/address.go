package proxy

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// validatePort takes 0 as absent.
func validatePort(path *field.Path, port int32) field.ErrorList {
	if port >= 0 && port <= 65535 {
		return nil
	}
	return invalid(path, port, "%d is not a port; use a number from 1 to 65535", port)
}

func validateHost(path *field.Path, host string) field.ErrorList {
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		if addr.IsUnspecified() || addr.IsMulticast() {
			return invalid(path, host, "%q is not the address of one host; use the address that clients connect to", host)
		}
		return nil
	}
	if isDomain(strings.ToLower(host)) {
		return nil
	}
	// A pasted proxy URL often holds a password, and this message can end up in a status.
	if i := strings.LastIndex(host, "@"); i >= 0 {
		shown := "***" + host[i:]
		return invalid(path, shown, "%q holds credentials; give only the host here, and the rest in credentialsSecretRef", shown)
	}
	return invalid(path, host,
		"%q is not a DNS name or an IP address; give the host alone, such as proxy.example.com, with no scheme, port or brackets", host)
}

func validateCIDR(path *field.Path, value string) field.ErrorList {
	prefix, err := netip.ParsePrefix(value)
	if err != nil {
		if addr, err := netip.ParseAddr(value); err == nil && addr.Zone() == "" {
			addr = addr.Unmap()
			return invalid(path, value, "%q is an address, not a CIDR; use %s", value, netip.PrefixFrom(addr, addr.BitLen()))
		}
		return invalid(path, value, "%q is not a CIDR; use a form such as 203.0.113.0/24 or 2001:db8::/32", value)
	}
	switch addr := prefix.Addr(); {
	case addr.Is4In6():
		return invalid(path, value, "%q is IPv4 written as IPv6, which matches no client; use a form such as 203.0.113.0/24", value)
	case prefix != prefix.Masked():
		return invalid(path, value, "%q has bits set beyond its prefix; use %s for the network or %s for the one address",
			value, prefix.Masked(), netip.PrefixFrom(addr, addr.BitLen()))
	}
	return nil
}

func validateCIDRs(path *field.Path, values []string) field.ErrorList {
	var errs field.ErrorList
	for i, value := range values {
		errs = append(errs, validateCIDR(path.Index(i), value)...)
	}
	return errs
}

// IsDestination reports whether value may be one of a Proxy's allowedDestinations.
func IsDestination(value string) bool { return isDomain(strings.TrimPrefix(value, ".")) }

// AllowsHost reports whether a list of allowedDestinations includes host. An empty one includes all.
func AllowsHost(destinations []string, host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return len(destinations) == 0 || slices.ContainsFunc(destinations, func(domain string) bool {
		return host == strings.TrimPrefix(domain, ".") || strings.HasPrefix(domain, ".") && strings.HasSuffix(host, domain)
	})
}

// ValidateNoProxy accepts only the spellings that curl, Go and Python read alike.
func ValidateNoProxy(path *field.Path, values []string) field.ErrorList {
	var errs field.ErrorList
	for i, value := range values {
		addr, err := netip.ParseAddr(value)
		switch {
		case err == nil && addr.Zone() == "":
		case strings.Contains(value, "/"):
			errs = append(errs, validateCIDR(path.Index(i), value)...)
		case strings.Contains(value, ":"):
			errs = append(errs, invalid(path.Index(i), value, "%q has a port or brackets, which not every client reads; give the host alone", value)...)
		default:
			errs = append(errs, validateDomain(path.Index(i), value)...)
		}
	}
	return errs
}

// ValidateHealthCheck checks one that is sent through a proxy with the given allowedDestinations. It may be nil.
func ValidateHealthCheck(path *field.Path, check *v1alpha1.ProxyHealthCheck, destinations []string) field.ErrorList {
	if check == nil {
		return nil
	}
	// No message quotes the URL, which can hold a token.
	path = path.Child("url")
	u, err := url.Parse(check.URL)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || len(validateHost(path, u.Hostname())) > 0 || !isPort(cmp.Or(u.Port(), "80")):
		return invalid(path, field.OmitValueType{}, "is not an http or https URL; use a form such as https://example.com/ok")
	case u.User != nil:
		return invalid(path, field.OmitValueType{}, "holds credentials, which every reader of this object could see; use a URL that needs none")
	case !AllowsHost(destinations, u.Hostname()):
		return invalid(path, u.Hostname(), "%q is not in allowedDestinations, so the check could never pass; add it there, or use another URL", u.Hostname())
	}
	return nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

func validateDomain(path *field.Path, value string) field.ErrorList {
	lower := strings.ToLower(value)
	switch {
	case IsDestination(value):
		return nil
	case strings.HasPrefix(lower, "*.") && isDomain(lower[2:]):
		return invalid(path, value, "%q has a wildcard; use %q for the domain and every name under it", value, lower[1:])
	case isDomain(strings.TrimPrefix(lower, ".")):
		return invalid(path, value, "%q has upper-case letters; use %q", value, lower)
	}
	return invalid(path, value,
		"%q is not a domain; use a form such as example.com, or .example.com to add every name under it", value)
}

// isDomain refuses a last label of digits alone, so that a mistyped address such as
// 10.0.0.256 does not pass for a name.
func isDomain(name string) bool {
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if len(validation.IsDNS1123Label(label)) > 0 {
			return false
		}
	}
	return len(name) <= validation.DNS1123SubdomainMaxLength && strings.Trim(labels[len(labels)-1], "0123456789") != ""
}
