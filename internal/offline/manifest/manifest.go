// Package manifest reads Kubernetes objects from files, folders and kustomizations as kubectl
// would, and finds the line that a field came from.
package manifest

import (
	"context"
	"fmt"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Input is what was read.
type Input struct {
	// Entries are in input order, and those of a folder in sorted order.
	Entries []Entry
	Skipped []Skip
}

// Entry is an object, or the reason why one could not be read. Exactly one field is set.
type Entry struct {
	Object  *Object
	Problem *Problem
}

// Skip is a file or folder that was left out, and why.
type Skip struct {
	File, Reason string
}

// Problem is input that could not be read. Message names the cause and the fix. It never
// quotes a value from the file, which could be a Secret's.
type Problem struct {
	Location
	Message string
}

// Location is a place in a file. Line and Column count from 1, in characters; both are 0 when
// a whole path is meant. File is "-" for standard input, and has forward slashes.
type Location struct {
	File         string
	Line, Column int
}

// Object is one Kubernetes object. Its Location is that of its first key.
type Object struct {
	Location
	APIVersion, Kind, Namespace, Name, GenerateName string
	// JSON is the compact form of what kubectl would send.
	JSON []byte
	// Encrypted marks an object that SOPS encrypted. JSON then lacks the top-level sops key.
	Encrypted bool

	source source
	// trace is set when kustomize built the object.
	trace *trace
}

// Locate returns the place of the deepest part of path that the source has, and the text of
// that line, shortened if it is long. The text is empty where it could reveal a Secret.
// Locate is safe for concurrent use.
func (o *Object) Locate(path fieldpath.Path) (at Location, sourceLine string) {
	switch {
	case o.trace != nil:
		at, sourceLine = o.trace.locate(o, path)
	case o.source.document != nil:
		at, sourceLine = o.source.locate(path)
	default:
		at = o.Location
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

func problemf(at Location, format string, args ...any) *Problem {
	return &Problem{at, fmt.Sprintf(format, args...)}
}

func failed(problem *Problem) *Input { return &Input{Entries: []Entry{{Problem: problem}}} }

func skipped(file, reason string) *Input { return &Input{Skipped: []Skip{{file, reason}}} }
