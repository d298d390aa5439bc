package terminal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestPrintable(t *testing.T) {
	if got, want := Printable("a\nb\x1b[2J\u009bc é\u202ed\u2028e"), "a b [2J c é d e"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFileGetsNeitherColourNorProgress(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	t.Setenv("NO_COLOR", "")
	if got := PainterFor(file).In(Red, "a"); got != "a" {
		t.Errorf("got %q", got)
	}
	if NewProgress(file).out != nil {
		t.Error("it would get progress")
	}
}

func TestProgressWaitsUntilTheRunIsLong(t *testing.T) {
	var out strings.Builder
	p := &Progress{out: &out, next: time.Now().Add(time.Hour)}
	p.Show("step %d", 1)
	p.Clear()
	p.next = time.Time{}
	p.Show("step %d", 2)
	p.Clear()
	p.Clear()
	if want := "\r\x1b[Kstep 2\r\x1b[K"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
