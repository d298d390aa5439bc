package review

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

var provisioned = []string{
	"{apiVersion: v1, kind: PodTemplate, metadata: {name: t, namespace: team}, template: {spec: {containers: [{name: a, image: a}]}}}",
	reserveRequest,
	"{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: pods}, spec: {type: Kubernetes}}",
	"{apiVersion: usher.dev/v1alpha1, kind: MemberCluster, metadata: {name: east}, spec: {namespaceSelector: {}}}",
}

const reserveRequest = `{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: r, namespace: team},
  spec: {provisioningClassName: reserve.usher.dev, podSets: [{podTemplateRef: {name: t}, count: 1}]}}`

func TestNoPodIsGatedWithoutReservations(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: r}},
  spec: {containers: [{name: a, image: a}]}}`
	for _, off := range []bool{false, true} {
		r := newReviewer(t, nil, provisioned...)
		r.NoReservations = off
		mutated, verdict := r.Mutate(t.Context(), requestFor(t, pod, ""))
		if gates := gatesField.Get(mutated); (gates == nil) != off || len(lines(verdict)) > 0 {
			t.Errorf("with NoReservations=%t the gates are %v, and the verdict is %q", off, gates, lines(verdict))
		}
	}
}

func TestWhatIsSwitchedOffWarns(t *testing.T) {
	for _, tc := range []struct {
		off          Settings
		object, want string
	}{
		{Settings{NoReservations: true}, reserveRequest, "class reserve.usher.dev switched off, so nothing will provision the request"},
		{Settings{NoProxies: true}, "{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: p}, spec: {mode: Managed, provider: pods, port: 3128}}",
			"proxies switched off, so nothing will provision the Proxy"},
		{Settings{NoMemberClusters: true}, `{apiVersion: usher.dev/v1alpha1, kind: Work, metadata: {name: w},
  spec: {cluster: east, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}]}}`,
			"member clusters switched off, so nothing will apply the Work"},
	} {
		r, request := newReviewer(t, nil, provisioned...), requestFor(t, tc.object, "")
		request.Object, _ = r.Mutate(t.Context(), request)
		if got := lines(r.Validate(t.Context(), request)); len(got) > 0 {
			t.Errorf("a %s, with everything on: %q", request.Kind.Kind, got)
		}
		r.Settings = tc.off
		if diff := cmp.Diff([]string{"warning this installation has " + tc.want}, lines(r.Validate(t.Context(), request))); diff != "" {
			t.Errorf("a %s (-want +got):\n%s", request.Kind.Kind, diff)
		}
	}
}
