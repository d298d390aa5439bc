package library

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/test/fixture"
	"github.com/usher-k8s/usher/test/screentest"
)

// leftOut has the only part of a library policy that the API server cannot judge: what a pod's claims ask for.
var leftOut = map[string]string{"gpu-pods-consume-request": "rule consume: it uses demand, which a screen cannot"}

// A screen may leave anything to Usher, but those of the library must leave it no pod of a usual size that meets them.
func TestEveryPodValidationIsScreenedExactly(t *testing.T) {
	t.Parallel()
	pods := slices.Concat(upstreamPods(t), generatePods(600))
	for i, pod := range pods {
		container := &pod.Spec.Containers[0]
		container.Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("1536Mi"), "nvidia.com/gpu": resource.MustParse(fmt.Sprint(i % 3))}
		if i%2 == 0 {
			pod.Labels = map[string]string{"app.kubernetes.io/name": "app"}
			for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
				for c := range containers {
					containers[c].Image = "registry.example.com/team/app@sha256:" + fmt.Sprintf("%064d", i)
				}
			}
		}
	}
	for _, name := range policyNames(t) {
		p := policy.Compile(readPolicy(t, name))
		if !p.JudgesPods() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			if screens := p.Screens(); screens.Obstacle != "" || screens.LeftOut != leftOut[name] {
				t.Fatal(screens.Describe())
			}
			m, seen := screentest.NewMatcher(t, p.Screens().Validations), map[bool]int{}
			for _, pod := range pods {
				admitted, passed := m.Judge(t, p, screentest.Write{Resource: corev1.SchemeGroupVersion.WithResource("pods"), Object: pod})
				if seen[admitted]++; admitted != passed {
					t.Fatalf("a pod that meets it goes to Usher:\n%s\n%s", describe(pod), m.Condition)
				}
			}
			if min(seen[true], seen[false]) < 20 {
				t.Errorf("the pods are lopsided: %v", seen)
			}
		})
	}
}

func TestOnlyDRAPodsThatNameNoRequestGoToUsher(t *testing.T) {
	m := screentest.NewMatcher(t, policy.Compile(readPolicy(t, "gpu-pods-consume-request")).Screens().Validations)
	const claims = "resourceClaims: [{name: a, resourceClaimName: a}]"
	for document, want := range map[string]bool{
		"spec: {containers: [{name: a}], " + claims + "}":                                                                         false,
		"spec: {containers: [{name: a, resources: {limits: {deviceclass.resource.kubernetes.io/a: 1}}}]}":                         false,
		"{metadata: {annotations: {usher.dev/consume-provisioning-request: a}}, spec: {containers: [{name: a}], " + claims + "}}": true,
		"spec: {containers: [" + strings.Repeat("{name: a, resources: {limits: {cpu: 1}}}, ", 16) + "]}":                          true,
	} {
		write := screentest.Write{Resource: corev1.SchemeGroupVersion.WithResource("pods"), Object: fixture.Typed[corev1.Pod](t, document)}
		if got := m.Passes(t, write); got != want {
			t.Errorf("%s passes: %v", document, got)
		}
	}
}
