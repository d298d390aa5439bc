package proxypool

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// replicasOf reads members such as "a:old,down". Each is a minute younger than the last, and ready unless it says otherwise.
func replicasOf(text string) (members []replica) {
	for i, word := range strings.Fields(text) {
		name, list, _ := strings.Cut(word, ":")
		traits := strings.Split(list, ",")
		has := func(trait string) bool { return slices.Contains(traits, trait) }
		m := replica{name: name, created: noon.Add(time.Duration(i-10) * time.Minute), health: up, oldTemplate: has("old"), rotated: has("rotated"), draining: has("draining")}
		switch {
		case has("down"):
			m.health = down
		case has("unknown"):
			m.health = unknown
		case has("deleting"):
			m.health, m.deleted = down, noon
		case has("stuck"):
			m.health, m.deleted = down, noon.Add(-deletionTime)
		}
		if has("aged") {
			m.created = m.created.Add(-time.Hour)
		}
		members = append(members, m)
	}
	return members
}

func TestPlan(t *testing.T) {
	for name, c := range map[string]struct {
		replicas, maxUnavailable, peak int
		maxAge                         time.Duration
		room                           room
		members                        string

		create int
		retire string
	}{
		"a new pool gets all at once":       {replicas: 20, maxUnavailable: 1, create: 20},
		"a settled pool":                    {replicas: 2, maxUnavailable: 1, members: "a b"},
		"a member that is down is its own":  {replicas: 2, maxUnavailable: 1, members: "a b:down"},
		"a lost member is made up for":      {replicas: 2, maxUnavailable: 1, members: "a b:deleting c:deleting", create: 1},
		"fewer: the oldest go":              {replicas: 1, members: "a b c", retire: "a b"},
		"fewer: first those that are down":  {replicas: 2, members: "a b c:down", retire: "c"},
		"none":                              {members: "a b:old", retire: "a b"},
		"more again ends a drain":           {replicas: 2, members: "a:draining b:draining"},
		"a drain is not moved to another":   {replicas: 1, members: "a b:draining", retire: "b"},
		"unless the other fails":            {replicas: 1, members: "a:down b:draining", retire: "a"},
		"an edit adds before it removes":    {replicas: 4, maxUnavailable: 2, members: "a:old b:old c:old d:old", create: 2},
		"and one even with no allowance":    {replicas: 2, members: "a:old b:old", create: 1},
		"a ready one lets the oldest go":    {replicas: 3, maxUnavailable: 2, members: "a:old b:old c:old d e:down", retire: "a"},
		"the next waits until that is gone": {replicas: 3, maxUnavailable: 1, members: "a:deleting b:old c:old d"},
		"but not for ever":                  {replicas: 3, maxUnavailable: 1, members: "a:stuck b:old c:old d", create: 1},
		"a bad template costs nothing":      {replicas: 2, maxUnavailable: 2, members: "a:old b:old c:down,aged d:down,aged"},
		"its members go once it is mended":  {replicas: 2, maxUnavailable: 1, members: "a:old b:old c:old,down", retire: "c"},
		"or taken back":                     {replicas: 2, maxUnavailable: 1, members: "a b c:old,down", retire: "c"},
		"a new one of unknown health":       {replicas: 1, maxUnavailable: 1, members: "a:old b:unknown"},
		"a broken member blocks no other":   {replicas: 3, maxUnavailable: 1, members: "a:rotated b:rotated c:down,aged d", retire: "a"},

		"no room: one tries the template":   {replicas: 4, maxUnavailable: 3, room: roomOnceFreed, members: "a:old b:old c:old d:old", create: 3, retire: "a"},
		"no room: no more while it fails":   {replicas: 4, maxUnavailable: 3, room: roomOnceFreed, members: "b:old c:old d:old e:down,aged", create: 3},
		"no room: more once it works":       {replicas: 4, maxUnavailable: 2, room: roomOnceFreed, members: "b:old c:old d:old e", create: 2, retire: "b c"},
		"no room: a rotation needs no try":  {replicas: 3, maxUnavailable: 2, room: roomFull, members: "a:rotated b:rotated c:rotated", create: 2, retire: "a b"},
		"no room: the last one stays":       {replicas: 2, maxUnavailable: 9, room: roomOnceFreed, members: "a:rotated b:rotated", create: 2, retire: "a"},
		"no room: also beside one down":     {replicas: 2, maxUnavailable: 9, room: roomOnceFreed, members: "a:rotated b:down", create: 1},
		"no room: an only member must go":   {replicas: 1, maxUnavailable: 1, room: roomOnceFreed, members: "a:old", create: 1, retire: "a"},
		"no room: unless that may not help": {replicas: 1, maxUnavailable: 1, room: roomFull, members: "a:old", create: 1},
		"no room: or none may be missing":   {replicas: 2, room: roomOnceFreed, members: "a:old b:old", create: 1},
		"no room: a short pool rolls too":   {replicas: 5, maxUnavailable: 1, room: roomOnceFreed, members: "a:old b:old c:old", create: 3, retire: "a"},
		"no room: it was taken by another":  {replicas: 3, maxUnavailable: 1, peak: 3, room: roomOnceFreed, members: "b:old c:old", create: 2},

		"age: a few at a time":               {replicas: 3, maxUnavailable: 1, maxAge: time.Hour, members: "a:aged b:aged c:aged", create: 1},
		"age: not while it starts":           {replicas: 1, maxUnavailable: 1, maxAge: time.Second, members: "a b:down"},
		"age: a newer one takes over":        {replicas: 1, maxUnavailable: 1, maxAge: time.Second, members: "a b", retire: "a"},
		"age: one that stays down":           {replicas: 1, maxUnavailable: 1, maxAge: time.Second, members: "a:down,aged", create: 1, retire: "a"},
		"age: a provider's outage ends none": {replicas: 2, maxUnavailable: 1, maxAge: time.Hour, members: "a:aged,unknown b:aged,unknown c:down"},
	} {
		t.Run(name, func(t *testing.T) {
			got := rollout{replicas: c.replicas, maxUnavailable: c.maxUnavailable, maxAge: c.maxAge, members: replicasOf(c.members), room: c.room, peak: c.peak, now: noon}.plan()
			if diff := cmp.Diff([]any{c.create, c.retire}, []any{got.create, strings.Join(slices.Sorted(slices.Values(got.retire)), " ")}); diff != "" {
				t.Errorf("to create, and to retire (-want +got):\n%s", diff)
			}
		})
	}
}

func TestPlanWakesForTheNextExpiry(t *testing.T) {
	got := rollout{replicas: 3, maxAge: time.Hour, members: replicasOf("a:aged b c"), now: noon}.plan()
	if want := noon.Add(51 * time.Minute); !got.nextExpiry.Equal(want) {
		t.Errorf("got %v, want %v", got.nextExpiry, want)
	}
}
