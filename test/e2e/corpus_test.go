package e2e

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func readObjects(t *testing.T, path string) map[string]*unstructured.Unstructured {
	t.Helper()
	content, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer content.Close()
	byKind := map[string]*unstructured.Unstructured{}
	for decoder := yaml.NewYAMLOrJSONDecoder(content, 4096); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return byKind
		} else if err != nil {
			t.Fatal(err)
		}
		byKind[object.GetKind()] = object
	}
}

// asPolicy joins a ValidatingAdmissionPolicy and its binding. Unlike `usher import`, it takes one that names an exempt resource too.
func asPolicy(native, binding *unstructured.Unstructured) *unstructured.Unstructured {
	spec, bound := native.Object["spec"].(map[string]any), binding.Object["spec"].(map[string]any)
	if spec["validationActions"] = bound["validationActions"]; spec["paramKind"] != nil {
		spec["paramRef"] = bound["paramRef"]
	}
	narrowed, _ := bound["matchResources"].(map[string]any)
	maps.Copy(spec["matchConstraints"].(map[string]any), narrowed)
	spec["podTemplates"] = "Ignore"
	p := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	p.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Policy"))
	p.SetName(native.GetName())
	return p
}

func TestTheCorpusThroughTheWebhook(t *testing.T) {
	corpus := os.Getenv("USHER_CORPUS")
	if corpus == "" {
		t.Skip("USHER_CORPUS is not set")
	}
	t.Parallel()
	cluster := harness.NewCluster(t, controlplane.Options{}, "--audit-interval=0")
	cluster.Run(t, "", "create", "namespace", "test-namespace")
	suites, _ := filepath.Glob(filepath.Join(corpus, "admission", "*", "policy.yaml"))
	agreed, exempt := 0, 0
	for _, suite := range suites {
		objects := readObjects(t, suite)
		policy := asPolicy(objects["ValidatingAdmissionPolicy"], objects["ValidatingAdmissionPolicyBinding"])
		if param := objects["ControlConfiguration"]; param != nil {
			// Suites share the CRD, and two of them the parameter's name.
			controlplane.Eventually(t, func() error {
				return errors.Join(
					client.IgnoreAlreadyExists(cluster.Client.Create(t.Context(), objects["CustomResourceDefinition"].DeepCopy())),
					client.IgnoreNotFound(cluster.Client.Delete(t.Context(), param)),
					cluster.Client.Create(t.Context(), param.DeepCopy()))
			})
		}
		if err := cluster.Client.Create(t.Context(), policy, client.FieldValidation("Strict")); err != nil {
			t.Errorf("%s: %v", suite, err)
			continue
		}
		cluster.WaitForPolicy(t, policy.GetName(), v1alpha1.ReasonEnforced)

		cases, _ := filepath.Glob(filepath.Join(filepath.Dir(suite), "cases", "*.yaml"))
		for _, path := range cases {
			for _, object := range readObjects(t, path) {
				object.SetNamespace(cmp.Or(object.GetNamespace(), "default"))
				resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
				err := cluster.Client.Create(t.Context(), object, client.DryRunAll)
				denied := err != nil && strings.Contains(err.Error(), "(policy "+policy.GetName()) && !strings.Contains(err.Error(), "could not be evaluated")
				switch want := strings.HasPrefix(filepath.Base(path), "deny"); {
				case want && err == nil && review.NeverMatched(resource.Group, resource.Resource):
					exempt++
				case want != denied || !want && err != nil:
					t.Errorf("%s: got %v", path, err)
				default:
					agreed++
				}
			}
		}
		if err := cluster.Client.Delete(t.Context(), policy); err != nil {
			t.Fatal(err)
		}
	}
	// The corpus denies one Lease, and no Policy applies to Leases.
	t.Logf("%d verdicts agree, and %d are on a kind that is exempt", agreed, exempt)
	if agreed < 306 || exempt > 1 {
		t.Error("want at least 306 that agree, and at most one that is exempt")
	}
}
