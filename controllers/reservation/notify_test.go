package reservation

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
)

func TestRoundsOfEventsSlowDown(t *testing.T) {
	for name, c := range map[string]struct {
		wait func(second int) reserve.Wait
		want []int
	}{
		"one message": {func(int) reserve.Wait { return reserve.Wait{Reason: "A"} }, []int{0, 1800}},
		"a new message each second": {
			func(second int) reserve.Wait { return reserve.Wait{Reason: "A", Message: fmt.Sprint(second)} },
			[]int{0, 2, 6, 14, 30, 62, 126, 254, 510, 1022, 2046},
		},
		"a new reason": {func(second int) reserve.Wait { return reserve.Wait{Reason: fmt.Sprint(second > 0)} }, []int{0, 1, 1801}},
	} {
		var n notices
		var last *round
		var got []int
		for second := range 3600 {
			if current, _ := n.current(types.NamespacedName{}, c.wait(second), time.Unix(int64(second), 0)); current != last {
				last, got = current, append(got, second)
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: rounds begin at other seconds (-want +got):\n%s", name, diff)
		}
	}
}
