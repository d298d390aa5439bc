package reservation

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type deletions struct {
	writer
	count int
}

func (d *deletions) Delete(context.Context, client.Object, ...client.DeleteOption) error {
	d.count++
	return nil
}

func TestADeletionThatStoppedHalfWayIsRepeated(t *testing.T) {
	for want, finalizers := range [][]string{{"example.com/keep"}, nil} {
		calls := &deletions{}
		r := &reconciler{writer: calls, inFlight: newInFlight(clock.RealClock{})}
		marked := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now()), DeletionGracePeriodSeconds: new(int64(0)), Finalizers: finalizers}}
		if err := r.release(t.Context(), []*corev1.Pod{marked}); err != nil || calls.count != want {
			t.Errorf("with the finalizers %v: %d deletions and %v, want %d", finalizers, calls.count, err, want)
		}
	}
}
