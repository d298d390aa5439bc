package view

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestSharedReadStartsAfterItsCallersArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c coalescer
		reads, finish := 0, make(chan struct{})
		fetch := func(_ context.Context, into runtime.Object) error { //nolint:unparam // read takes this signature.
			reads++
			into.(*corev1.PodTemplate).ResourceVersion = strconv.Itoa(reads)
			<-finish
			return nil
		}
		got := make([]string, 4)
		for i := range got {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go func() {
				var template corev1.PodTemplate
				if err := c.read(ctx, client.ObjectKey{Name: "a"}, &template, fetch); errors.Is(err, context.Canceled) {
					got[i] = "gave up"
				} else {
					got[i] = template.ResourceVersion
				}
			}()
			// The one that queued the second read leaves, which must not fail the others.
			if synctest.Wait(); i == 1 {
				cancel()
				synctest.Wait()
			}
		}
		close(finish)
		synctest.Wait()
		if diff := cmp.Diff([]string{"1", "gave up", "2", "2"}, got); diff != "" || len(c.next) > 0 {
			t.Errorf("%d keys are left; versions (-want +got):\n%s", len(c.next), diff)
		}
	})
}
