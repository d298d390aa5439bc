package library

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
	"github.com/usher-k8s/usher/test/nativetest"
)

func TestOnACluster(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, controlplane.Options{})
	// This comes first: the library would refuse its pods.
	t.Run("the profiles run as native policies", func(t *testing.T) {
		for _, level := range levels {
			compareWithNative(t, cluster, readPolicy(t, profileName(level)))
		}
	})
	t.Run("the whole library is enforced", func(t *testing.T) {
		var want []string
		for _, name := range policyNames(t) {
			want = append(want, "policy.usher.dev/"+name+" created")
		}
		// Warnings would be lines of their own.
		output := strings.TrimSpace(cluster.Run(t, "", "apply", "-f", libraryPath()))
		if diff := cmp.Diff(want, strings.Split(output, "\n")); diff != "" {
			t.Errorf("kubectl apply (-want +got):\n%s", diff)
		}
		for _, name := range policyNames(t) {
			cluster.WaitForPolicy(t, name, v1alpha1.ReasonEnforced)
		}
		useLibrary(t, cluster)
	})
}

// useLibrary shows that the policies can all be met at once.
func useLibrary(t *testing.T, cluster *harness.Cluster) {
	namespace := cluster.NewNamespace(t, "team", "a")
	for _, args := range [][]string{{"apply"}, {"apply"}, {"diff"}} {
		if output := cluster.Run(t, "", append(args, "-n", namespace, "-f", "testdata/compliant.yaml")...); strings.Contains(output, "Warning") {
			t.Errorf("kubectl %s gave a warning:\n%s", args[0], output)
		}
	}
	harness.Contains(t, cluster.Run(t, "", "get", "-n", namespace, "pod/train", "podtemplate/train", "provisioningrequest/train", "-o",
		"jsonpath={range .items[*]}{.kind} {.metadata.labels.team} {..parameters.ValidUntilSeconds} {..tolerations[-1].key};{end}"),
		"Pod   nvidia.com/gpu;", "PodTemplate   nvidia.com/gpu;", "ProvisioningRequest a 1800 ;")
	harness.Contains(t, cluster.Refused(t, "", "run", "-n", namespace, "shell", "--image=busybox", "--privileged"),
		"policy image-registries, rule containers", "policy pod-security-baseline, rule privileged", "policy pod-security-restricted, rule runAsNonRoot",
		"policy no-latest-tag, rule containers", "policy pod-labels, rule labels")
	controlplane.Eventually(t, func() error {
		thief := harness.Object(t, metav1.NamespaceDefault, "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: b}, spec: {rules: [{host: train.example.com}]}}")
		if err := cluster.Client.Create(t.Context(), thief, client.DryRunAll); !strings.Contains(fmt.Sprint(err), "spec.rules[0].host: another namespace has the host") {
			return fmt.Errorf("want a refusal of the host, but got: %w", err)
		}
		return nil
	})
}

// compareWithNative has the API server run a Policy's expressions, and wants Usher's messages.
func compareWithNative(t *testing.T, cluster *harness.Cluster, source *v1alpha1.Policy) {
	namespace := cluster.NewNamespace(t)
	for _, object := range nativeForm(source, namespace) {
		if err := cluster.Client.Create(t.Context(), object); err != nil {
			t.Fatal(err)
		}
	}
	var got warnings
	config := rest.CopyConfig(cluster.Config)
	config.WarningHandlerWithContext = &got
	listener, err := client.New(config, client.Options{Scheme: cluster.Scheme})
	if err != nil {
		t.Fatal(err)
	}
	create := func(pod *corev1.Pod) error {
		got, pod.Namespace, pod.Name = nil, namespace, "app"
		return listener.Create(t.Context(), pod, client.DryRunAll)
	}
	controlplane.Eventually(t, func() error {
		spec := corev1.PodSpec{HostPID: true, Containers: []corev1.Container{{Name: "app", Image: "app"}}}
		if err := create(&corev1.Pod{Spec: spec}); err != nil || len(got) > 0 {
			return err
		}
		return fmt.Errorf("native policy %s is not in force yet", source.Name)
	})

	p := policy.Compile(source)
	// The API server itself refuses every pod that breaks procMount.
	unseen := slices.DeleteFunc(p.Rules(), func(rule string) bool { return rule == "procMount" })
	for _, pod := range upstreamPods(t) {
		if err := create(pod); apierrors.IsInvalid(err) {
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		want := judge(t, p, pod)
		if diff := cmp.Diff(slices.Sorted(maps.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
			t.Errorf("%s (-Usher +native):\n%s\n%s", source.Name, diff, describe(pod))
		}
		unseen = slices.DeleteFunc(unseen, func(rule string) bool { return want[rule] != "" })
	}
	if len(unseen) > 0 {
		t.Errorf("no pod broke %v of %s", unseen, source.Name)
	}
}

// nativeForm is a policy on the pods of one namespace. It warns, because a native denial gives
// only the first broken rule.
func nativeForm(source *v1alpha1.Policy, namespace string) []client.Object {
	name := metav1.ObjectMeta{Name: source.Name}
	native := &admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: name}
	native.Spec.MatchConstraints = &admissionregistrationv1.MatchResources{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{{RuleWithOperations: admissionregistrationv1.RuleWithOperations{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}}},
	}
	for _, v := range source.Spec.Variables {
		native.Spec.Variables = append(native.Spec.Variables, admissionregistrationv1.Variable(v))
	}
	for _, v := range source.Spec.Validations {
		native.Spec.Validations = append(native.Spec.Validations, nativetest.Validation(v))
	}
	return []client.Object{native, &admissionregistrationv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: name,
		Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: source.Name, ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Warn},
		},
	}}
}

// warnings collects the messages of native policies.
type warnings []string

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	if _, message, found := strings.Cut(text, "': "); found && strings.Contains(text, "ValidatingAdmissionPolicy") {
		*w = append(*w, message)
	}
}
