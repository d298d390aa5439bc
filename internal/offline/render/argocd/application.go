package argocd

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
)

// application has the fields of an Application that bear on what it applies.
type application struct {
	Spec applicationSpec `json:"spec"`
}

type applicationSpec struct {
	Project        string   `json:"project"`
	Source         *source  `json:"source"`
	Sources        []source `json:"sources"`
	SourceHydrator struct {
		DrySource *source `json:"drySource"`
	} `json:"sourceHydrator"`
	Destination struct {
		Server    string `json:"server"`
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"destination"`
	SyncPolicy struct {
		SyncOptions              []string         `json:"syncOptions"`
		ManagedNamespaceMetadata *render.Metadata `json:"managedNamespaceMetadata"`
	} `json:"syncPolicy"`
}

type source struct {
	RepoURL        string            `json:"repoURL"`
	Path           string            `json:"path"`
	Chart          string            `json:"chart"`
	TargetRevision string            `json:"targetRevision"`
	Ref            string            `json:"ref"`
	Directory      *directoryOptions `json:"directory,omitempty"`
	Kustomize      *kustomizeOptions `json:"kustomize,omitempty"`
	Helm           *helmOptions      `json:"helm,omitempty"`
	Plugin         *struct{}         `json:"plugin,omitempty"`

	// field is where the Application has it.
	field fieldpath.Path
}

func (s *applicationSpec) sources() (all []source) {
	add := func(one source, field string) {
		one.field = fieldpath.MustParse(field)
		all = append(all, one)
	}
	for i, one := range s.Sources {
		add(one, fmt.Sprintf("spec.sources[%d]", i))
	}
	if dry := s.SourceHydrator.DrySource; len(all) == 0 && dry != nil {
		add(*dry, "spec.sourceHydrator.drySource")
	} else if len(all) == 0 && s.Source != nil {
		add(*s.Source, "spec.source")
	}
	return all
}

// destination is empty for the cluster that Argo CD runs in.
func (s *applicationSpec) destination() string {
	server := strings.TrimSuffix(strings.TrimSuffix(s.Destination.Server, "/"), ".cluster.local")
	if server == "https://kubernetes.default.svc" || s.Destination.Name == "in-cluster" {
		return ""
	}
	return cmp.Or(s.Destination.Name, server)
}

func (d *Deployer) deployApplication(ctx context.Context, o *manifest.Object, env *render.Environment) *render.Deployment {
	var app application
	out := &render.Deployment{}
	if problem := render.Decode(o, &app); problem != nil {
		return out.Fail(problem)
	}
	spec := &app.Spec
	out.Namespace, out.Destination = spec.Destination.Namespace, spec.destination()
	out.Force = slices.Contains(spec.SyncPolicy.SyncOptions, "Force=true")
	out.CreatesNamespace = slices.Contains(spec.SyncPolicy.SyncOptions, "CreateNamespace=true")
	if len(spec.sources()) == 0 {
		return out.Fail(yamldoc.Denialf(render.At(o, "spec"), "an Application needs a source; add source or sources"))
	}
	if metadata := spec.SyncPolicy.ManagedNamespaceMetadata; metadata != nil && out.Namespace != "" && out.CreatesNamespace {
		out.Entries = append(out.Entries, manifest.Entry{Object: managedNamespace(o, out.Namespace, *metadata)})
	}
	for _, s := range spec.sources() {
		part := &render.Deployment{Destination: out.Destination}
		r := &rendering{Deployer: d, source: s, object: o, spec: spec, env: env, out: part}
		if problem := r.render(ctx); problem != nil {
			part.Fail(problem)
		}
		if r.root.Real != "" && pinned.MatchString(s.TargetRevision) {
			part.Warnings = append(part.Warnings, render.Pinned(s.TargetRevision))
			part.Undecide()
		}
		override(out, part)
	}
	out.MayRead = spec.mayRead(env)
	if len(out.Entries)+len(out.Problems) == 0 {
		out.Warnings = append(out.Warnings, "deploys no objects; check its path")
	}
	return out
}

// mayRead returns the paths that the sources name, each up to its first pattern or parameter.
func (s *applicationSpec) mayRead(env *render.Environment) (paths []manifest.Path) {
	add := func(url, name string) {
		if root, ok := env.Checkout("", url); ok {
			if p, inside := render.Inside(root, fixedPart(name)); inside {
				paths = append(paths, p)
			}
		}
	}
	for _, one := range s.sources() {
		if one.Path != "" {
			add(one.RepoURL, one.Path)
		}
		for _, name := range cmp.Or(one.Helm, &helmOptions{}).files() {
			url, inRoot, _ := s.find(one, name)
			add(url, inRoot)
		}
	}
	return paths
}

// find returns the repository of a file that a source's options name, and its path there. It is false for a $ref that no source has.
func (s *applicationSpec) find(from source, name string) (url, inRoot string, ok bool) {
	first, rest, _ := strings.Cut(name, "/")
	for _, other := range s.sources() {
		if other.Ref != "" && "$"+other.Ref == first {
			return other.RepoURL, rest, true
		}
	}
	if !path.IsAbs(name) {
		name = path.Join(from.Path, name)
	}
	return from.RepoURL, name, !strings.HasPrefix(first, "$") || strings.HasPrefix(strings.TrimLeft(first, "${"), "ARGOCD_")
}

// pinned matches what looks like a commit, a version or a range of them.
var pinned = regexp.MustCompile(`^(?:[0-9a-f]{7,64}|v?\d+\.\S+|[<>=~^*].*|refs/tags/.+)$`)

// override adds what a later source deploys. Its objects replace those of the same name.
func override(out, later *render.Deployment) {
	ref := func(o *manifest.Object) render.Ref {
		return render.Ref{GroupKind: o.GroupKind(), Namespace: cmp.Or(o.Namespace, out.Namespace), Name: o.Name}
	}
	replaced := map[render.Ref]bool{}
	for _, entry := range later.Entries {
		if entry.Object != nil && entry.Object.Name != "" {
			replaced[ref(entry.Object)] = true
		}
	}
	out.Entries = slices.DeleteFunc(out.Entries, func(e manifest.Entry) bool { return e.Object != nil && replaced[ref(e.Object)] })
	out.Add(&later.Input)
	out.Folders, out.Used = append(out.Folders, later.Folders...), append(out.Used, later.Used...)
	out.Meant = append(out.Meant, later.Meant...)
	out.Problems, out.Warnings = append(out.Problems, later.Problems...), append(out.Warnings, later.Warnings...)
}

// managedNamespace returns the Namespace that Argo CD makes for an Application.
func managedNamespace(app *manifest.Object, name string, metadata render.Metadata) *manifest.Object {
	field := fieldpath.MustParse("spec.syncPolicy.managedNamespaceMetadata")
	data, _ := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]string{"name": name}}) // Strings cannot fail.
	o := derived(app, data, func(path fieldpath.Path) fieldpath.Path { return slices.Concat(field, path[min(len(path), 1):]) })
	return render.WithMetadata(o, metadata)
}

// derived returns an object that Argo CD makes of another. fieldOf leads from one of its fields to the other's.
func derived(from *manifest.Object, data []byte, fieldOf func(fieldpath.Path) fieldpath.Path) *manifest.Object {
	o := (&manifest.Object{Source: from.Source, Unresolved: from.Unresolved}).WithJSON(data)
	o.Trace = func(path fieldpath.Path) (yamldoc.Location, string) { return from.Locate(fieldOf(path)) }
	o.Location, _ = o.Trace(nil)
	return o
}

// convert decodes schemaless data into a type.
func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
