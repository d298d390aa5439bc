package pool

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func summarize(t *testing.T, text string) (lines []string) {
	t.Helper()
	entries, bad, err := ParseList([]byte(text), "key")
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		lines = append(lines, fmt.Sprintf("%d %s %s %d %s:%s", e.Line, e.Endpoint.Scheme, e.Endpoint.Host, e.Endpoint.Port, e.Username, e.Password))
	}
	for _, b := range bad {
		lines = append(lines, fmt.Sprintf("%d %s", b.Line, b.Problem))
	}
	return lines
}

func TestAListIsReadAsPeopleSaveIt(t *testing.T) {
	const list = "# Berlin\nhttp://me:p%40ss@A.test:8080/\n\n  HTTPS://token@b.test\t# the spare\nsocks5h://me:p@ss@[2001:db8::1]\nhttp://me:p%40ss@a.test:8080\nhttp://me:1#/?^ö@c.test"
	want := []string{"2 http a.test 8080 me:p@ss", "4 https b.test 443 token:", "5 socks5 2001:db8::1 1080 me:p@ss", "7 http c.test 80 me:1#/?^ö"}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(list, "\n", "\r\n"))
	for name, text := range map[string]string{
		"plain": list, "CRLF": strings.ReplaceAll(list, "\n", "\r\n"), "CR": strings.ReplaceAll(list, "\n", "\r"), "BOM": "\ufeff" + list, "UTF-16": utf16,
	} {
		if diff := cmp.Diff(want, summarize(t, text)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestABadLineIsNamedByItsNumberAlone(t *testing.T) {
	for line, want := range map[string]string{
		"a.test:8080:me:hunter2":                             "does not start with",
		"ftp://me:hunter2@a.test":                            "does not start with",
		`"http://me:hunter2@a.test"`:                         "does not start with",
		"http://a.test:8080:me:hunter2":                      "is not a URL",
		"http://me:hunter2%@a.test":                          "has a %",
		"http://me:hunter2@a.test/x":                         "goes on after its port",
		"http://a.test/hunter2@b.test":                       "goes on after its port",
		"http://me:hunter2@a.test,http://me:x@b.test":        "has more than one",
		"http://me:hunter2 x@a.test":                         "has a space",
		"http://me:hunter2@a.test:70000":                     "has a port",
		"http://me:hunter2@a.test:0":                         "has a port",
		"http://me:hunter2@:80":                              "has no DNS name",
		"http://hunter2_:80":                                 "has no DNS name",
		"http://:hunter2@a.test":                             "has a user name",
		"http://" + strings.Repeat("hunter2", 80) + "@a.org": "has more than",
	} {
		got := summarize(t, "http://ok.test\n"+line)
		if len(got) != 2 || !strings.HasPrefix(got[1], "2 "+want) || strings.Contains(got[1], "hunter2") || strings.Contains(got[1], "a.test") {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestAnIDFollowsTheURLAndTheKey(t *testing.T) {
	id := func(text, key string) string {
		entries, _, _ := ParseList([]byte(text), key)
		return entries[0].ID
	}
	first := id("http://me:a@a.test", "k")
	if first != id("\nHTTP://me:a@A.test:80/", "k") || first == id("http://me:b@a.test", "k") || first == id("http://me:a@a.test", "other") {
		t.Error("an ID must change with the password and the key, and not with the spelling or the line")
	}
}

func TestAListHasALimit(t *testing.T) {
	var list strings.Builder
	for port := range MaxEntries {
		fmt.Fprintf(&list, "http://a.test:%d\n", port+1)
	}
	if got := len(summarize(t, list.String())); got != MaxEntries {
		t.Errorf("got %d entries", got)
	}
	if _, _, err := ParseList([]byte(list.String()+"http://b.test"), "key"); err == nil {
		t.Error("one more was accepted")
	}
}
