package seeing

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/cli/watch"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// startWatch returns once the watch has listed. It must end cleanly on SIGTERM.
func startWatch(t *testing.T, kubeconfig, args string) *controlplane.Process {
	t.Helper()
	p, err := controlplane.StartProcess(controlplane.Command{
		Path: binary, Args: append([]string{"watch", "--kubeconfig", kubeconfig}, strings.Fields(args)...), Log: filepath.Join(t.TempDir(), "output"),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	await(t, p, "note: watching")
	return p
}

func await(t *testing.T, p *controlplane.Process, text string) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		if output := p.Output(); !strings.Contains(output, text) {
			return fmt.Errorf("want %q in:\n%s", text, output)
		}
		return nil
	})
}

// finish waits for a last text, stops the watch, and returns all that it printed.
func finish(t *testing.T, p *controlplane.Process, last string) string {
	t.Helper()
	await(t, p, last)
	if err := p.Stop(t.Context()); err != nil {
		t.Error(err)
	}
	return p.Output()
}

func TestWatchShowsUshersKinds(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns, other := hub.NewNamespace(t), hub.NewNamespace(t)
	p := startWatch(t, hub.Kubeconfig, "-n "+ns)
	hub.Create(t, other, externalProxy)
	hub.Create(t, "", budgetOn(ns))
	hub.Create(t, ns, podTemplate)
	hub.Create(t, ns, request)
	hub.Create(t, ns, externalProxy)
	proxy := "Proxy usher.dev/v1alpha1 " + ns + "/theirs"
	await(t, p, "MODIFIED "+proxy+"  phase Running; Provisioned True (ExternalEndpoint)")
	await(t, p, "ADDED    Budget usher.dev/v1alpha1 "+ns)
	await(t, p, "MODIFIED ProvisioningRequest autoscaling.x-k8s.io/v1 "+ns+"/training  Accepted True")
	hub.Run(t, "", "-n", ns, "delete", "proxy/theirs")
	output := finish(t, p, "DELETED  "+proxy)
	harness.Contains(t, output, "ADDED    "+proxy+"\n")
	harness.Lacks(t, output, other+"/", "PodTemplate", "v1beta1", "\x1b")
}

func TestWatchPrintsNumbersOfWhatIsSelected(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns, other := hub.NewNamespace(t), hub.NewNamespace(t)
	hub.Create(t, "", budgetOn(other))
	hub.Create(t, "", budgetOn(ns))
	hub.Run(t, "", "label", "budget/"+ns, "watched="+ns)
	hub.Run(t, "", "wait", "budget/"+ns, "--for=condition=Ready", "--timeout=2m")
	p := startWatch(t, hub.Kubeconfig, "budgets -l watched="+ns)
	hub.Run(t, "", "label", "budget/"+other, "watched="+other)

	// The pod is a pending charge first, which changes no number.
	hub.Create(t, ns, gpuPod("p", 2, ""))
	await(t, p, "Budget usher.dev/v1alpha1 "+ns+"  used['example.com/gpu'] 0 → 2\n")
	hub.Run(t, "", "label", "budget/"+ns, "watched-")
	output := finish(t, p, "DELETED  Budget usher.dev/v1alpha1 "+ns)
	if strings.Count(output, "ADDED") != 1 || strings.Count(output, "MODIFIED") != 1 {
		t.Errorf("want one budget, modified once:\n%s", output)
	}
}

func TestWatchNamesKindsAsKubectlDoes(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	for args, want := range map[string]string{
		"Proxy ushproxy proxies proxies.usher.dev -n a": "watching proxies in namespace a\n",
		"provreq,cm deployments.v1.apps -A":             "watching provisioningrequests, configmaps, deployments\n",
		"pods":                                          "watching pods in namespace default\n",
		"nodes":                                         "watching nodes\n",
		"usher -A":                                      "watching budgets, gpuclasses, memberclusters, policies, policyexceptions, proxies, proxypools, proxyproviders, workloadkinds, works\n",
	} {
		finish(t, startWatch(t, hub.Kubeconfig, args), want)
	}
}

func TestBadCommandLines(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	for commandLine, want := range map[string]string{
		"watch proxys":                           `did you mean "proxy"?`,
		"watch proxy/a":                          `give only its kind, "proxy"`,
		"watch pods,":                            `no kind ""`,
		"watch tokenreviews":                     "no watch on tokenreviews",
		"watch -l a=(":                           `--selector "a=("`,
		"watch -o yaml":                          "use text or json",
		"status -n a/b":                          `--namespace "a/b"`,
		"status --context nowhere":               `context "nowhere" does not exist`,
		"watch --kubeconfig " + bare.Kubeconfig:  "none of Usher's kinds",
		"status --kubeconfig " + bare.Kubeconfig: "none of Usher's kinds",
	} {
		if stdout, stderr, status := usher(t, commandLine); status != 2 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("usher %s: got status %d, %q and %q, want %q", commandLine, status, stdout, stderr, want)
		}
	}
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	for commandLine, want := range map[string]string{
		"watch prox":          "proxies\nproxypools\nproxyproviders\n:4\n",
		"watch proxies prox":  "proxypools\nproxyproviders\n:4\n",
		"watch ushe":          "usher\n:4\n",
		"status -n kube-s":    "kube-system\n:4\n",
		"audit -n kube-s":     "kube-system\n:4\n",
		"status --context=":   hub.Run(t, "", "config", "current-context") + ":4\n",
		"watch --context=x p": ":4\n",
	} {
		if got, _, _ := usher(t, "__complete "+commandLine); got != want {
			t.Errorf("%s: got %q, want %q", commandLine, got, want)
		}
	}
}

func TestWatchAsATenant(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := hub.NewNamespace(t)
	kubeconfig := tenant(t, ns, "list,watch")
	p := startWatch(t, kubeconfig, "")
	hub.Create(t, ns, externalProxy)
	harness.Contains(t, finish(t, p, ns+"/theirs"), "note: leaving out budgets, gpuclasses,", "watching provisioningrequests, proxies in namespace "+ns)

	for args, want := range map[string]string{
		kubeconfig + " -A":                     "you may list none of these kinds",
		tenant(t, hub.NewNamespace(t), "list"): "no kind is left that you may watch",
	} {
		if _, stderr, status := usher(t, "watch --kubeconfig "+args); status != 2 || !strings.Contains(stderr, want) {
			t.Errorf("got status %d and %q, want %q", status, stderr, want)
		}
	}
}

func TestWatchPrintsNothingOfASecret(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := hub.NewNamespace(t)
	// kubectl apply also copies the data to an annotation.
	apply := func(password string) {
		hub.Run(t, "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {the-key: "+password+"}}", "-n", ns, "apply", "-f", "-")
	}
	apply("hunter2")
	text, machine := startWatch(t, hub.Kubeconfig, "secrets --watch-only -n "+ns), startWatch(t, hub.Kubeconfig, "secrets -o json -n "+ns)
	apply("hunter3")
	hub.Run(t, "", "-n", ns, "delete", "secret/s")
	lines := finish(t, text, "DELETED")
	harness.Contains(t, lines, "MODIFIED Secret v1 "+ns+"/s  data, metadata.annotations changed")
	harness.Lacks(t, lines, "ADDED")
	harness.Lacks(t, lines+finish(t, machine, "DELETED"), "hunter", "the-key", base64.StdEncoding.EncodeToString([]byte("hunter")))
}

func TestWatchOutlivesItsKind(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	install := func(name string) {
		onBare(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: toys.example.com},
  spec: {group: example.com, scope: Cluster, names: {kind: Toy, plural: toys},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, "create", "-f", "-")
		onBare(t, "{apiVersion: example.com/v1, kind: Toy, metadata: {name: "+name+"}}", "create", "-f", "-")
	}
	install("old")
	p := startWatch(t, bare.Kubeconfig, "toys")
	onBare(t, "", "delete", "crd/toys.example.com")
	await(t, p, "note: lost the kind Toy")
	install("new")
	await(t, p, "note: regained the kind Toy")
	harness.Contains(t, finish(t, p, "ADDED    Toy example.com/v1 new"), "DELETED  Toy example.com/v1 old")
	onBare(t, "", "delete", "crd/toys.example.com")
}

// script changes ConfigMaps, and remembers the version of its last write.
type script struct {
	client             client.Client
	namespace, version string
}

// play takes steps such as "+a ~a -a", for create, modify and delete.
func (s *script) play(t *testing.T, steps string) {
	t.Helper()
	for step := range strings.FieldsSeq(steps) {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: step[1:]}}
		var err error
		switch step[0] {
		case '+':
			err = s.client.Create(t.Context(), object)
		case '~':
			err = s.client.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"after":%q}}`, s.version)))
		case '-':
			err = s.client.Delete(t.Context(), object)
		}
		if err != nil {
			t.Fatal(err)
		}
		if object.ResourceVersion != "" {
			s.version = object.ResourceVersion
		}
	}
}

// awaitCompaction waits until the API server answers 410 for the version of the last write.
func (s *script) awaitCompaction(t *testing.T) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		err := s.client.List(t.Context(), &corev1.ConfigMapList{}, &client.ListOptions{
			Namespace: s.namespace, Raw: &metav1.ListOptions{ResourceVersion: s.version, ResourceVersionMatch: metav1.ResourceVersionMatchExact},
		})
		if !apierrors.IsResourceExpired(err) {
			return fmt.Errorf("version %s is not compacted yet: %w", s.version, err)
		}
		return nil
	})
}

// digest gives the events in the notation of play, under how they were seen.
func digest(t *testing.T, output string) map[watch.Seen]string {
	t.Helper()
	signs, steps := map[string]string{"ADDED": "+", "MODIFIED": "~", "DELETED": "-"}, map[watch.Seen]string{}
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "note: ") {
			continue
		}
		var e watch.Event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		steps[e.Seen] = strings.TrimSpace(steps[e.Seen] + " " + signs[string(e.Type)] + e.Name)
	}
	return steps
}

func TestWatchResumes(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	const (
		before = "+again +edited +gone +same"
		missed = "+new ~edited ~edited -gone -again +again +brief -brief ~new"
	)
	for name, tc := range map[string]struct {
		cp   *controlplane.ControlPlane
		want map[watch.Seen]string
	}{
		"where it was": {hub.ControlPlane, map[watch.Seen]string{watch.AtStart: before, watch.Live: "+first " + missed + " ~same +last"}},
		"after a 410": {bare, map[watch.Seen]string{
			watch.AtStart: before, watch.InGap: "-again +again ~edited -gone +new", watch.Live: "+first ~same +last",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			link, s := newRelay(t, tc.cp), &script{client: tc.cp.Client, namespace: namespaceOnBoth(t)}
			s.play(t, before)
			p := startWatch(t, link.kubeconfig, "configmaps podtemplates -o json -n "+s.namespace)
			s.play(t, "+first")
			await(t, p, `"first"`)

			link.cut()
			await(t, p, "note: lost the connection")
			s.play(t, missed)
			if tc.cp == bare {
				s.awaitCompaction(t)
			}
			link.connect(t)
			await(t, p, "note: regained the connection")
			await(t, p, `"new"`)

			s.play(t, "~same +last")
			if diff := cmp.Diff(tc.want, digest(t, finish(t, p, `"last"`))); diff != "" {
				t.Errorf("(-want +got):\n%s\n%s", diff, p.Output())
			}
		})
	}
}
