// Package manifest reads Kubernetes objects from files and folders as kubectl would, and finds
// the line that a field came from. A folder that a tool has to build is left to a Renderer.
package manifest

import (
	"context"
	"crypto/sha256"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// Input is what was read.
type Input struct {
	// Entries are in input order, and those of a folder in sorted order.
	Entries []Entry
	Skipped []Skip
	// Secrets are the values that went from a Secret into other objects. No report may show them.
	Secrets []string
}

// Entry is an object, or the reason why one could not be read. Exactly one of the two is set.
type Entry struct {
	Object  *Object
	Problem *yamldoc.Problem
	Target  Target
}

// Target is something that is deployed as a whole, such as an overlay, a chart, a Flux Kustomization or
// an Application. Plain files have no Name.
type Target struct {
	// Name is what a report calls it.
	Name string
	// Scope is the same for the targets that see each other's objects as their own, and share the budgets.
	Scope string
	// Cluster is the same for the scopes that are known to go to one cluster. Two others may yet do so.
	Cluster string
	// Destination is set by a deployer. Targets with two different ones never go to one cluster.
	Destination string
	// Namespace, if set, is for the objects that name none.
	Namespace string
	// RequiresNamespace is set if the deployer refuses a namespaced object that is left with none.
	RequiresNamespace bool
	// CreatesNamespace is set if the deployer creates Namespace where it is missing.
	CreatesNamespace bool
	// IsDeployed is set if a deployer applies the objects.
	IsDeployed bool
	// Force is set if the deployer makes an object anew whose update is refused, and NoPrune if it leaves those that are removed.
	Force, NoPrune bool
}

// Skip is a file or folder that was left out, and why.
type Skip struct {
	File, Reason string
	// IsUnused is set for a manifest that its folder's kustomization or chart does not use.
	IsUnused bool
}

// Object is one Kubernetes object. Its Location is that of its first key.
type Object struct {
	yamldoc.Location
	APIVersion, Kind, Namespace, Name, GenerateName string
	// JSON is the compact form of what kubectl would send.
	JSON []byte
	// Encrypted marks an object that SOPS encrypted. JSON then lacks the top-level sops key.
	Encrypted bool
	// InCRDsFolder marks an object of a chart's crds/, which is applied apart from what the templates make.
	InCRDsFolder bool
	// Target is that of the object's Entry.
	Target Target
	// Unresolved names the variables that stay in it as ${NAME}, since only its cluster knows their values.
	Unresolved []string
	// Problems and Warnings were found in deploying it, or what it asks for.
	Problems []*yamldoc.Problem
	Warnings []string
	// UnrenderedInputs is a digest of what went into a deployment with Problems. It tells whether a change bears on that.
	UnrenderedInputs [sha256.Size]byte

	// Source is where the object was written.
	Source Source
	// Trace is set by a Renderer, and finds a field among all that went into the object.
	Trace func(fieldpath.Path) (at yamldoc.Location, sourceLine string)
}

// GroupVersionKind is what the object's apiVersion and kind say.
func (o *Object) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind)
}

// GroupKind is that without the version.
func (o *Object) GroupKind() schema.GroupKind { return o.GroupVersionKind().GroupKind() }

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

// ParseFound reads the content of a file that was found in a folder, and so need not be a manifest.
func ParseFound(name string, data []byte) *Input {
	return parseFile(context.Background(), name, data, false)
}

// WithJSON returns a copy of the object, from the same source, that says something else.
func (o *Object) WithJSON(data []byte) *Object {
	var head struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        struct {
			Namespace    string `json:"namespace"`
			Name         string `json:"name"`
			GenerateName string `json:"generateName"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(data, &head) // A field of the wrong type stays empty, and the server's checks find it.
	changed := *o
	changed.JSON, changed.APIVersion, changed.Kind = data, head.APIVersion, head.Kind
	changed.Namespace, changed.Name, changed.GenerateName = head.Metadata.Namespace, head.Metadata.Name, head.Metadata.GenerateName
	return &changed
}

// Add appends another Input.
func (in *Input) Add(other *Input) {
	in.Secrets = append(in.Secrets, other.Secrets...)
	in.Entries = append(in.Entries, other.Entries...)
	in.Skipped = append(in.Skipped, other.Skipped...)
}

// SetTarget gives each entry a target.
func (in *Input) SetTarget(target Target) {
	for i := range in.Entries {
		entry := &in.Entries[i]
		entry.Target = target
		if entry.Object != nil {
			entry.Object.Target = target
		}
	}
}

// Undecide leaves undecided each problem that would be denied.
func (in *Input) Undecide() {
	for i, entry := range in.Entries {
		if entry.Problem != nil {
			in.Entries[i].Problem = entry.Problem.Undecided()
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
func Skipped(file, reason string) *Input {
	return &Input{Skipped: []Skip{{File: file, Reason: reason}}}
}
