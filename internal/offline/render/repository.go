package render

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// BootstrapSource is the name of the source that has a cluster's own repository, as Flux installs it.
const BootstrapSource = "flux-system"

// repository is a folder, if it is taken for the root of the repository that the files below it are in.
type repository struct {
	root  manifest.Path
	isGit bool
	// remotes are its normalized URLs. If isNamed, the files refer to it by one of them.
	remotes sets.Set[string]
	isNamed bool
	// bootstrapped are the URLs of the sources named BootstrapSource.
	bootstrapped sets.Set[string]
	// found counts, for each source and URL that the files name, the paths in it that exist here.
	found map[string]int
	// likeliest is the source or URL that they name most, if one of its paths at least starts with a folder that is here.
	likeliest string
	// isStream is set for standard input, which may come from anywhere.
	isStream bool
}

// repositories has a function for each folder that returns its *repository.
type repositories struct{ sync.Map }

// repositoryOf returns the repository of a part: the git checkout around it. If there is none, or none of the paths that
// the files name is in it, it is the folder that has the most of them.
func (h *hints) repositoryOf(p *manifest.Part) *repository {
	here, start := manifest.Named("."), p.Path
	if p.Renderer() != nil {
		start = p.Join("_")
	} else if !p.IsFile() {
		start = here.Join("_")
	}
	var best *repository
	for _, folder := range ancestors(start) {
		r := h.repositoryAt(folder)
		if best == nil || r.score() > best.score() || r.isGit && (r.isNamed || r.score() > 0 || best.score() == 0) ||
			best.score() == 0 && folder.Real == here.Real {
			best = r
		}
		if r.isGit {
			break
		}
	}
	chosen := *cmp.Or(best, h.repositoryAt(start.Parent()))
	chosen.isStream = p.Renderer() == nil && !p.IsFile()
	return &chosen
}

func (h *hints) repositoryAt(folder manifest.Path) *repository {
	load, _ := h.repositories.LoadOrStore(folder.Real, sync.OnceValue(func() *repository {
		r := &repository{root: folder, isGit: folder.IsCheckout(), found: map[string]int{}, bootstrapped: sets.New[string]()}
		if r.isGit {
			r.remotes = remotesOf(folder)
		}
		r.weigh(h.below[folder.Real])
		return r
	}))
	return load.(func() *repository)()
}

func (r *repository) weigh(files []*hintFile) {
	uses, started := map[string]int{}, map[string]bool{}
	for _, f := range files {
		for _, hint := range f.hints {
			r.isNamed = r.isNamed || r.remotes.Has(normalizeURL(hint.URL))
			if hint.Source == BootstrapSource && hint.URL != "" {
				r.bootstrapped.Insert(normalizeURL(hint.URL))
			}
			key, name := cmp.Or(hint.Source, normalizeURL(hint.URL)), cleanPath(hint.Path)
			if name == "" {
				continue
			}
			first, _, _ := strings.Cut(name, "/")
			if uses[key]++; r.root.Join(name).IsFolder() {
				r.found[key]++
			}
			started[key] = started[key] || r.root.Join(first).IsFolder()
		}
	}
	for key := range started {
		if started[key] && cmp.Or(cmp.Compare(uses[key], uses[r.likeliest]), cmp.Compare(r.likeliest, key)) > 0 {
			r.likeliest = key
		}
	}
}

func (r *repository) score() (paths int) {
	for _, count := range r.found {
		paths += count
	}
	return paths
}

// is reports whether a source is this repository. Its remotes decide, if the files use one, and next the URL that Flux
// was bootstrapped from. Otherwise a source is taken for it if its paths are here.
// One that the input does not define has to be the likeliest, or a misspelt name would do.
func (r *repository) is(source, url string) bool {
	url = normalizeURL(url)
	key := cmp.Or(source, url)
	switch {
	case r.remotes.Has(url):
		return true
	case url != "" && r.isNamed, r.isStream:
		return false
	case url != "" && len(r.bootstrapped) > 0:
		return source == BootstrapSource || r.bootstrapped.Has(url)
	}
	return source == BootstrapSource || key == r.likeliest && key != "" || url != "" && r.found[key] > 0
}

var remoteURL = regexp.MustCompile(`(?m)^\s*(?:push)?url\s*=\s*"?([^"\s]+)`)

// remotesOf reads a checkout's configuration. That of a linked work tree is in the main one.
func remotesOf(folder manifest.Path) sets.Set[string] {
	git := folder.Join(".git")
	if link, err := git.Read(); err == nil {
		git = folder.Join(filepath.FromSlash(strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:"))))
	}
	if common, err := git.Join("commondir").Read(); err == nil {
		git = git.Join(strings.TrimSpace(string(common)))
	}
	config, _ := git.Join("config").Read() // Without it there are no remotes.
	remotes := sets.New[string]()
	for _, match := range remoteURL.FindAllSubmatch(config, -1) {
		remotes.Insert(normalizeURL(string(match[1])))
	}
	return remotes
}

var urlParts = regexp.MustCompile(`^(?:[a-z+]+://)?(?:[^/]*@)?([^/:]*)(?::\d+/|[:/])?([^?#]*)`)

// normalizeURL gives the HTTPS and SSH addresses of a repository one form, which has no credentials.
func normalizeURL(url string) string {
	parts := urlParts.FindStringSubmatch(strings.ToLower(strings.TrimSpace(url)))
	name := strings.TrimSuffix(strings.Trim(parts[2], "/"), ".git")
	return strings.Join(slices.DeleteFunc([]string{parts[1], name}, func(s string) bool { return s == "" }), "/")
}

// NotCheckedOut says that a repository's files are not at hand, and how to name them.
func NotCheckedOut(url string) string {
	url = normalizeURL(url)
	return "the files of " + url + " are not here, and no repository is cloned; name their folder with --source " + url + "=FOLDER, or pass this file to --exclude"
}

// Pinned warns that a deployment gets another revision than the files at hand.
func Pinned(revision string) string {
	return fmt.Sprintf("deploys the revision %q, and is judged by the files as they are here", clip.To(60, revision))
}
