package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// write is a dry run.
type write struct {
	verb   string
	object *unstructured.Unstructured
}

// answer is all that the sender of a write learns.
type answer struct {
	Refusal, Object string
	Warnings        []string
}

func (a *answer) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	a.Warnings = append(a.Warnings, text)
}

// webhookName depends on which of Usher's webhooks answers first.
var webhookName = regexp.MustCompile(`webhook "[^"]*usher\.dev"`)

func answers(t *testing.T, c *harness.Cluster, writes []write) (all []answer) {
	t.Helper()
	var got answer
	config := rest.CopyConfig(c.Config)
	config.WarningHandlerWithContext = &got
	sender, err := client.New(config, client.Options{Scheme: c.Scheme, DryRun: new(true)})
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range writes {
		got = answer{}
		object := w.object.DeepCopy()
		switch w.verb {
		case "create":
			err = sender.Create(t.Context(), object)
		case "patch":
			err = sender.Patch(t.Context(), object, client.Merge)
		default:
			err = sender.Delete(t.Context(), object)
		}
		if err != nil {
			got.Refusal = webhookName.ReplaceAllString(err.Error(), "webhook")
		} else {
			encoded, _ := json.Marshal([]any{object.GetLabels(), object.Object["data"], specOf(object)})
			got.Object = string(encoded)
		}
		slices.Sort(got.Warnings)
		all = append(all, got)
	}
	return all
}

// specOf leaves out those of the corpus, in which the API server puts addresses and UIDs.
func specOf(object *unstructured.Unstructured) any {
	if strings.HasPrefix(object.GetNamespace(), "corpus") {
		return nil
	}
	return object.Object["spec"]
}

// awaitScreening waits until every policy is enforced with screens on or off, and returns those that are not screened.
func awaitScreening(t *testing.T, c *harness.Cluster, on bool) (unscreened []string) {
	t.Helper()
	// Its probe is answered only once the API server has this Usher's configurations.
	marker := fmt.Sprint("marker-", on)
	c.Enforce(t, policyOn(marker, "p", "/secrets", denyAll))
	controlplane.Eventually(t, func() error {
		var list v1alpha1.PolicyList
		err := c.Client.List(t.Context(), &list)
		unscreened = nil
		for _, p := range list.Items {
			screened := condition.Get(p.Status.Conditions, v1alpha1.ConditionScreened)
			if screened.Reason == "" || (screened.Reason == v1alpha1.ReasonScreensOff) == on {
				return fmt.Errorf("policy %s has %+v", p.Name, p.Status.Conditions)
			} else if screened.Reason != v1alpha1.ReasonScreened {
				unscreened = append(unscreened, p.Name+": "+screened.Message)
			}
		}
		return err
	})
	return unscreened
}

func TestAScreenChangesNoAnswer(t *testing.T) {
	t.Parallel()
	c := &harness.Cluster{ControlPlane: controlplane.New(t, controlplane.Options{})}
	writes := slices.Concat(generatedWrites(t, c), corpusWrites(t, c))
	startInjector(t, c)

	run := func(screens bool) []answer {
		usher, err := harness.Start(t.Context(), c.ControlPlane, harness.Options{Dir: t.TempDir(), Args: []string{"--audit-interval=0", fmt.Sprint("--screens=", screens)}})
		if err != nil {
			t.Fatal(err)
		}
		defer usher.Kill()
		c.AwaitRotation(t)
		if unscreened := awaitScreening(t, c, screens); screens {
			t.Logf("not screened:\n%s", strings.Join(unscreened, "\n"))
			own := slices.DeleteFunc(unscreened, func(line string) bool { return strings.HasPrefix(line, "corpus") })
			if len(own) != 2 || !strings.Contains(own[0], "inside a list") || !strings.Contains(own[1], "namespaceObject") {
				t.Errorf("want only the default for each container and the look-up without a screen, but got %q", own)
			}
		}
		return answers(t, c, writes)
	}
	without, with := run(false), run(true)
	whileDown := answers(t, c, writes)

	seen := map[string]int{}
	for i, w := range writes {
		if diff := cmp.Diff(without[i], with[i]); diff != "" {
			t.Errorf("%s of %v (-without screens +with):\n%s", w.verb, w.object, diff)
		}
		// Only a policy that warns may be passed over.
		switch down, up := whileDown[i], without[i]; {
		case down.Refusal == "" && (up.Refusal != "" || down.Object != up.Object):
			t.Errorf("while Usher is down, the %s of %v gives %+v, and otherwise %+v", w.verb, w.object, down, up)
		case down.Refusal == "":
			seen["passed while down"]++
		case strings.Contains(up.Refusal, "denied the request"):
			seen["denied"]++
			seen["denied "+w.object.GetKind()]++
		case up.Refusal == "" && len(up.Warnings) > 0:
			seen["warned"]++
		}
	}
	t.Logf("of %d writes: %v", len(writes), seen)
	if seen["passed while down"] < 50 || seen["denied"] < 50 || seen["warned"] < 5 || seen["denied Event"] != 1 {
		t.Errorf("the writes are lopsided: %v", seen)
	}
}

// corpusWrites stores each policy of the corpus for a namespace of its own, and returns its cases.
func corpusWrites(t *testing.T, c *harness.Cluster) (writes []write) {
	t.Helper()
	if os.Getenv("USHER_CORPUS") == "" {
		t.Log("USHER_CORPUS is not set, so all objects are generated")
		return nil
	}
	suites, _ := filepath.Glob(filepath.Join(os.Getenv("USHER_CORPUS"), "admission", "*", "policy.yaml"))
	for i, suite := range suites {
		objects, namespace := readObjects(t, suite), fmt.Sprint("corpus-", i)
		p := asPolicy(objects["ValidatingAdmissionPolicy"], objects["ValidatingAdmissionPolicyBinding"])
		if p.Object["spec"].(map[string]any)["paramKind"] != nil {
			continue
		}
		p.SetName(namespace)
		store(t, c, p, namespace)
		cases, _ := filepath.Glob(filepath.Join(filepath.Dir(suite), "cases", "*.yaml"))
		for _, path := range cases {
			for _, object := range readObjects(t, path) {
				object.SetNamespace(namespace)
				writes = append(writes, write{"create", object})
			}
		}
	}
	return writes
}

// store creates a policy for one namespace, and that if need be.
func store(t *testing.T, c *harness.Cluster, p *unstructured.Unstructured, namespace string) {
	t.Helper()
	for _, err := range []error{
		client.IgnoreAlreadyExists(c.Client.Create(t.Context(), harness.Object(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}"))),
		unstructured.SetNestedField(p.Object, namespace, "spec", "matchConstraints", "namespaceSelector", "matchLabels", "kubernetes.io/metadata.name"),
		c.Client.Create(t.Context(), p),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
}
