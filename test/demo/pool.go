package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// loseAMember deletes a member of a pool, with no drain, while the page is fetched through the pool again and again.
func loseAMember(namespace, pool string) action {
	return func(ctx context.Context, d *demo) error {
		proxy, err := d.proxyIn(ctx, namespace, pool+"-pool")
		if err != nil {
			return err
		}
		var members v1alpha1.ProxyList
		if err := d.cluster.Client.List(ctx, &members, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.LabelPool: pool}); err != nil || len(members.Items) == 0 {
			return errors.Join(errors.New("the pool has no member to lose"), err)
		}
		d.out.comment("Fetching the page through %s, from the Secret %s-pool, all the while", proxy.Redacted(), pool)
		lost, traffic, fetched := make(chan struct{}), make(chan error, 1), 0
		go func() {
			// Each member has its turn several times after the loss, too.
			for after := 0; after < 4*len(members.Items); fetched++ {
				output, err := d.get(ctx, proxy)
				if err = errors.Join(err, expect(output, []string{"200 OK", page})); err != nil {
					traffic <- fmt.Errorf("request %d: %w", fetched+1, err)
					return
				}
				select {
				case <-lost:
					after++
				case <-time.After(20 * time.Millisecond):
				}
			}
			traffic <- nil
		}()
		err = kubectl(fmt.Sprintf("delete -n %s proxy/%s", namespace, members.Items[0].Name), "deleted")(ctx, d)
		close(lost)
		if err = errors.Join(err, <-traffic); err == nil {
			d.out.output(fmt.Sprintf("%d requests, and none failed\n", fetched))
		}
		return err
	}
}
