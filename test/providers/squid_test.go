package providers

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/squid"
	"github.com/usher-k8s/usher/test/controlplane"
)

// installed is what a server or a pod would run: files by their path, a command, and the port that
// clients are sent to.
type installed struct {
	files   map[string]string
	command []string
	port    int32
}

// inPod reads back what the Kubernetes provider stored.
func inPod(t *testing.T, spec provider.Spec) installed {
	s := newSubject(t, kubernetesFixture(t, spec.Name))
	s.create(spec)
	defer s.remove(spec.Name)
	pod, service, secret := &corev1.Pod{}, &corev1.Service{}, &corev1.Secret{}
	key := client.ObjectKey{Namespace: spec.Name, Name: spec.Name}
	check(t, plane.Client.Get(t.Context(), key, pod))
	check(t, plane.Client.Get(t.Context(), key, service))
	key.Name = pod.Spec.Volumes[0].Secret.SecretName
	check(t, plane.Client.Get(t.Context(), key, secret))
	i := installed{map[string]string{}, pod.Spec.Containers[0].Command, service.Spec.Ports[0].TargetPort.IntVal}
	for name, content := range secret.Data {
		i.files[path.Join(pod.Spec.Containers[0].VolumeMounts[0].MountPath, name)] = string(content)
	}
	return i
}

func userData(t *testing.T, kind v1alpha1.ProxyProviderType, spec provider.Spec) string {
	c := newCloud(t, kind)
	newSubject(t, c.fixture).create(spec)
	return c.Machines()[0].UserData
}

// onServer reads the user data that reached a cloud.
func onServer(kind v1alpha1.ProxyProviderType) func(*testing.T, provider.Spec) installed {
	return func(t *testing.T, spec provider.Spec) installed {
		var config struct {
			Files []struct{ Path, Content string } `json:"write_files"`
		}
		check(t, yaml.Unmarshal([]byte(userData(t, kind, spec)), &config))
		i := installed{files: map[string]string{}, port: int32(spec.Port)}
		for _, file := range config.Files {
			i.files[file.Path] = file.Content
			if match := regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(file.Content); match != nil {
				i.command = strings.Fields(match[1])
			}
		}
		return i
	}
}

// runSquid runs the installed configuration in a real Squid, confined to loopback. Beside moving
// its files and its port, it makes the exceptions that Local has for a test's origin: the address
// 127.0.0.1, and a tunnel to originPort. With no originPort it makes neither.
func runSquid(t *testing.T, i installed, originPort uint16) netip.AddrPort {
	// Squid may run as another user, and must still read these files.
	dir, err := os.MkdirTemp("", "usher-squid-") //nolint:usetesting // A test's own folder is private.
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o755))
	address := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), freePort(t))
	edits := []string{squid.Dir, dir, fmt.Sprintf("http_port %d\n", i.port), fmt.Sprintf(
		"http_port %s\nhosts_file %s/hosts\ndns_nameservers 127.0.0.1\ndns_timeout 1 second\nudp_incoming_address 127.0.0.1\n", address, dir)}
	if originPort != 0 {
		edits = append(edits, "acl internal dst 127.0.0.0/8\n", fmt.Sprintf("acl internal dst 127.0.0.2/31\nacl tunnel_ports port %d\n", originPort))
	}
	i.files["hosts"] = "127.0.0.1 " + strings.Join(originNames, " ") + "\n127.0.0.2 internal.test\n"
	for name, content := range i.files {
		check(t, os.WriteFile(filepath.Join(dir, path.Base(name)), []byte(strings.NewReplacer(edits...).Replace(content)), 0o644))
	}
	if config := read(t, filepath.Join(dir, squid.ConfigFile)); !strings.Contains(config, address.String()) {
		t.Fatalf("Squid would not listen on port %d:\n%s", i.port, config)
	}
	// Each Squid needs a name of its own for its shared memory.
	command := append(strings.Fields(strings.ReplaceAll(strings.Join(i.command, " "), squid.Dir, dir)), "-n", fmt.Sprint("usher", address.Port()))
	if os.Geteuid() == 0 {
		command = append(strings.Fields(asNobody), command...)
	}
	log := start(t, command[0], command[1:]...)
	t.Cleanup(func() {
		segments, _ := filepath.Glob(fmt.Sprintf("/dev/shm/usher%d-*", address.Port()))
		for _, segment := range segments {
			check(t, os.Remove(segment))
		}
	})
	controlplane.Eventually(t, func() error {
		output := read(t, log)
		if complaint.MatchString(harmless.ReplaceAllString(output, "")) {
			t.Fatal("Squid complains of its configuration")
		}
		if !strings.Contains(output, "Accepting HTTP") {
			return fmt.Errorf("still waiting for Squid:\n%s", output)
		}
		return nil
	})
	awaitListener(t, address.String())
	return address
}

// asNobody starts Squid as a pod and a server do: without privilege, and unable to write to its own folders.
const asNobody = "setpriv --reuid=65534 --regid=65534 --clear-groups --no-new-privs --pdeathsig=keep"

var (
	complaint = regexp.MustCompile(`WARNING|ERROR|FATAL|SECURITY`)
	// Squid sends no Via header on purpose, and has no rights to give up before it starts a helper.
	harmless = regexp.MustCompile(`WARNING: (HTTP requires the use of Via|no_suid)`)
)

// A site's script can read the error page of a request that it made through a crawler's browser.
func TestSquidErrorPagesQuoteNoRequest(t *testing.T) {
	t.Parallel()
	program(t, "squid")
	i := inPod(t, newSpec(t))
	// This was the default until the fix of CVE-2025-62168, which an image may lack.
	file := path.Join(squid.Dir, squid.ConfigFile)
	i.files[file] = "email_err_data on\n" + i.files[file]
	through := &url.URL{Scheme: "http", Host: runSquid(t, i, 0).String(), User: url.UserPassword(login.Username, login.Password)}
	browser := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(through), DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:9/", nil)
	check(t, err)
	response, err := browser.Do(request)
	check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	check(t, err)
	if response.StatusCode != http.StatusForbidden || strings.Contains(string(page), "User-Agent") {
		t.Errorf("got %s with:\n%s", response.Status, page)
	}
}

func TestSquidRefusesLoopbackAsRendered(t *testing.T) {
	t.Parallel()
	program(t, "squid")
	origin := newOrigin(t)
	address := runSquid(t, onServer(v1alpha1.ProviderHetzner)(t, newSpec(t)), 0)
	for _, host := range []string{"127.0.0.1", "exact.test", "127.1", "2130706433", "0x7f.1", "[::1]", "[::ffff:127.0.0.1]"} {
		if status := ask(t, address, "127.0.0.1", "GET", fmt.Sprint(host, ":", origin.port), &login); status != 403 || origin.visits.Load() > 0 {
			t.Errorf("%s: got %d after %d visits", host, status, origin.visits.Load())
		}
	}
}

// No test may aim at a private address. So Squid is made to apply its lists of destinations to the
// text of a header instead, and to refuse every request, with a status that says which list matched.
func TestSquidReadsRangesAsTheGuardDoes(t *testing.T) {
	t.Parallel()
	program(t, "squid")
	i := onServer(v1alpha1.ProviderHetzner)(t, newSpec(t))
	file := path.Join(squid.Dir, squid.ConfigFile)
	i.files[file] = strings.NewReplacer(" dst ", " src ", "http_access deny !heard\n", `follow_x_forwarded_for allow localhost
deny_info 418:ERR_ACCESS_DENIED global
http_access deny internal
http_access deny global
http_access deny all
`).Replace(i.files[file])
	address := runSquid(t, i, 0)
	var addrs []netip.Addr
	for _, prefix := range append(guard.Reserved(), prefixes("fc00::/7", "fe80::/10", "ff00::/8", "64:ff9b::/96", "2600::/16")...) {
		last := prefix.Addr().AsSlice()
		for bit := prefix.Bits(); bit < 8*len(last); bit++ {
			last[bit/8] |= 0x80 >> (bit % 8)
		}
		end, _ := netip.AddrFromSlice(last)
		addrs = append(addrs, prefix.Addr().Prev(), prefix.Addr(), prefix.Addr().Next(), end, end.Next())
	}
	for _, addr := range slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return !addr.IsValid() }) {
		status := send(t, address, listed, "GET http://127.0.0.1:9/", nil, "X-Forwarded-For: "+addr.String()+"\r\n")
		if public := status == http.StatusTeapot; public != guard.Public(addr) {
			t.Errorf("for Squid, %s is public: %t", addr, public)
		}
	}
}

// These rules are Squid's alone.
func TestSquidRefusesOtherServices(t *testing.T) {
	t.Parallel()
	program(t, "squid")
	allowed, other := newOrigin(t), newOrigin(t)
	address := runSquid(t, inPod(t, newSpec(t)), allowed.port)
	for _, line := range []string{
		fmt.Sprint("CONNECT exact.test:", other.port),
		"GET http://exact.test:25/",
		fmt.Sprintf("GET ftp://exact.test:%d/", other.port),
		fmt.Sprintf("GET http://127.0.0.1:%d/squid-internal-mgr/info", address.Port()),
	} {
		if status := send(t, address, "127.0.0.1", line, &login); status != 403 || other.visits.Load() > 0 {
			t.Errorf("%s: got %d after %d visits", line, status, other.visits.Load())
		}
	}
}

func TestUserDataPassesTheSchema(t *testing.T) {
	t.Parallel()
	cloudInit := program(t, "cloud-init")
	validate := func(document string) (string, error) {
		file := filepath.Join(t.TempDir(), "user-data")
		check(t, os.WriteFile(file, []byte(document), 0o600))
		output, err := exec.CommandContext(t.Context(), cloudInit, "schema", "--config-file", file).CombinedOutput()
		return string(output), err
	}
	for kind := range drivers {
		spec := newSpec(t)
		spec.AllowedDestinations = append(longestDomains()[1:], "yes")
		document := userData(t, kind, spec)
		if output, err := validate(document); err != nil || strings.Contains(strings.ToLower(output), "deprecat") {
			t.Errorf("%s: %v: %s", kind, err, output)
		}
		if _, err := validate(strings.Replace(document, "package_update: true", "package_update: [1]", 1)); err == nil {
			t.Error("the schema passes anything")
		}
	}
}
