package budget

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// crowd has the same number of proxies in every namespace, and takes a millisecond for each page.
type crowd struct {
	client.Client
	t       *testing.T
	proxies int
	sending atomic.Int64
}

func (c *crowd) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	list, ok := into.(*v1alpha1.ProxyList)
	if !ok {
		return nil
	}
	options := new(client.ListOptions).ApplyOptions(opts)
	if options.Limit == 0 || c.sending.Add(options.Limit) > holdersPage {
		c.t.Error("more than one page is being read")
	}
	defer c.sending.Add(-options.Limit)
	select {
	case <-time.After(time.Millisecond):
	case <-ctx.Done():
		return ctx.Err()
	}
	from, _ := strconv.Atoi(options.Continue)
	to := min(from+int(options.Limit), c.proxies)
	for i := from; i < to; i++ {
		list.Items = append(list.Items, v1alpha1.Proxy{ObjectMeta: metav1.ObjectMeta{Namespace: options.Namespace, Name: fmt.Sprint(i)}})
	}
	if to < c.proxies {
		list.Continue = fmt.Sprint(to)
	}
	return nil
}

func TestHoldersAreReadAPageAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &crowd{t: t, proxies: 110}
		finder := &NewLiveLedger(server).holders
		var refusals sync.WaitGroup
		for i := range 500 {
			refusals.Go(func() {
				namespace := fmt.Sprint("team-", i%5)
				if got := len(finder.usageIn(t.Context(), namespace).holders(namespace)); got != server.proxies {
					t.Errorf("found %d holders in %s, want %d", got, namespace, server.proxies)
				}
			})
		}
		refusals.Wait()

		server.proxies = 1e9
		start := time.Now()
		if got := len(finder.usageIn(t.Context(), "team").holders("team")); got == 0 || time.Since(start) > holdersTimeout+time.Millisecond {
			t.Errorf("an endless list gave %d holders after %s", got, time.Since(start))
		}
	})
}
