package kustomize

import (
	"errors"
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

var (
	// remoteFile covers what kustomize downloads wherever it expects a file.
	remoteFile = regexp.MustCompile(`^(?:https?:|[a-z][a-z0-9+.-]*://)`)
	// remoteFolder covers what it also clones with git wherever a folder may stand.
	remoteFolder = regexp.MustCompile(`^(?:git::|github\.com[/:]|[a-z][a-z0-9-]*@.*[/:])`)
)

// references follows what a kustomization refers to. It has a case for each place where
// kustomize loads something; a module upgrade that adds one must add it here.
type references struct {
	*loader
	owner *kustomization
	// locate finds a reference's text in the file that has it.
	locate func(text string) yamldoc.Location
}

func (r *references) followSpec() {
	spec := &r.owner.spec
	for _, name := range slices.Concat(spec.Resources, spec.Components) {
		if f, _ := r.fileOrFolder(name); f != nil {
			r.owner.resources = append(r.owner.resources, f)
		}
	}
	for _, name := range slices.Concat(spec.Crds, spec.Configurations, []string{spec.OpenAPI["path"]}) {
		r.yamlFile(name)
	}
	for _, g := range spec.ConfigMapGenerator {
		r.generatorInputs(g.KvPairSources)
	}
	for _, g := range spec.SecretGenerator {
		r.generatorInputs(g.KvPairSources)
	}
	r.mergePatches(spec.PatchesStrategicMerge)                            //nolint:staticcheck // Users' files still have it.
	for _, p := range slices.Concat(spec.Patches, spec.PatchesJson6902) { //nolint:staticcheck // Users' files still have it.
		r.patch(p.Path, p.Patch, p.Target)
	}
	for _, replacement := range spec.Replacements {
		r.yamlFile(replacement.Path)
	}
	for _, entry := range slices.Concat(spec.Generators, spec.Transformers, spec.Validators) {
		r.plugin(entry)
	}
	if len(spec.HelmCharts) > 0 {
		r.refuse("helmCharts", "uses a Helm chart, and no program is run", " --enable-helm")
	}
}

func (r *references) fail(text, message string) {
	r.owner.problems = append(r.owner.problems, yamldoc.Denialf(r.locate(text), "%s", message))
}

// giveUp is for what Usher does not do, and kustomize might.
func (r *references) giveUp(text, message string) {
	r.owner.problems = append(r.owner.problems, yamldoc.Problemf(r.locate(text), "%s", message))
}

func (r *references) refuse(text, cause, flags string) {
	r.giveUp(text, cause+"; pipe the build in: `kustomize build"+flags+" "+r.owner.dir.Name+" | usher check -`")
}

func (r *references) isRemote(name string, patterns ...*regexp.Regexp) bool {
	lower := strings.ToLower(strings.TrimSpace(name))
	remote := slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(lower) })
	if remote {
		r.refuse(name, "refers to a remote file or repository, and nothing is downloaded", "")
	}
	return remote
}

// anyFile returns the file at name, or nil if name is empty or has a problem.
func (r *references) anyFile(name string) *inputFile {
	if name == "" || r.isRemote(name, remoteFile) {
		return nil
	}
	f := r.file(r.owner.dir.Join(name))
	switch {
	case errors.Is(f.err, fs.ErrNotExist):
		r.fail(name, "refers to a file or folder that does not exist; correct the path")
	case errors.Is(f.err, errOutside):
		r.fail(name, "refers to a file or folder outside the repository; move it in")
	case f.err != nil:
		r.owner.problems = append(r.owner.problems, manifest.Unreadable(f.Name, f.err))
	default:
		r.owner.inputs = append(r.owner.inputs, f)
		return f
	}
	return nil
}

func (r *references) yamlFile(name string) *inputFile {
	f := r.anyFile(name)
	if f == nil {
		return nil
	}
	if problem := yamldoc.CheckLimits(f.Name, f.data); problem != nil {
		r.owner.problems = append(r.owner.problems, problem)
		return nil
	}
	return f
}

func (r *references) fileOrFolder(name string) (*inputFile, *kustomization) {
	if r.isRemote(name, remoteFile, remoteFolder) {
		return nil, nil
	}
	dir, err := r.resolve(r.owner.dir.Join(name))
	if err != nil || !dir.IsFolder() {
		return r.yamlFile(name), nil
	}
	if len(kustomizationFiles(dir)) == 0 {
		r.fail(name, "refers to a folder that has no kustomization file; add one, or list the folder's files")
		return nil, nil
	}
	child := r.load(dir)
	if child.loading {
		r.fail(name, "kustomizations include each other in a cycle; remove this reference")
		return nil, nil
	}
	r.owner.children = append(r.owner.children, child)
	r.owner.builds += child.builds
	return nil, child
}

func (r *references) generatorInputs(sources types.KvPairSources) {
	for _, entry := range sources.FileSources {
		name := entry
		if _, path, hasKey := strings.Cut(entry, "="); hasKey && !remoteFile.MatchString(entry) {
			name = path
		}
		keyed := references{r.loader, r.owner, func(string) yamldoc.Location { return r.locate(entry) }}
		keyed.anyFile(name)
	}
	for _, name := range sources.EnvSources {
		r.anyFile(name)
	}
	r.anyFile(sources.EnvSource)
}

func (r *references) mergePatches(entries []types.PatchStrategicMerge) {
	for _, entry := range entries {
		text := string(entry)
		if r.isRemote(text, remoteFile) || !r.withinLimits(text) {
			continue
		}
		if _, err := readResources([]byte(text)); err == nil {
			r.patch("", text, nil)
		} else {
			r.patch(text, "", nil)
		}
	}
}

func (r *references) patch(name, inline string, target *types.Selector) {
	if f := r.yamlFile(name); f != nil {
		r.owner.patches = append(r.owner.patches, filePatches(f, target)...)
	}
	if inline != "" && r.withinLimits(inline) {
		r.owner.patches = append(r.owner.patches, inlinePatches(r.owner.document, inline, target)...)
	}
}

func (r *references) withinLimits(inline string) bool {
	problem := yamldoc.CheckLimits("", []byte(inline))
	if problem != nil {
		r.giveUp(inline, problem.Message)
	}
	return problem == nil
}

// plugin checks an entry of generators, transformers or validators: settings, or a path to some.
func (r *references) plugin(entry string) {
	if r.isRemote(entry, remoteFile, remoteFolder) || !r.withinLimits(entry) {
		return
	}
	// Paths in the settings are relative to the owner, wherever the settings are kept.
	inner := references{r.loader, r.owner, func(string) yamldoc.Location { return r.locate(entry) }}
	if settings, err := readResources([]byte(entry)); err == nil {
		inner.pluginSettings(settings)
		return
	}
	var files []*inputFile
	if f, folder := r.fileOrFolder(entry); f != nil {
		files = append(files, f)
	} else if folder != nil {
		for _, k := range folder.tree() {
			if !onlyListsResources(k.spec) {
				// A patch could turn a path in the settings into a URL.
				r.refuse(entry, "builds the settings of plugins, so what they would load cannot be checked first", "")
			}
			files = append(files, k.resources...)
		}
	}
	for _, f := range files {
		settings, err := readResources(f.data)
		if err != nil {
			r.fail(entry, "refers to plugin settings that are not valid; "+r.owner.detailsHint())
		}
		inner.pluginSettings(settings)
	}
}

func onlyListsResources(spec types.Kustomization) bool {
	spec.TypeMeta, spec.MetaData, spec.Resources = types.TypeMeta{}, nil, nil
	return reflect.ValueOf(spec).IsZero()
}

// builtinSettings has the fields of kustomize's built-in plugins that load or embed YAML.
type builtinSettings struct {
	types.KvPairSources `json:",inline"`
	Path                string                      `json:"path"`
	Paths               []types.PatchStrategicMerge `json:"paths"`
	Patch               string                      `json:"patch"`
	Patches             string                      `json:"patches"`
	JSONOp              string                      `json:"jsonOp"`
	Target              *types.Selector             `json:"target"`
	TargetFilePath      string                      `json:"targetFilePath"`
	Replacements        []types.ReplacementField    `json:"replacements"`
}

func (r *references) pluginSettings(all []*resource.Resource) {
	for _, plugin := range all {
		var settings builtinSettings
		text, err := plugin.AsYAML()
		if err == nil {
			err = kubeyaml.Unmarshal(text, &settings)
		}
		switch {
		case plugin.GetApiVersion() != "builtin":
			r.refuse("", "uses a plugin, and no program is run", " --enable-alpha-plugins")
		case plugin.GetKind() == "HelmChartInflationGenerator":
			r.refuse("", "uses a Helm chart, and no program is run", " --enable-helm")
		case err != nil:
			r.fail("", "refers to plugin settings that are not valid; "+r.owner.detailsHint())
		default:
			r.builtin(settings)
		}
	}
}

func (r *references) builtin(settings builtinSettings) {
	r.generatorInputs(settings.KvPairSources)
	r.mergePatches(settings.Paths)
	r.patch(settings.Path, settings.Patch, settings.Target)
	r.patch("", settings.Patches, nil)
	r.patch("", settings.JSONOp, settings.Target)
	r.yamlFile(settings.TargetFilePath)
	for _, replacement := range settings.Replacements {
		r.yamlFile(replacement.Path)
	}
}

// readResources reads objects with kustomize's own code, so that both see the same.
func readResources(data []byte) (resources []*resource.Resource, err error) {
	defer recoverAs(&err)
	return provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes(data)
}
