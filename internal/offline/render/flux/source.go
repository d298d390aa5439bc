package flux

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

const externalArtifact = "ExternalArtifact"

// repository has the fields of a GitRepository, an OCIRepository, a Bucket or a HelmRepository that say what it fetches.
type repository struct {
	Spec struct {
		URL        string     `json:"url"`
		Endpoint   string     `json:"endpoint"`
		BucketName string     `json:"bucketName"`
		Insecure   bool       `json:"insecure"`
		Ignore     string     `json:"ignore"`
		Include    []struct{} `json:"include"`
		Ref        struct {
			Tag    string `json:"tag"`
			SemVer string `json:"semver"`
			Commit string `json:"commit"`
			Digest string `json:"digest"`
		} `json:"ref"`
	} `json:"spec"`
}

// files is the content of a source. It is shared by all that deploy from it.
type files struct {
	root    manifest.Path
	builder *kustomize.Repository
	*ignorer
	// copied is set for an artifact. It maps each real path in it to the file or folder that it was copied from.
	copied map[string]manifest.Path
}

// source is a source as one object sees it.
type source struct {
	*files
	// revision is set if the cluster gets the files of a tag or a commit, and isPartial if it gets others as well.
	revision  string
	isPartial bool
	// meant is as for a Deployment.
	meant []manifest.Path
}

func (d *Deployer) source(env *render.Environment, ref render.Ref, at yamldoc.Location) (*source, *yamldoc.Problem) {
	if ref.Kind == externalArtifact {
		return d.artifact(env, ref, at)
	}
	var r repository
	o, err := env.Get(ref)
	if err != nil {
		return nil, yamldoc.Problemf(at, "%v", err)
	} else if o != nil {
		if problem := render.Decode(o, &r); problem != nil {
			return nil, problem
		}
	}
	url := r.Spec.URL
	if r.Spec.BucketName != "" {
		url = r.Spec.Endpoint + "/" + r.Spec.BucketName
	}
	if hasVariable(url) {
		url = ""
	}
	root, ok := env.Checkout(ref.Name, url)
	switch {
	case o == nil && !mayBeBootstrapped(env, ref), !ok && url == "":
		return nil, notInInput(ref, at)
	case !ok:
		return nil, yamldoc.Problemf(at, "%s", render.NotCheckedOut(url))
	}
	load, _ := d.sources.LoadOrStore(root.Real+"\x00"+r.Spec.Ignore, sync.OnceValue(func() *files {
		return &files{root: root, builder: kustomize.NewRepository(root, nil), ignorer: newIgnorer(root, r.Spec.Ignore)}
	}))
	s := &source{files: load.(func() *files)(), isPartial: len(r.Spec.Include) > 0}
	if ref.GroupKind == gitRepositoryKind {
		s.revision = cmp.Or(r.Spec.Ref.Commit, r.Spec.Ref.SemVer, r.Spec.Ref.Tag)
	}
	return s, nil
}

// mayBeBootstrapped reports whether a source that is not in the input could be the one that Flux was installed with.
// That is in Flux's own namespace, and of one kind.
func mayBeBootstrapped(env *render.Environment, ref render.Ref) bool {
	for _, ref.Kind = range []string{gitRepositoryKind.Kind, "OCIRepository", "Bucket"} {
		if other, _ := env.Get(ref); other != nil {
			return false
		}
	}
	return ref.Namespace == render.BootstrapSource || ref.Namespace == env.RootNamespace()
}

func notInInput(ref render.Ref, at yamldoc.Location) *yamldoc.Problem {
	return yamldoc.Problemf(at, "%s is not in the input; correct the reference, or add that object with --policies", ref)
}

// qualify allows for a source that may have other files than those at hand.
func (s *source) qualify(out *render.Deployment) {
	out.Meant = s.meant
	if s.revision != "" {
		out.Warnings = append(out.Warnings, render.Pinned(s.revision))
	}
	if s.revision != "" || s.isPartial {
		out.Undecide()
	}
}

// find returns a file or a folder of the source.
func (s *source) find(name string, at yamldoc.Location) (manifest.Path, *yamldoc.Problem) {
	p, inside := render.Inside(s.root, name)
	switch {
	case hasVariable(name):
		return p, yamldoc.Problemf(at, "the path has a variable that has not been substituted; check the Kustomization that deploys this one too")
	case !inside:
		return p, yamldoc.Denialf(at, "the path is a link that leads out of the repository; move its target in")
	case !p.IsFolder() && !p.IsFile() && s.copied != nil:
		return p, yamldoc.Denialf(at, "the artifact has no %q; correct the path, or the ArtifactGenerator's copy", name)
	case !p.IsFolder() && !p.IsFile():
		message, meant := render.Missing(s.root, name)
		s.meant = append(s.meant, meant...)
		return p, yamldoc.Denialf(at, "%s", message)
	}
	return s.rename(p), nil
}

func (s *source) folder(name string, at yamldoc.Location) (manifest.Path, *yamldoc.Problem) {
	p, problem := s.find(name, at)
	if problem == nil && !p.IsFolder() {
		problem = yamldoc.Denialf(at, "%s is a file; name the folder that it is in", p.Name)
	}
	return p, problem
}

// rename calls a path of an artifact by the name of its original.
func (f *files) rename(p manifest.Path) manifest.Path {
	if original, ok := f.copied[p.Real]; ok {
		p.Name = original.Name
	} else if relative, err := filepath.Rel(f.root.Real, p.Real); f.copied != nil && err == nil {
		p.Name = fmt.Sprintf("%s/%s", f.root.Name, filepath.ToSlash(relative))
	}
	return p
}

// origins returns where paths of the source are in the user's files.
func (f *files) origins(paths ...manifest.Path) (origins []manifest.Path) {
	if f.copied == nil {
		return paths
	}
	for _, p := range paths {
		if original, ok := f.copied[p.Real]; ok {
			origins = append(origins, original)
		}
	}
	return origins
}
