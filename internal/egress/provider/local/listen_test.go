//go:build unix

package local

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

func TestListen(t *testing.T) {
	own := func(attempt int) string { return loopbackAddress("owner", attempt).String() + ":3128" }
	for name, c := range map[string]struct {
		answers []error
		want    []string
		badSpec bool
	}{
		"free":            {answers: []error{nil}, want: []string{own(0)}},
		"address taken":   {answers: []error{syscall.EADDRINUSE, nil}, want: []string{own(0), own(1)}},
		"macOS":           {answers: []error{syscall.EADDRNOTAVAIL, nil}, want: []string{own(0), "127.0.0.1:3128"}},
		"privileged port": {answers: []error{syscall.EACCES}, want: []string{own(0)}, badSpec: true},
		"macOS, port taken": {
			answers: []error{syscall.EADDRNOTAVAIL, syscall.EADDRINUSE, nil},
			want:    []string{own(0), "127.0.0.1:3128", "127.0.0.1:0"},
		},
		"port taken everywhere": {
			answers: []error{syscall.EADDRINUSE, syscall.EADDRINUSE, syscall.EADDRINUSE, syscall.EADDRINUSE},
			want:    []string{own(0), own(1), own(2), own(3)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var tried []string
			_, err := listen(func(_ string, address *net.TCPAddr) (*net.TCPListener, error) {
				tried = append(tried, address.String())
				return nil, c.answers[len(tried)-1]
			}, "owner", 3128)
			if diff := cmp.Diff(c.want, tried); diff != "" {
				t.Error(diff)
			}
			if (err == nil) != (c.answers[len(c.answers)-1] == nil) || errors.Is(err, provider.ErrBadSpec) != c.badSpec {
				t.Errorf("got the error %v", err)
			}
		})
	}
}
