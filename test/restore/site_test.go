//go:build unix

package restore

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// site is a cluster with Usher, as one step of the story sees it.
type site struct {
	*testing.T
	*harness.Cluster
}

// newAccount returns the state directory of a Local provider, which stands for a cloud account.
func newAccount(t *testing.T) string {
	dir := t.TempDir()
	t.Cleanup(func() { must(t, local.StopAll(context.Background(), dir)) })
	return dir
}

func newCluster(t *testing.T, o controlplane.Options, account string) *harness.Cluster {
	c := harness.NewCluster(t, o, "--local-provider-dir", account, "--proxy-poll-interval=500ms", "--usage-interval=1s")
	c.Run(t, "", "create", "clusterrole", "tenant", "--verb=*", "--resource=proxies.usher.dev,works.usher.dev")
	c.Run(t, "", "create", "clusterrolebinding", "tenant", "--clusterrole=tenant", "--user=alice")
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pipe runs kubectl with some input.
func (s site) pipe(stdin string, args ...string) string {
	s.Helper()
	return s.Cluster.Run(s, stdin, args...)
}

// kubectl runs in the namespace team, unless the arguments name another.
func (s site) kubectl(args ...string) string {
	s.Helper()
	return s.pipe("", append([]string{"-n", "team"}, args...)...)
}

func (s site) get(object, jsonPath string, args ...string) string {
	s.Helper()
	return s.kubectl(append([]string{"get", "--ignore-not-found", object, "-o=jsonpath=" + jsonPath}, args...)...)
}

// await waits until a value matches a regular expression as a whole.
func (s site) await(object, jsonPath, want string, args ...string) {
	s.Helper()
	controlplane.Eventually(s, func() error {
		if got := s.get(object, jsonPath, args...); !regexp.MustCompile("^(?:" + want + ")$").MatchString(got) {
			return fmt.Errorf("%s has %s = %q, want %q, and the status %s", object, jsonPath, got, want, s.get(object, "{.status}", args...))
		}
		return nil
	})
}

func reasonOf(condition string) string {
	return fmt.Sprintf(`{.status.conditions[?(@.type==%q)].reason}`, condition)
}

// proxyURL waits until a Proxy is ready, and returns what its clients get.
func (s site) proxyURL(namespace, name string) *url.URL {
	s.Helper()
	s.await("proxy/"+name, reasonOf("Ready"), "Running", "-n", namespace)
	text, err := base64.StdEncoding.DecodeString(s.get("secret/"+name+"-proxy", "{.data.HTTP_PROXY}", "-n", namespace))
	must(s, err)
	u, err := url.Parse(string(text))
	must(s, err)
	return u
}

// serves reports whether a page on loopback can be fetched through a proxy.
func serves(proxy *url.URL) bool {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer page.Close()
	response, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}}).Get(page.URL)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body) == "hello"
}

func awaitInstances(t *testing.T, account string, want int) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		instances, err := filepath.Glob(filepath.Join(account, "*.proxy"))
		if err == nil && len(instances) != want {
			return fmt.Errorf("got the instances %v, want %d", instances, want)
		}
		return err
	})
}

// followGuide runs, in a folder, the commands under a heading of the guide.
func (s site) followGuide(heading, dir string) {
	s.Helper()
	guide, err := os.ReadFile(filepath.Join(controlplane.Root(), "docs", "guides", "backup.md"))
	must(s, err)
	_, section, _ := strings.Cut(string(guide), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	block := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(section)
	if block == nil {
		s.Fatalf("the guide has no commands under %q", heading)
	}
	kubectl, err := controlplane.Binary("kubectl")
	must(s, err)
	shell := exec.CommandContext(s.Context(), "sh", "-ec", block[1])
	shell.Dir, shell.Env = dir, []string{"PATH=" + filepath.Dir(kubectl), "HOME=" + s.TempDir(), "KUBECONFIG=" + s.Kubeconfig}
	if output, err := shell.CombinedOutput(); err != nil {
		s.Fatalf("the commands under %q: %v\n%s", heading, err, output)
	}
}
