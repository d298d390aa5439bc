package argocd

import (
	"context"
	"os"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

// rendering is one source of an Application on its way to objects.
type rendering struct {
	*Deployer
	source
	object *manifest.Object
	spec   *applicationSpec
	env    *render.Environment
	out    *render.Deployment
	// root and folder are not set for a chart from a repository.
	root, folder manifest.Path
}

func (r *rendering) at(path string) yamldoc.Location {
	at, _ := r.object.Locate(slices.Concat(r.field, fieldpath.MustParse(path)))
	return at
}

func (r *rendering) render(ctx context.Context) (problem *yamldoc.Problem) {
	if r.Chart == "" && r.Path == "" && len(r.spec.Sources) > 0 {
		return nil // It only lends its files to another source.
	}
	if r.Chart == "" {
		r.root, problem = checkout(r.env, r.RepoURL, r.at("repoURL"))
	}
	if r.Chart != "" || problem != nil && strings.HasPrefix(r.RepoURL, "oci://") {
		r.root = manifest.Path{}
		return r.renderChart(ctx)
	} else if problem != nil {
		return problem
	}
	var inside bool
	switch r.folder, inside = render.Inside(r.root, r.Path); {
	case strings.Contains(r.Path, "${"):
		return yamldoc.Problemf(r.at("path"), "the path has a variable that has not been substituted; render the file first, as with envsubst")
	case !inside:
		return yamldoc.Denialf(r.at("path"), "the path is a link that leads out of the repository; move its target in")
	case !r.folder.IsFolder():
		message, meant := render.Missing(r.root, r.Path)
		r.out.Meant = meant
		return yamldoc.Denialf(r.at("path"), "%s", message)
	}
	if problem := r.mergeOverrides(); problem != nil {
		return problem
	}
	return r.renderFolder(ctx)
}

// renderFolder uses the tool that the source has options for, or else the one that the folder has a file for.
func (r *rendering) renderFolder(ctx context.Context) *yamldoc.Problem {
	tools := slices.DeleteFunc([]bool{r.Directory != nil, r.Kustomize != nil, r.Helm != nil, r.Plugin != nil}, func(isSet bool) bool { return !isSet })
	switch {
	case len(tools) > 1:
		return yamldoc.Denialf(r.at("path"), "a source has only one of directory, kustomize, helm and plugin; remove the others")
	case r.Plugin != nil:
		return yamldoc.Problemf(r.at("plugin"), "uses a plugin, and no program is run; pipe its output into `usher check -`, and pass this file to --exclude")
	case r.Kustomize != nil || len(tools) == 0 && kustomize.HasKustomization(r.folder):
		return r.renderKustomization(ctx)
	case r.Helm != nil || len(tools) == 0 && r.folder.Join("Chart.yaml").IsFile():
		return r.renderChart(ctx)
	}
	return r.renderDirectory()
}

// mergeOverrides applies the files by which a folder changes the options of the sources that deploy it.
func (r *rendering) mergeOverrides() *yamldoc.Problem {
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + r.object.Name + ".yaml"} {
		file, ok := r.fileIn(r.root, r.Path+"/"+name)
		if !ok {
			continue
		}
		values, problem := render.FirstValues(render.FileValues(file))
		if problem != nil || !values.Exists() {
			return problem
		}
		patch, _ := values.JSON()           // A patch that is not JSON fails below.
		before, _ := json.Marshal(r.source) // It was decoded from JSON.
		after, err := jsonpatch.MergePatch(before, patch)
		var merged source
		if err != nil || json.Unmarshal(after, &merged) != nil {
			return yamldoc.Denialf(values.Location(), "does not hold the options of a source; correct it")
		}
		r.Directory, r.Kustomize, r.Helm, r.Plugin = merged.Directory, merged.Kustomize, merged.Helm, merged.Plugin
	}
	return nil
}

// fileIn returns a file of a repository, if it has one, and notes its use.
func (r *rendering) fileIn(root manifest.Path, name string) (manifest.Path, bool) {
	p, inside := render.Inside(root, name)
	if !inside || !p.IsFile() {
		return p, false
	}
	r.out.Used = append(r.out.Used, p)
	return p, true
}

// expand substitutes Argo CD's build environment. The revision is not known before the merge, so a made-up one stands for it.
func (r *rendering) expand(text string) string {
	const revision = "abcdef0123456789abcdef0123456789abcdef01"
	return os.Expand(text, func(name string) string {
		return map[string]string{
			"$": "$", "ARGOCD_APP_NAME": r.object.Name, "ARGOCD_APP_NAMESPACE": r.spec.Destination.Namespace, "ARGOCD_APP_PROJECT_NAME": r.spec.Project,
			"ARGOCD_APP_REVISION": revision, "ARGOCD_APP_REVISION_SHORT": revision[:7], "ARGOCD_APP_REVISION_SHORT_8": revision[:8],
			"ARGOCD_APP_SOURCE_REPO_URL": r.RepoURL, "ARGOCD_APP_SOURCE_PATH": r.Path, "ARGOCD_APP_SOURCE_TARGET_REVISION": r.TargetRevision,
		}[name]
	})
}
