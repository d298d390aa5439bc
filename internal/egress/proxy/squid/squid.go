// Package squid renders a proxy's Squid configuration, and the cloud-init that runs it on a server.
//
// The output depends on the spec alone, salt included, because EC2 refuses a repeated create whose
// parameters differ. It holds no password. Squid has no quoting to rely on, so every value is
// either typed or checked here, whatever admission did.
package squid

import (
	"crypto/sha256"
	_ "embed" // For the template.
	"encoding/hex"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/go-crypt/crypt/algorithm/shacrypt"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// Where the files must be put.
const (
	Dir          = "/etc/usher"
	ConfigFile   = "squid.conf"
	PasswordFile = "passwd"
)

// hashRounds is crypt's default. The passwords are long and random, so more would add nothing.
const hashRounds = 5000

//go:embed squid.conf.tmpl
var configTemplate string

const globalIPv6 = "2000::/3"

var mappedIPv4 = netip.MustParseAddr("::ffff:0.0.0.0")

// otherIPv6 is what lies outside globalIPv6. Of ::/8, only the parts in use are listed.
var otherIPv6 = []string{"::/128", "::1/128", "64:ff9b::/32", "100::/8", "200::/7", "400::/6", "800::/5", "1000::/4", "4000::/2", "8000::/1"}

var username = regexp.MustCompile(`^[a-zA-Z0-9][-_.a-zA-Z0-9]*$`)

// Command runs Squid in the foreground, logging only its own faults, to standard error.
func Command() []string {
	return []string{"/usr/sbin/squid", "-N", "-d", "1", "-f", Dir + "/" + ConfigFile}
}

// Files returns the content of each file in Dir.
func Files(spec provider.Spec) (map[string]string, error) {
	if spec.Port == 0 || spec.Credentials.Password == "" || !username.MatchString(spec.Credentials.Username) {
		return nil, fmt.Errorf("%w: a proxy needs a port, a password, and a user name of letters and digits", provider.ErrBadSpec)
	}
	for _, domain := range spec.AllowedDestinations {
		if !proxy.IsDestination(domain) {
			return nil, fmt.Errorf("%w: %q is not a domain", provider.ErrBadSpec, domain)
		}
	}
	config, err := renderConfig(spec)
	if err != nil {
		return nil, fmt.Errorf("rendering Squid's configuration: %w", err)
	}
	hash, err := hashPassword(spec)
	if err != nil {
		return nil, fmt.Errorf("hashing the password: %w", err)
	}
	return map[string]string{ConfigFile: config, PasswordFile: spec.Credentials.Username + ":" + hash + "\n"}, nil
}

func renderConfig(spec provider.Spec) (string, error) {
	parsed, err := template.New(ConfigFile).Parse(configTemplate)
	if err != nil {
		return "", err
	}
	// The list heard has the clients and the probers: all who may have their credentials checked.
	clients, heard := []string{"all"}, []string{"all"}
	if len(spec.AllowedSources) > 0 {
		clients, heard = ranges(spec.AllowedSources), ranges(slices.Concat(spec.AllowedSources, spec.ProbeSources))
	}
	var config strings.Builder
	err = parsed.Execute(&config, struct {
		Port                                   uint16
		PasswordFile                           string
		Internal, Clients, Heard, Destinations []string
	}{
		spec.Port, Dir + "/" + PasswordFile,
		append(ranges(guard.Reserved()), otherIPv6...), clients, heard, domains(spec.AllowedDestinations),
	})
	return config.String(), err
}

// ranges writes prefixes as Squid needs them. Of two that overlap it may keep the narrower. It reads
// /0 as both families, its word ipv4 matches nothing in Squid 5, and it keeps IPv4 addresses inside
// ::/8, where an IPv6 range would match them all.
func ranges(prefixes []netip.Prefix) []string {
	var values []string
	for _, prefix := range provider.Disjoint(prefixes) {
		switch {
		case prefix.Addr().Is4() && prefix.Bits() == 0:
			values = append(values, "0.0.0.0/1", "128.0.0.0/1")
		case prefix.Contains(mappedIPv4):
			values = append(values, slices.DeleteFunc(slices.Concat(otherIPv6, []string{globalIPv6}), func(part string) bool {
				return !prefix.Overlaps(netip.MustParsePrefix(part))
			})...)
		default:
			values = append(values, prefix.String())
		}
	}
	return values
}

// domains leaves out those that another covers, since Squid refuses to start with them.
func domains(listed []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(listed))), func(domain string) bool {
		return slices.ContainsFunc(listed, func(tree string) bool {
			return tree != domain && strings.HasPrefix(tree, ".") && strings.HasSuffix("."+domain, tree)
		})
	})
}

// hashPassword salts with the instance's name, which no other instance has had.
func hashPassword(spec provider.Spec) (string, error) {
	hasher, err := shacrypt.New(shacrypt.WithSHA512(), shacrypt.WithIterations(hashRounds))
	if err != nil {
		return "", err
	}
	salt := sha256.Sum256([]byte(spec.Name))
	digest, err := hasher.HashWithSalt(spec.Credentials.Password, hex.AppendEncode(nil, salt[:8]))
	if err != nil {
		return "", err
	}
	return digest.Encode(), nil
}
