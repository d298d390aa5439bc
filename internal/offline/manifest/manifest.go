// Package manifest reads Kubernetes objects from files and folders as kubectl would, and finds
// the line that a field came from. A folder that a tool has to build is left to a Renderer.
package manifest

import (
	"context"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// Input is what was read.
type Input struct {
	// Entries are in input order, and those of a folder in sorted order.
	Entries []Entry
	Skipped []Skip
}

// Entry is an object, or the reason why one could not be read. Exactly one of the two is set.
type Entry struct {
	Object  *Object
	Problem *yamldoc.Problem
	Target  Target
}

// Target is something that is deployed as a whole, such as an overlay or a chart. Plain files have
// the zero Target.
type Target struct {
	// Name is what a report calls it.
	Name string
	// Scope is the same for the targets that go to one cluster, and so see each other's objects.
	Scope string
}

// Skip is a file or folder that was left out, and why.
type Skip struct {
	File, Reason string
}

// Object is one Kubernetes object. Its Location is that of its first key.
type Object struct {
	yamldoc.Location
	APIVersion, Kind, Namespace, Name, GenerateName string
	// JSON is the compact form of what kubectl would send.
	JSON []byte
	// Encrypted marks an object that SOPS encrypted. JSON then lacks the top-level sops key.
	Encrypted bool
	// Target is that of the object's Entry.
	Target Target

	// Source is where the object was written.
	Source Source
	// Trace is set by a Renderer, and finds a field among all that went into the object.
	Trace func(fieldpath.Path) (at yamldoc.Location, sourceLine string)
}

// Source is a part of a document, such as an item of a List. It does not keep the parsed document.
type Source struct {
	Document *yamldoc.Document
	Path     fieldpath.Path
}

// Node returns the parsed source.
func (s Source) Node() yamldoc.Node { return s.Document.Root().Follow(s.Path).Definition() }

// Locate returns the place of the deepest part of path that the source has, and the text of
// that line, shortened if it is long. The text is empty where it could reveal a Secret.
// Locate is safe for concurrent use.
func (o *Object) Locate(path fieldpath.Path) (at yamldoc.Location, sourceLine string) {
	if o.Trace != nil {
		at, sourceLine = o.Trace(path)
	} else {
		at, sourceLine = o.Source.Node().Follow(path).Show()
	}
	if o.confidential() {
		sourceLine = ""
	}
	return at, sourceLine
}

func (o *Object) confidential() bool { return o.Kind == "Secret" || o.Encrypted }

// Parse reads the content of one file that the user named.
func Parse(name string, data []byte) *Input {
	return parseFile(context.Background(), name, data, true)
}

func (in *Input) add(other *Input) {
	in.Entries = append(in.Entries, other.Entries...)
	in.Skipped = append(in.Skipped, other.Skipped...)
}

// SetTarget gives a target to each entry that has none.
func (in *Input) SetTarget(target Target) {
	for i := range in.Entries {
		entry := &in.Entries[i]
		if entry.Target == (Target{}) {
			entry.Target = target
		}
		if entry.Object != nil {
			entry.Object.Target = entry.Target
		}
	}
}

// Failed returns an Input that holds only problems.
func Failed(problems ...*yamldoc.Problem) *Input {
	in := &Input{}
	for _, problem := range problems {
		in.Entries = append(in.Entries, Entry{Problem: problem})
	}
	return in
}

// Skipped returns an Input that says only that a file was left out.
func Skipped(file, reason string) *Input { return &Input{Skipped: []Skip{{file, reason}}} }
