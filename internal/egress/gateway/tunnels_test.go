package gateway

import (
	"net"
	"testing"
	"time"
)

// chatty takes and gives bytes at once.
type chatty struct{ net.Conn }

func (chatty) Read(into []byte) (int, error)  { return len(into), nil }
func (chatty) Write(data []byte) (int, error) { return len(data), nil }

func TestADrainClosesATunnelOnlyBetweenRequests(t *testing.T) {
	for name, c := range map[string]struct {
		// talk has a c for bytes from the client, and an s for bytes from the site.
		talk         string
		paused, left time.Duration
		want         bool
	}{
		"a long pause":                {"cscscs", time.Hour, time.Hour, true},
		"a pause that may be short":   {"cscscs", time.Minute, time.Hour, false},
		"the same, near the end":      {"cscscs", time.Minute, time.Minute, true},
		"waiting for an answer":       {"cscsc", time.Hour, 0, false},
		"in a handshake":              {"csccs", time.Hour, time.Hour, false},
		"hardly used, at the end":     {"cs", time.Hour, 0, true},
		"no answer after the overrun": {"c", time.Hour, -time.Minute, true},
	} {
		var set tunnels
		conn := set.add(chatty{}).(*tunnel)
		for _, who := range c.talk {
			_, _ = map[rune]func([]byte) (int, error){'c': conn.Write, 's': conn.Read}[who](make([]byte, 1))
		}
		conn.waitingSince.Store(int64(time.Since(started) - c.paused))
		set.end = time.Now().Add(c.left - time.Millisecond)
		if due, _ := set.due(); (len(due) > 0) != c.want {
			t.Errorf("%s: closed %v, want %v", name, !c.want, c.want)
		}
	}
}
