//go:build unix

// Package pool proves ProxyPools with the real binary, a real API server, and real bytes on loopback.
package pool

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	quickly  = "rotation: {maxUnavailable: 2, drainSeconds: 4}, "
	complete = " Serving UpToDate"
)

// This runs alone, because it stops Usher.
func TestNoRequestFails(t *testing.T) {
	ours := newTeam(t)
	ours.apply(quickly + "replicas: 3, template: {provider: OURS}")
	ours.await(`3/3\+0` + complete)
	address := ours.url()
	tr := startTraffic(t, address)
	tr.check(t)
	for _, step := range []struct {
		name string
		run  func(team, []string)
	}{
		{"a full rotation", func(t team, before []string) {
			t.usher("rotate", "proxypool/p", "--wait")
			t.wantKept(before, 0)
		}},
		{"a member's replacement", func(t team, before []string) {
			t.usher("rotate", "proxy/"+before[0], "--wait")
			t.await(`3/3\+0` + complete)
			t.wantKept(before, 2)
		}},
		{"a scale up and down", func(t team, _ []string) {
			t.kubectl("scale", "proxypool/p", "--replicas=5")
			t.await(`5/5\+0` + complete)
			t.kubectl("scale", "proxypool/p", "--replicas=2")
			t.await(`2/2\+0` + complete)
		}},
		{"a restart of Usher in the middle of an edit", func(t team, before []string) {
			t.kubectl("patch", "proxypool/p", "--type=merge", "-p", `{"spec": {"template": {"port": 8080}}}`)
			t.await(`\S+ Serving (Replacing|Scaling|UpToDate)`)
			cluster.Usher.Kill()
			tr.check(t.T)
			must(t, cluster.Usher.Restart(t.Context()))
			t.await(`2/2\+0` + complete)
			t.wantKept(before, 0)
		}},
		{"the deletion of its Secret", func(t team, _ []string) { t.kubectl("delete", "secret/p-pool") }},
	} {
		t.Run(step.name, func(t *testing.T) {
			ours := team{t, ours.name}
			step.run(ours, ours.members())
			tr.check(t)
			ours.wantURL(address)
		})
	}
	tr.stop()
	t.Logf("requests by client: %v", tr.passed)
	if len(tr.failures) > 0 {
		t.Errorf("requests failed: %q", tr.failures)
	}
	password, _ := address.User.Password()
	status := ours.usher("status")
	harness.Contains(t, status, "POOL", "2/2", "Serving")
	harness.Lacks(t, status+ours.kubectl("get", "proxypools,proxies.usher.dev,events", "-o=yaml")+cluster.Usher.Output(), password)
}

// This runs alone too. The objects are lost as a cluster's would be, while their instances run on.
func TestTheURLOutlastsEverything(t *testing.T) {
	ours := newTeam(t)
	ours.apply(quickly + "replicas: 1, template: {provider: OURS}")
	ours.await(`1/1\+0` + complete)
	address := ours.url()
	tr := startTraffic(t, address)
	tr.stop()
	through := &http.Transport{Proxy: http.ProxyURL(address), DisableKeepAlives: true}

	ours.kubectl("scale", "proxypool/p", "--replicas=0")
	ours.await(`0/0\+0 NoReadyMember UpToDate`)
	harness.Contains(t, fetch(through, http.MethodGet, tr.plain.URL), "503")
	ours.kubectl("delete", "secrets", "--all")
	ours.kubectl("scale", "proxypool/p", "--replicas=2")
	ours.await(`2/2\+0` + complete)
	ours.wantURL(address)

	members, instances := ours.members(), ours.kubectl("get", "proxies.usher.dev", "-o=jsonpath={.items[*].status.providerID}")
	login := "secret/pool-login-" + ours.kubectl("get", "proxypool/p", "-o=jsonpath={.metadata.uid}")
	backup := ours.kubectl("get", "proxypools,proxies.usher.dev,secrets", "-o=json")
	cluster.Usher.Kill()
	for _, object := range strings.Fields(ours.kubectl("get", "proxypools,proxies.usher.dev", "-o=name")) {
		ours.kubectl("patch", object, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	}
	ours.kubectl("delete", "proxypools,proxies.usher.dev,secrets", "--all")
	cluster.Run(t, "", "delete", "-n", harness.Namespace, login)
	must(t, cluster.Usher.Restart(t.Context()))
	backup = cluster.Run(t, backup, "patch", "--local", "-f", "-", "--type=merge", "-p", `{"metadata": {"ownerReferences": null}}`, "-o=json")
	cluster.Run(t, backup, "create", "-f", "-")

	ours.await(`2/2\+0` + complete)
	ours.wantURL(address)
	ours.wantKept(members, 2)
	ours.kubectl("wait", "proxies.usher.dev", "--all", "--for=jsonpath={.metadata.ownerReferences[0].name}=p")
	if got := ours.kubectl("get", "proxies.usher.dev", "-o=jsonpath={.items[*].status.providerID}"); got != instances {
		t.Errorf("the instances went from %s to %s", instances, got)
	}
	awaitPage(t, through, tr.plain.URL)

	ours.kubectl("delete", "proxypool/p", "--timeout=1m")
	if left := ours.kubectl("get", "proxies.usher.dev,secrets", "-o=name"); left != "" || fetch(through, http.MethodGet, tr.plain.URL) == page {
		t.Errorf("the gateway is left, or these: %s", left)
	}
}

func awaitPage(t *testing.T, through *http.Transport, target string) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		if got := fetch(through, http.MethodGet, target); got != page {
			return errors.New(got)
		}
		return nil
	})
}

func TestAPoolInAFullBudget(t *testing.T) {
	t.Parallel()
	ours := newTeam(t)
	ours.budget("proxyprovider.usher.dev/OURS: 2")
	const spec, tooMany = quickly + "template: {provider: OURS%s}, replicas: %d", "spec.replicas: needs 3 proxyprovider.usher.dev/"
	harness.Contains(t, cluster.Refused(t, ours.pool(fmt.Sprintf(spec, "", 3)), "apply", "-f", "-"), tooMany, "lower its replicas")
	stdout, _, status := harness.Exec(t, ours.pool(fmt.Sprintf(spec, "", 3)), "check", "--cluster", "--kubeconfig", cluster.Kubeconfig, "-")
	if harness.Contains(t, stdout, tooMany); status != 1 {
		t.Errorf("usher check exits with %d", status)
	}
	ours.apply(fmt.Sprintf(spec, "", 2))
	ours.await(`2/2\+0` + complete)
	harness.Contains(t, cluster.Refused(t, "", "-n", ours.name, "scale", "proxypool/p", "--replicas=3"), tooMany)
	harness.Contains(t, ours.usher("status"), "ProxyPool p")
	before, tr := ours.members(), startTraffic(t, ours.url())

	// Nothing listens there, so no member of this template comes up.
	ours.apply(fmt.Sprintf(spec, "", 2) + ", healthCheck: {url: 'http://127.0.0.1:1/'}")
	ours.await(`1/2\+0 Serving Replacing: .*ProbeFailed`)
	ours.wantKept(before, 1)
	tr.check(t)

	ours.apply(fmt.Sprintf(spec, ", port: 8080", 2))
	ours.await(`2/2\+0` + complete)
	ours.wantKept(before, 0)
	tr.check(t)

	// Without one of them there would still be no room.
	before = ours.members()
	ours.budget("proxyprovider.usher.dev/OURS: 1")
	ours.usher("rotate", "proxypool/p")
	ours.await(`2/2\+0 Serving NoRoom`)
	ours.wantKept(before, 2)
}

func TestMembersAreReplacedAtTheirAge(t *testing.T) {
	t.Parallel()
	ours := newTeam(t)
	ours.apply("rotation: {maxAgeSeconds: 3, drainSeconds: 0}, template: {provider: OURS}")
	ours.await(`1/1\+0 Serving`)
	first := ours.members()[0]
	controlplane.Eventually(t, func() error {
		if slices.Contains(ours.members(), first) {
			return errors.New("the first member is still there")
		}
		return nil
	})
	ours.await(`1/\d\+0 Serving`)

	keep := strings.Replace(ours.policy(`{name: keep, expression: "false"}`), "CREATE", "DELETE", 1)
	cluster.Enforce(t, keep)
	ours.await(`\S+ Serving MemberRefused: deleting the Proxy .*rule keep`)
}

func TestAVendorsList(t *testing.T) {
	t.Parallel()
	ours, a, b, c := newTeam(t), newVendor(t, "hunter2/a"), newVendor(t, "hunter2@b"), newVendor(t, "hunter2c")
	cluster.Enforce(t, ours.policy(
		`{name: host, expression: "object.spec.?endpoint.?host.orValue('') == '127.0.0.1'", messageExpression: "'not ' + object.spec.?endpoint.?host.orValue('Managed')"}`))
	const spec = quickly + "externalSecretRef: {name: vendor}"
	ours.kubectl("create", "role", "pools", "--verb=*", "--resource=proxypools")
	ours.kubectl("create", "rolebinding", "pools", "--role=pools", "--user=alice")
	harness.Contains(t, cluster.Refused(t, ours.pool(spec), "apply", "--as=alice", "-f", "-"), "alice may not get secrets/vendor")
	harness.Contains(t, ours.apply(spec), "judges each line of the list")
	harness.Contains(t, cluster.Refused(t, "", "-n", ours.name, "scale", "proxypool/p", "--replicas=1"), "spec.template")
	ours.await(`0/0\+0 NoReadyMember InvalidList: the Secret "vendor" does not exist`)

	ours.list("# ours", a.address, "127.0.0.9:8080:customer:hunter2", b.address, "http://customer:hunter2@127.0.0.9:1")
	status := ours.await(`0/0\+2 Serving InvalidList: line 3 .*\nthe member for line 5 is refused by policy \S+, rule host$`)
	harness.Lacks(t, status, "127.0.0.9")
	tr := startTraffic(t, ours.url())
	awaitRequests(t, a, b)

	ours.list(c.address)
	ours.await(`0/0\+1` + complete)
	awaitRequests(t, c)
	ours.kubectl("delete", "secret/vendor")
	ours.await(`0/0\+1 Serving InvalidList`)
	tr.check(t)
	harness.Lacks(t, ours.kubectl("get", "proxypools,proxies.usher.dev,events", "-o=yaml")+cluster.Usher.Output(), "hunter2")
	if _, stderr, status := harness.Exec(t, "", "rotate", "proxypool/p", "-n", ours.name, "--kubeconfig", cluster.Kubeconfig); status != 2 || !strings.Contains(stderr, "edit the Secret") {
		t.Errorf("rotating a vendor's proxies gives status %d: %s", status, stderr)
	}
}

func awaitRequests(t *testing.T, vendors ...*vendor) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		if slices.ContainsFunc(vendors, func(v *vendor) bool { return v.requests.Load() == 0 }) {
			return errors.New("a vendor has had no request")
		}
		return nil
	})
}

func TestRotatingAProxyKeepsItsLogin(t *testing.T) {
	t.Parallel()
	ours := newTeam(t)
	cluster.Create(t, ours.name, "{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: alone}, spec: {provider: "+ours.name+"}}")
	ours.kubectl("wait", "proxy/alone", "--for=condition=Ready", "--timeout=2m")
	published := func() string { return ours.kubectl("get", "secret/alone-proxy", "-o=jsonpath={.data.HTTP_PROXY}") }
	before := published()
	ours.usher("rotate", "proxy/alone", "--wait")
	var p v1alpha1.Proxy
	must(t, ours.get("alone", &p))
	if p.Status.Attempt != 2 || published() != before {
		t.Errorf("got attempt %d, or another URL", p.Status.Attempt)
	}
}

func TestTheSchema(t *testing.T) {
	t.Parallel()
	ours := newTeam(t)
	for document, want := range map[string]string{
		ours.pool("replicas: 1001"):             "spec.replicas",
		ours.pool("template: {mode: External}"): "a template is for Managed members",
		strings.Replace(ours.pool("replicas: 0"), "name: p,", "name: "+strings.Repeat("p", 64)+",", 1): "at most 63 characters",
	} {
		harness.Contains(t, cluster.Refused(t, document, "apply", "-f", "-"), want)
	}
}
