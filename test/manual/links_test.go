// Package manual checks that the README, the changelog and the pages under docs link to each other correctly.
package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

const index = "docs/README.md"

var (
	repository = os.DirFS("../..")

	fencedBlock = regexp.MustCompile("(?ms)^```.*?^```$")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func TestLinksResolve(t *testing.T) {
	for _, page := range append(manualPages(t), "README.md", "CHANGELOG.md") {
		for _, l := range brokenLinks(t, repository, page) {
			t.Errorf("%s links to %s, which does not exist", page, l)
		}
	}
}

func TestIndexListsEveryPage(t *testing.T) {
	listed := readLinks(t, repository, index)
	for _, page := range manualPages(t) {
		if page != index && !slices.Contains(listed, page) {
			t.Errorf("%s does not list %s", index, page)
		}
	}
}

func TestBrokenLinks(t *testing.T) {
	files := fstest.MapFS{
		"b.md": {Data: []byte("# `usher watch [KIND]...`\n```sh\n# A comment\n```\n")},
		"docs/a.md": {Data: []byte("# Top\n[1](#top) [2](../b.md#usher-watch-kind) [3](https://example.com) `x[0](y)`\n" +
			"[4](b.md) [5](#bottom) [6](../b.md#a-comment)\n")},
	}
	want := []string{"docs/b.md", "docs/a.md#bottom", "b.md#a-comment"}
	if diff := cmp.Diff(want, brokenLinks(t, files, "docs/a.md")); diff != "" {
		t.Errorf("broken links (-want +got):\n%s", diff)
	}
}

func manualPages(t *testing.T) (pages []string) {
	t.Helper()
	err := fs.WalkDir(repository, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	return pages
}

func brokenLinks(t *testing.T, files fs.FS, page string) (broken []string) {
	t.Helper()
	for _, link := range readLinks(t, files, page) {
		file, anchor, _ := strings.Cut(link, "#")
		if _, err := fs.Stat(files, file); err != nil || anchor != "" && !slices.Contains(readAnchors(t, files, file), anchor) {
			broken = append(broken, link)
		}
	}
	return broken
}

// readLinks returns the relative links of a page, as paths from the root of the repository.
func readLinks(t *testing.T, files fs.FS, page string) (links []string) {
	t.Helper()
	for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(readProse(t, files, page), ""), -1) {
		switch target := match[1]; {
		case strings.HasPrefix(target, "#"):
			links = append(links, page+target)
		case !strings.Contains(target, "://"):
			links = append(links, path.Join(path.Dir(page), target))
		}
	}
	return links
}

// readAnchors returns the anchors that GitHub gives to the headings of a page.
func readAnchors(t *testing.T, files fs.FS, page string) (anchors []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(readProse(t, files, page), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

// readProse returns a page without its blocks of code.
func readProse(t *testing.T, files fs.FS, page string) string {
	t.Helper()
	content, err := fs.ReadFile(files, page)
	if err != nil {
		t.Fatal(err)
	}
	return fencedBlock.ReplaceAllString(string(content), "")
}
