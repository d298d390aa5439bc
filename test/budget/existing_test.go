package budget

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
)

// olderThanUsher has a namespace for each run of the test that uses one up.
var olderThanUsher []string

func storeBeforeUsher(ctx context.Context, cp *controlplane.ControlPlane) error {
	for i := range flag.Lookup("test.count").Value.(flag.Getter).Get().(uint) {
		namespace := fmt.Sprint("older-than-usher-", i)
		olderThanUsher = append(olderThanUsher, namespace)
		for _, object := range []client.Object{
			&corev1.Namespace{ObjectMeta: named(namespace)}, &corev1.ServiceAccount{ObjectMeta: named("default")}, template(oneGPU, 1),
			request("job", 4), consumer("worker", "job", 3), consumer("orphan", "deleted", 2), requestFor("broken", "missing", 1),
		} {
			if err := client.NewNamespacedClient(cp.Client, namespace).Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
				return err
			}
		}
	}
	return nil
}

func TestCountsWhatIsOlderThanUsher(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm := teamIn(t, f, olderThanUsher[0], f.Config)
	olderThanUsher = olderThanUsher[1:]
	b := tm.limitAlone(gpus(8))
	tm.refused(tm.try(request("next", 3)), "2 are free")
	b.settlesAt(6)

	job := request("job", 4)
	controlplane.Eventually(t, func() error {
		tm.must(tm.client.Get(t.Context(), client.ObjectKeyFromObject(job), job))
		if !strings.Contains(job.Annotations[v1alpha1.AnnotationDemand], `"nvidia.com/gpu":"4"`) {
			return fmt.Errorf("the request has no record: %v", job.Annotations)
		}
		return nil
	})
	tm.refused(tm.setTemplate(oneGPU, 8), "ProvisioningRequest job")
	// A request whose template is missing must not get one that nobody charged for.
	tm.refused(tm.try(template("missing", 8)), "ProvisioningRequest broken")
	tm.must(tm.patch(request("broken", 1), `{"metadata": {"labels": {"a": "b"}}}`))

	tm.delete(job)
	b.settlesAt(5)
	// A later request of the name joins the pod, and covers no more than it asks for.
	tm.create(request("job", 1))
	b.settlesAt(5)
}

func TestNewBudgetCountsRequestsAndProxies(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	f.Run(t, "---\n{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: local}, spec: {type: Local, default: true}}", "apply", "-f", "-")
	tm := newTeam(t, f)
	tm.create(request("job", 3), proxy("first"))

	limits := gpus(4)
	limits[v1alpha1.ResourceProxies] = resource.MustParse("2")
	b := tm.limitAlone(limits)
	if got, want := b.get().Status.Summary, "nvidia.com/gpu 3/4, usher.dev/proxies 1/2"; got != want {
		t.Errorf("once Ready the summary is %q, want %q", got, want)
	}
	tm.wantAdmitted(tm.burst(4, func(int) client.Object { return proxy("crawler-") }), 1)
	tm.refused(tm.try(proxy("third")), "3 of 2 usher.dev/proxies", "first holds 1")
	external := proxy("external")
	external.Spec.Mode, external.Spec.Endpoint = v1alpha1.ProxyModeExternal, &v1alpha1.ProxyEndpoint{Host: "proxy.example.com"}
	tm.create(external)

	tm.delete(proxy("first"))
	b.await("free a proxy", func(b *v1alpha1.Budget) bool {
		return strings.HasSuffix(b.Status.Summary, "1/2") && len(b.Status.PendingCharges) == 0
	})
}
