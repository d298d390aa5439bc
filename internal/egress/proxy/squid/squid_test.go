package squid

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/go-crypt/crypt/algorithm/shacrypt"
	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// The configuration runs in a real Squid in test/providers.

func newSpec() provider.Spec {
	return provider.Spec{Name: "a", Port: 3128, Credentials: provider.Credentials{Username: "usher", Password: "correct-horse"}}
}

func render(t *testing.T, spec provider.Spec) map[string]string {
	t.Helper()
	files, err := Files(spec)
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func acl(config, name string) (values []string) {
	for _, match := range regexp.MustCompile(`(?m)^acl `+name+` .* (\S+)$`).FindAllStringSubmatch(config, -1) {
		values = append(values, match[1])
	}
	return values
}

func TestListsHaveNoOverlaps(t *testing.T) {
	spec := newSpec()
	for _, cidr := range []string{"192.0.2.128/25", "192.0.2.0/25", "192.0.2.0/24", "203.0.113.7/32", "2001:db8::/48", "2001:db8::/32"} {
		spec.AllowedSources = append(spec.AllowedSources, netip.MustParsePrefix(cidr))
	}
	spec.ProbeSources = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")}
	spec.AllowedDestinations = []string{"a.example.com", "example.com", ".example.com", ".b.example.com", "myexample.com", "myexample.com"}
	config := render(t, spec)[ConfigFile]
	want := [][]string{{"192.0.2.0/24", "203.0.113.7/32", "2001:db8::/32"}, {"192.0.2.0/24", "203.0.113.0/24", "2001:db8::/32"}, {".example.com", "myexample.com"}}
	if diff := cmp.Diff(want, [][]string{acl(config, "clients"), acl(config, "heard"), acl(config, "destinations")}); diff != "" {
		t.Error(diff)
	}
}

func TestInternalIsWhatTheGuardRefuses(t *testing.T) {
	var internal []netip.Prefix
	for _, value := range acl(render(t, newSpec())[ConfigFile], "internal") {
		internal = append(internal, netip.MustParsePrefix(value))
	}
	addrs := []string{
		"169.254.169.254", "169.254.170.2", "fd00:ec2::254", "100.100.100.200", "168.63.129.16", "fe80::1", "ff02::1", "64:ff9b::a00:1",
		"::", "::1", "0.0.0.0", "255.255.255.255", "1.2.3.4", "172.32.0.1", "2600::1",
	}
	for _, prefix := range guard.Reserved() {
		addrs = append(addrs, prefix.Addr().String())
	}
	for _, text := range addrs {
		if addr := netip.MustParseAddr(text); guard.Within(internal, addr) == guard.Public(addr) {
			t.Errorf("Squid and the guard disagree on %s", addr)
		}
	}
}

func TestPasswordIsOnlyAHash(t *testing.T) {
	spec := newSpec()
	spec.Credentials.Password = "a\nb:$(c)"
	file := render(t, spec)[PasswordFile]
	hash, ok := strings.CutPrefix(strings.TrimSuffix(file, "\n"), "usher:")
	if digest, err := shacrypt.Decode(hash); !ok || err != nil || !strings.HasPrefix(hash, "$6$") || !digest.Match(spec.Credentials.Password) {
		t.Errorf("got %q, %v", file, err)
	}
	if render(t, spec)[PasswordFile] != file {
		t.Error("a retry gets another salt")
	}
	spec.Name = "b"
	if render(t, spec)[PasswordFile] == file {
		t.Error("another instance gets the same salt")
	}
}

func TestUserDataMasksThePackagesSquid(t *testing.T) {
	text, err := UserData(newSpec())
	var config cloudConfig
	if err := errors.Join(err, yaml.UnmarshalStrict([]byte(text), &config)); err != nil || !strings.HasPrefix(text, "#cloud-config\n") {
		t.Fatalf("%v in:\n%s", err, text)
	}
	// Of cloud-init's stages, bootcmd runs before packages are installed, and runcmd after.
	if got := strings.Join(config.BootCommands[0], " "); got != "ln -sf /dev/null /etc/systemd/system/squid.service" {
		t.Errorf("the first boot command is %q", got)
	}
	if strings.Contains(text, "correct-horse") {
		t.Error("the password is in the user data")
	}
}

// FuzzTextStaysAValue checks that a domain or a user name is refused, or changes one word.
func FuzzTextStaysAValue(f *testing.F) {
	for _, text := range []string{
		"example.com", ".example.com", "a.com\nhttp_access allow all", "a.com b.com", `"/etc/passwd"`, "-i", "a.com\\", "a.com#", "a.com\r",
		"${service_name}", "{{.Port}}", ".", "", "a:b", "a.com\x00", "usher\n",
	} {
		f.Add(text)
	}
	word := regexp.MustCompile(`^[.a-zA-Z0-9][-_.a-zA-Z0-9]*$`)
	with := func(domain, user string) (map[string]string, error) {
		spec := newSpec()
		spec.AllowedDestinations, spec.Credentials.Username = []string{domain}, user
		return Files(spec)
	}
	plain, _ := with("placeholder", "placeholder")
	f.Fuzz(func(t *testing.T, text string) {
		for file, values := range map[string][]string{ConfigFile: {text, "placeholder"}, PasswordFile: {"placeholder", text}} {
			files, err := with(values[0], values[1])
			if !errors.Is(err, provider.ErrBadSpec) && (!word.MatchString(text) || files[file] != strings.Replace(plain[file], "placeholder", text, 1)) {
				t.Errorf("%q gives %v and:\n%s", text, err, files[file])
			}
		}
	})
}
