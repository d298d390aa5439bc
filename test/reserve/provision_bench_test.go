package reserve

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// times makes n calls, as many at once as the controller does.
func times(b *testing.B, n int, do func(i int) error) {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	must(b, group.Wait())
}

// timeUntil measures from the call of begin until done accepts an event of list's kind. A
// watch, because polling would take the API server's time from what is measured.
func timeUntil(b *testing.B, c client.WithWatch, list client.ObjectList, begin func(), done func(watch.Event) bool, o ...client.ListOption) time.Duration {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), 5*time.Minute)
	defer cancel()
	// Any version will do in a new namespace, and the server can time out waiting for the latest.
	version := "0"
	open := func() (watch.Interface, error) {
		return c.Watch(ctx, list, append(o, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: version}})...)
	}
	events, err := open()
	must(b, err)
	start, took := time.Now(), make(chan time.Duration, 1)
	go func() {
		defer close(took)
		// A busy server ends a watch that falls behind.
		for ; err == nil; events, err = open() {
			for event := range events.ResultChan() {
				if event.Type == watch.Error {
					err = apierrors.FromObject(event.Object)
					return
				}
				if version = event.Object.(metav1.Object).GetResourceVersion(); done(event) {
					took <- time.Since(start)
					return
				}
			}
		}
	}()
	begin()
	d := <-took
	must(b, err)
	return d
}

func timeDirect(b *testing.B, c *harness.Cluster, count int) time.Duration {
	namespace, bound := c.NewNamespace(b), map[string]bool{}
	took := timeUntil(b, c.Client, &corev1.PodList{}, func() {
		times(b, count, func(i int) error { return c.Client.Create(b.Context(), worker(namespace, fmt.Sprint("worker-", i))) })
	}, func(event watch.Event) bool {
		bound[event.Object.(metav1.Object).GetName()] = true
		return len(bound) == count
	}, client.InNamespace(namespace), client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("spec.nodeName", "")})
	times(b, count, func(i int) error {
		return c.Client.Delete(b.Context(), worker(namespace, fmt.Sprint("worker-", i)), client.GracePeriodSeconds(0))
	})
	return took
}

func timeReserved(b *testing.B, c *harness.Cluster, count int) time.Duration {
	template, pr := workers(c.NewNamespace(b), count)
	must(b, c.Client.Create(b.Context(), template))
	took := timeUntil(b, c.Client, &provreqv1.ProvisioningRequestList{}, func() {
		must(b, c.Client.Create(b.Context(), pr))
	}, func(event watch.Event) bool {
		return isProvisioned(event.Object.(*provreqv1.ProvisioningRequest))
	}, client.InNamespace(pr.Namespace))
	if held := len(podsIn(b, c.Client, placeholders)); held != count {
		b.Fatalf("provisioned with %d placeholders, want %d", held, count)
	}
	must(b, c.Client.Delete(b.Context(), pr))
	controlplane.Eventually(b, func() error {
		var list corev1.PodList
		if must(b, c.Client.List(b.Context(), &list, client.InNamespace(placeholders), client.Limit(1))); len(list.Items) > 0 {
			return fmt.Errorf("placeholder %s is left", list.Items[0].Name)
		}
		return nil
	})
	return took
}

// BenchmarkProvision compares a request for 1,000 pods on 1,000 nodes with the same pods created directly.
func BenchmarkProvision(b *testing.B) {
	count := harness.Scaled(b, 1000)
	c := harness.NewCluster(b, controlplane.Options{Scheduler: true})
	times(b, count, func(i int) error { return c.AddNode(b.Context(), fmt.Sprint("gpu-", i), gpuNode, nil) })
	// Neither side pays for the start of the scheduler or of the controller.
	timeReserved(b, c, min(count, 10))

	var direct, reserved time.Duration
	runs := 0.0
	for b.Loop() {
		// In this order, a drift in the cluster's speed weighs on both alike.
		direct += timeDirect(b, c, count)
		reserved += timeReserved(b, c, count) + timeReserved(b, c, count)
		direct += timeDirect(b, c, count)
		runs += 2
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(count), "pods")
	b.ReportMetric(direct.Seconds()/runs, "direct-s")
	b.ReportMetric(reserved.Seconds()/runs, "reserved-s")
	b.ReportMetric(reserved.Seconds()/direct.Seconds(), "ratio")
}
