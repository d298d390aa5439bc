package rules_test

import (
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestWithGPUClassesOff(t *testing.T) {
	scarce := usher("GPUClass", "h100", "", h100Spec, "status: {total: 1, free: 1}")
	run(t, map[string]admission{
		"a pod's label does nothing":     {off: gpuClasses, stored: h100, object: pod(inH100, gpus(8))},
		"nor does a template's":          {off: gpuClasses, object: template(inH100, gpus(8))},
		"a request hears of no scarcity": {off: gpuClasses, stored: list(scarce, template(inH100, gpus(4))), object: recorded},
		"a class is still judged": {
			off: gpuClasses, object: usher("GPUClass", "c", "", "tolerations: [{key: k, tolerationSeconds: 1}]"),
			want: list("Deny spec.tolerations[0]: tolerationSeconds needs the effect NoExecute"),
		},
	})
}

func TestWithReservationsOff(t *testing.T) {
	const warning = "warning this installation has class reserve.usher.dev switched off, so nothing will provision the request"
	run(t, map[string]admission{
		"no pod is gated": {off: reservations, stored: reserved, object: pod(annotations(consumes), gpus(4))},
		"or warned":       {off: reservations, object: pod(annotations(consumes), gpus(4))},
		"but it is still charged": {
			off: reservations, budgets: oneBudget, object: pod(annotations(consumes), cpus(2)), charges: list("commit" + twoCPUs + "; request r"),
		},
		"a new request is warned": {off: reservations, stored: fourGPUs, object: newRequest, mutated: recorded, want: list(warning)},
		"and still judged": {
			off: reservations, stored: fourGPUs, object: request(annotations(recordOf8), reserveClass+", parameters: {BookingSeconds: '0', BookingSecs: z}"),
			want: list(`Deny spec.parameters.BookingSeconds: "0" leaves no time; use 1 second or more`,
				"Deny spec.parameters.BookingSecs: is not a parameter of class reserve.usher.dev; remove it, or use the nearest, BookingSeconds", warning),
		},
		"not one of another class": {off: reservations, stored: fourGPUs, object: request(annotations(recordOf8), otherClass)},
		"nor a stored one":         {off: reservations, old: recorded, object: request(annotations(recordOf8), reserveClass+", parameters: {BookingSeconds: '9'}")},
		"nor one for a member":     {off: reservations, stored: east, object: withRecord(t, admission{}, workOf(newRequest, fourGPUs[0]), "")},
	})
}

func TestWithProxiesOff(t *testing.T) {
	const warning = "warning this installation has proxies switched off, so nothing will provision the Proxy"
	run(t, map[string]admission{
		"a proxy is warned, and still defaulted and charged": {
			off: proxies, budgets: oneBudget, stored: providers, object: proxy(""), mutated: proxy("provider: pods"),
			want: list(warning), charges: list("commit write proxies team/p; resources proxyprovider.usher.dev/pods=1 usher.dev/proxies=1"),
		},
		"and judged": {
			off: proxies, object: proxy(external + ", port: 70000"), want: list("Deny spec.port: 70000 is not a port; use a number from 1 to 65535", warning),
		},
		"not one for a member": {off: proxies, stored: east, object: workOf(proxy(external))},
		"a provider is still judged": {
			off: proxies, object: usher("ProxyProvider", "p", "", "type: Local, sizes: [a, a]"), want: list(`Deny spec.sizes[1]: "a" is listed twice; remove one`),
		},
	})
}

func TestWithMemberClustersOff(t *testing.T) {
	const warning = "warning this installation has member clusters switched off, so nothing will apply the Work"
	run(t, map[string]admission{
		"a Work is warned": {off: memberClusters, stored: east, object: workOf(configMap), want: list(warning)},
		"and still judged": {
			off: memberClusters, object: workOf(configMap),
			want: list(`Deny spec.cluster: MemberCluster "east" does not exist; name one from kubectl get memberclusters`, warning),
		},
		"as is a cluster": {
			off: memberClusters, access: fixture.Granting(), object: member(""),
			want: list(forbidden("spec.kubeconfigSecretRef.name", "get secrets/s in namespace usher-system")),
		},
	})
}
