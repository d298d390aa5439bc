package paged

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var errLost = errors.New("the connection was lost")

// fivePods serves pods named 0 to 4 in pages, and fails the page that starts at failAt.
type fivePods struct {
	client.Reader
	failAt int
}

func (r fivePods) List(_ context.Context, into client.ObjectList, opts ...client.ListOption) error {
	o, list := new(client.ListOptions).ApplyOptions(opts), into.(*corev1.PodList)
	from, _ := strconv.Atoi(o.Continue)
	if from == r.failAt {
		return errLost
	}
	to := min(from+int(o.Limit), 5)
	for i := from; i < to; i++ {
		list.Items = append(list.Items, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: strconv.Itoa(i)}})
	}
	if to < 5 {
		list.Continue = strconv.Itoa(to)
	}
	return nil
}

func TestEach(t *testing.T) {
	errStop := errors.New("stop")
	for name, tt := range map[string]struct {
		failAt  int
		stopAt  string
		want    []string
		wantErr error
	}{
		"every page":    {failAt: -1, want: []string{"a/0", "a/1", "a/2", "a/3", "a/4"}},
		"a page fails":  {failAt: 2, want: []string{"a/0", "a/1"}, wantErr: errLost},
		"a visit fails": {failAt: -1, stopAt: "a/2", want: []string{"a/0", "a/1", "a/2"}, wantErr: errStop},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			err := Each(t.Context(), fivePods{failAt: tt.failAt}, "a", &corev1.PodList{}, 2, func(object runtime.Object) error {
				key := client.ObjectKeyFromObject(object.(client.Object)).String()
				got = append(got, key)
				if key == tt.stopAt {
					return errStop
				}
				return nil
			})
			if diff := cmp.Diff(tt.want, got); diff != "" || !errors.Is(err, tt.wantErr) {
				t.Errorf("got %v, want %v; visited (-want +got):\n%s", err, tt.wantErr, diff)
			}
		})
	}
}
