package parity

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	creates     = 840
	defaultSeed = 1
)

var seed = flag.Uint64("seed", defaultSeed, "seed of the generated objects")

func TestGeneratedObjectsGetTheSameAnswers(t *testing.T) {
	controlplane.UseShared(t)
	s := newServer(t)
	install(t, s)
	g := &generator{Rand: rand.New(rand.NewPCG(*seed, 0))}
	objects := g.objects(creates)

	var stored []*unstructured.Unstructured
	created := compare(t, objects, []string{"--policies", "testdata"}, func(object *unstructured.Unstructured) answer {
		// Requests are really created in any case: a dry run forgives a missing template.
		var options []client.CreateOption
		keep := slices.Contains([]string{"ProvisioningRequest", "Deployment", "StatefulSet", "Service"}, object.GetKind())
		if !keep {
			options = append(options, client.DryRunAll)
		}
		a := s.answer(t, object, func(o *unstructured.Unstructured) error { return s.Create(t.Context(), o, options...) })
		if keep && a.Allowed {
			stored = append(stored, g.edited(object))
		}
		return a
	})
	created.require(t, 100, "admitted", "denied", refusedByServer)
	created.require(t, 20, "admitted Pod", "admitted Proxy", "admitted ProvisioningRequest", "admitted Service")
	created.require(t, 3,
		"admitted Deployment", "admitted StatefulSet", "admitted ReplicaSet", "admitted DaemonSet", "admitted Job", "admitted CronJob",
		"admitted Ingress", "denied Ingress", "admitted NetworkPolicy", "denied NetworkPolicy",
		"admitted HorizontalPodAutoscaler", "denied HorizontalPodAutoscaler", "admitted PodDisruptionBudget", "denied PodDisruptionBudget",
		"policy requests, rule gpus)", "policy requests, rule cpu)", "policy proxies, rule port)", "policy pods, rule registry)",
		"policy pods, rule memory)", "policy advice, rule pull)", "policy workloads, rule redundant)", "policy lenient, rule owner)",
		"policy lenient, rule owner was skipped", "needs a real owner", "could not be evaluated", "native-replicas: ", "native-ports: ",
		`PodTemplate "absent"`, "spec.provider: ", "spec.parameters", "spec.endpoint",
		// What the mutations add.
		`"ValidUntilSeconds":"3600"`, `"example.com/team"`, `".example.com"`, `"minReadySeconds":5`, `"example.com/mesh"`,
		`"allowPrivilegeEscalation":false`, `"image":"registry.example/mesh:2"`, `"name":"SITE"`, `"memory":"512Mi"`)

	updated := compare(t, stored, live(cluster.Kubeconfig), func(object *unstructured.Unstructured) answer {
		return s.answer(t, object, func(o *unstructured.Unstructured) error {
			current := o.DeepCopy()
			if err := s.Get(t.Context(), client.ObjectKeyFromObject(o), current); err != nil {
				return err
			}
			o.SetResourceVersion(current.GetResourceVersion())
			return s.Update(t.Context(), o, client.DryRunAll)
		})
	})
	updated.require(t, 20, "admitted", "denied")
	updated.require(t, 3, "policy workloads, rule gradual)", "native-replicas: ", refusedByServer, `"ValidUntilSeconds":"3600"`)
}

// install returns once the server enforces everything in testdata.
func install(t *testing.T, s *server) {
	t.Helper()
	cluster.Run(t, "", "apply", "-f", "testdata/surroundings.yaml", "-f", "testdata/policies.yaml", "-f", "testdata/native.yaml")
	t.Cleanup(func() { remove(t, "testdata/policies.yaml", "testdata/native.yaml") })
	var policies v1alpha1.PolicyList
	if err := cluster.Client.List(t.Context(), &policies); err != nil {
		t.Fatal(err)
	}
	for _, p := range policies.Items {
		cluster.WaitForPolicy(t, p.Name, v1alpha1.ReasonEnforced)
	}

	// Native policies have no status that says they are in force.
	const pod = "spec: {containers: [{name: c, image: registry.example/app:1, resources: {limits: {memory: 1Gi}}}]}"
	for probe, sign := range map[string]string{
		"apiVersion: v1, kind: Pod, " + pod:                          `"name":"SITE","value":"north"}],"image":"registry.example/mesh:2"`,
		"apiVersion: v1, kind: Service, spec: {ports: [{port: 22}]}": "native-ports: ",
		"apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: 11, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, " + pod + "}}": "has 11 replicas",
	} {
		object := harness.Object(t, "web", "{metadata: {name: probe, labels: {mesh: wanted}}, "+probe+"}")
		controlplane.Eventually(t, func() error {
			a := s.answer(t, object, func(o *unstructured.Unstructured) error { return s.Create(t.Context(), o, client.DryRunAll) })
			if text := describe(object, a); !strings.Contains(text, sign) {
				return fmt.Errorf("want %s in %s", sign, text)
			}
			return nil
		})
	}
}

func remove(t *testing.T, files ...string) {
	t.Helper()
	if output, err := cluster.Kubectl(context.Background(), "", "delete", "-f", strings.Join(files, ",")); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// compare runs usher check on all objects, and then asks the server about each.
func compare(t *testing.T, objects []*unstructured.Unstructured, args []string, ask func(*unstructured.Unstructured) answer) (seen mix) {
	t.Helper()
	documents := make([]string, len(objects))
	for i, object := range objects {
		data, err := yaml.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		documents[i] = string(data)
	}
	stream := strings.Join(documents, "---\n")
	document, _ := checkJSON(t, stream, args...)
	if len(document.Results) != len(objects) || len(document.Errors) > 0 {
		t.Fatalf("got %d results for %d objects, and errors %q", len(document.Results), len(objects), document.Errors)
	}
	mutated := checkObjects(t, stream, args...)

	for i, object := range objects {
		result := &document.Results[i]
		want, got := ask(object), answerOf(result, mutated[object.GetName()])
		if slices.Contains(want.Denials, refusedByServer) && refusesAlike(result, want.Invalid) {
			got.Denials, got.Warnings, got.Invalid = want.Denials, want.Warnings, want.Invalid
		}
		if diff := cmp.Diff(want, got); diff != "" || len(result.Undecided) > 0 {
			t.Errorf("seed %d (-server +check):\n%sundecided: %q\n%s", *seed, diff, result.Undecided, documents[i])
		}
		seen = append(seen, describe(object, want))
	}
	t.Logf("%d objects: %d admitted, %d denied, %d of those by the server's own checks",
		len(seen), seen.count("admitted"), seen.count("denied"), seen.count(refusedByServer))
	return seen
}

// refusesAlike holds a result to a refusal by the server's own checks, which end the request. It must be
// refused apart from any policy, and only at or inside fields that the server names, if it names any.
func refusesAlike(result *report.JSONResult, invalid []string) (refused bool) {
	for _, v := range result.Violations {
		if *v.Policy == "" {
			refused = true
			if len(invalid) > 0 && !slices.ContainsFunc(invalid, func(field string) bool { return isWithin(v.FieldPath, field) }) {
				return false
			}
		}
	}
	return refused
}

// isWithin compares paths however they quote their keys.
func isWithin(path, parent string) bool {
	bare := strings.NewReplacer(".", "", "[", "", "]", "", "'", "")
	return strings.HasPrefix(bare.Replace(path), bare.Replace(parent))
}

// mix describes the server's answers, to show that the test reached what it is meant to.
type mix []string

func describe(object *unstructured.Unstructured, a answer) string {
	verdict := map[bool]string{true: "admitted", false: "denied"}[a.Allowed]
	stored, _ := json.Marshal(a.Object)
	return fmt.Sprintf("%s %s: %s %s %s", verdict, object.GetKind(), a.Denials, a.Warnings, stored)
}

func (m mix) count(part string) (n int) {
	for _, text := range m {
		if strings.Contains(text, part) {
			n++
		}
	}
	return n
}

// require only reports on a seed other than the default, where a rare case may miss by chance.
func (m mix) require(t *testing.T, atLeast int, parts ...string) {
	t.Helper()
	complain := t.Errorf
	if *seed != defaultSeed {
		complain = t.Logf
	}
	for _, part := range parts {
		if n := m.count(part); n < atLeast {
			complain("%d of the server's answers have %s; want at least %d", n, part, atLeast)
		}
	}
}
