package render

import (
	"bytes"
	"context"
	"slices"

	"github.com/usher-k8s/usher/internal/kube/parallel"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// hintFile is a file that refers to repositories.
type hintFile struct {
	part  *manifest.Part
	file  manifest.Path
	hints []Hint
	// folders are the hints' paths, from the root of the file's repository.
	folders []manifest.Path
}

func (f *hintFile) leadsTo(p manifest.Path) bool {
	return slices.ContainsFunc(f.folders, func(folder manifest.Path) bool { return folder.Contains(p) })
}

// hints is what the files say as they are written. Only the order of reading and the guess at a repository rest on it.
type hints struct {
	files []*hintFile
	// below maps each folder to the files in and below it.
	below map[string][]*hintFile
	// starts are the parts to read first.
	starts map[*manifest.Part]bool
	// sources is Options.Sources, by normalized URL.
	sources      map[string]manifest.Path
	repositories repositories
}

func (h *hints) isStart(p *manifest.Part) bool { return h.starts[p] }

func (r *reading) findHints(ctx context.Context) *hints {
	h := &hints{below: map[string][]*hintFile{}, starts: map[*manifest.Part]bool{}, sources: map[string]manifest.Path{}}
	for url, folder := range r.Sources {
		h.sources[normalizeURL(url)] = manifest.Named(folder)
	}
	files := make([]*hintFile, len(r.reader.Parts))
	parallel.ForEach(ctx, len(files), func(i int) { files[i] = r.readHints(r.reader.Parts[i]) })
	h.files = slices.DeleteFunc(files, func(f *hintFile) bool { return f == nil })
	for _, f := range h.files {
		for _, folder := range ancestors(f.file) {
			h.below[folder.Real] = append(h.below[folder.Real], f)
		}
	}
	h.findStarts(r.reader)
	return h
}

func (r *reading) readHints(p *manifest.Part) *hintFile {
	if !p.IsFile() || len(r.Deployers) == 0 {
		return nil
	}
	data, _ := p.Read() // The error is reported when the part is read.
	if !slices.ContainsFunc(r.Deployers, func(d Deployer) bool { return bytes.Contains(data, []byte(d.Domain()+"/")) }) {
		return nil
	}
	f := &hintFile{part: p, file: p.Path}
	for _, entry := range manifest.Parse(p.Name, data).Entries {
		for _, deployer := range r.Deployers {
			if entry.Object != nil {
				f.hints = append(f.hints, deployer.Hints(entry.Object)...)
			}
		}
	}
	if len(f.hints) == 0 {
		return nil
	}
	return f
}

// findStarts picks the files that are in no folder which another file deploys, or the overlays that they are in.
func (h *hints) findStarts(reader *manifest.Reader) {
	deployedBy, overlays := map[string][]*hintFile{}, map[string]*manifest.Part{}
	for _, f := range h.files {
		root := h.repositoryOf(f.part).root
		for _, hint := range f.hints {
			if folder := root.Join(cleanPath(hint.Path)); hint.Path != "" {
				f.folders, deployedBy[folder.Real] = append(f.folders, folder), append(deployedBy[folder.Real], f)
			}
		}
	}
	for _, p := range reader.Parts {
		if p.Renderer() != nil && !isChart(p) {
			overlays[p.Real] = p
		}
	}
	for _, f := range h.files {
		above := ancestors(f.file)
		if slices.ContainsFunc(above, func(folder manifest.Path) bool {
			return slices.ContainsFunc(deployedBy[folder.Real], func(other *hintFile) bool { return other != f })
		}) {
			continue
		}
		h.starts[f.part] = true
		for _, folder := range above {
			if overlay := overlays[folder.Real]; overlay != nil && reader.IsRendered(f.part) {
				h.starts[overlay] = true
			}
		}
	}
}

// ancestors returns the folders above a path, the nearest first, without the root of the file system.
func ancestors(p manifest.Path) (folders []manifest.Path) {
	for p = p.Parent(); p.Parent().Real != p.Real; p = p.Parent() {
		folders = append(folders, p)
	}
	return folders
}
