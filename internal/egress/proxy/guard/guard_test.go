package guard

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.2.3.4 100.128.0.0 172.32.0.0 223.255.255.255 ::ffff:1.2.3.4 2600::1",
		false: `0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 127.9.9.9 168.63.129.16 169.254.169.254 172.31.255.255 192.0.0.192
			192.168.0.1 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2001::1
			2002:a00:1::1 2600::1%eth0 fd00:ec2::254 fe80::1 fec0::1 ff02::1`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if got := Public(netip.MustParseAddr(address)); got != want {
				t.Errorf("Public(%s) = %t", address, got)
			}
		}
	}
}

// The network here is a fake: it records what would be dialled, and nothing answers.
func TestDialsOnlyWhatItJudged(t *testing.T) {
	errDown := errors.New("down")
	for name, c := range map[string]struct {
		host, answer string
		dialled      []string
		err          error
	}{
		"internal literal": {host: "10.0.0.1", answer: "1.2.3.4", err: ErrRefused},
		"internal name":    {host: "a.test", answer: "10.0.0.1 ::1", err: ErrRefused},
		"no address":       {host: "a.test", err: ErrRefused},
		"mixed name":       {"a.test", "10.0.0.1 ::ffff:1.2.3.4 fe80::1 2600::1", []string{"1.2.3.4:80", "[2600::1]:80"}, errDown},
	} {
		t.Run(name, func(t *testing.T) {
			var dialled []string
			network := Network{
				Resolve: func(context.Context, string, string) (addrs []netip.Addr, _ error) {
					for address := range strings.FieldsSeq(c.answer) {
						addrs = append(addrs, netip.MustParseAddr(address))
					}
					return addrs, nil
				},
				Dial: func(_ context.Context, _, address string) (net.Conn, error) {
					dialled = append(dialled, address)
					return nil, errDown
				},
			}
			if _, err := (Dialer{Permit: Public, Network: network}).Dial(t.Context(), c.host, 80); !errors.Is(err, c.err) {
				t.Errorf("got %v, want %v", err, c.err)
			}
			if diff := cmp.Diff(c.dialled, dialled); diff != "" {
				t.Error(diff)
			}
		})
	}
}
