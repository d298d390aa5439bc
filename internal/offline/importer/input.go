package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/importer/gatekeeper"
	"github.com/usher-k8s/usher/internal/offline/importer/kyverno"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Input is what there is to import.
type Input struct {
	// Objects are the policies, and what bears on them: exceptions, parameters and CRDs.
	Objects []*manifest.Object
	Suites  []*source.Suite
	Notes   []string
}

// ReadOptions adjust Read.
type ReadOptions struct {
	Stdin   io.Reader
	Exclude []string
	// FindsNearbyTests also looks for tests in the folder of each file that is named.
	FindsNearbyTests bool
}

const kyvernoTestFolder = ".kyverno-test"

// testFolders hold copies of policies and exceptions that are not meant for any cluster.
var testFolders = []string{kyvernoTestFolder, ".chainsaw-test", ".kuttl-test"}

// policyVersion matches the first line of a policy.
var policyVersion = regexp.MustCompile(`(?m)^(- )?apiVersion: *["']?((policies\.)?kyverno\.io|(templates|constraints)\.gatekeeper\.sh|admissionregistration\.k8s\.io)/`)

// Read reads files, folders and "-". It fails on whatever it cannot read, since that may be a
// policy, or an exception to one.
func Read(ctx context.Context, paths []string, o ReadOptions) (*Input, error) {
	read, err := manifest.Read(ctx, paths, manifest.Options{Stdin: o.Stdin, Exclude: slices.Concat(o.Exclude, testFolders)})
	if err != nil {
		return nil, err
	}
	input := &Input{}
	isTest, err := input.findSuites(paths, o)
	if err != nil {
		return nil, err
	}
	var problems []error
	for _, entry := range read.Entries {
		if problem := entry.Problem; problem != nil && !isTest[source.RealPath(problem.File)] {
			problems = append(problems, fmt.Errorf("%s: %s", report.Position(problem.Location), problem.Message))
		} else if problem == nil && (slices.Contains(paths, entry.Object.File) || !isTest[source.RealPath(entry.Object.File)]) {
			input.Objects = append(input.Objects, entry.Object)
		}
	}
	for _, skipped := range read.Skipped {
		if name := filepath.Base(skipped.File); strings.HasPrefix(strings.ToLower(name), "kustomization") && changesObjects(skipped.File) {
			input.Notes = append(input.Notes, skipped.File+" was not built, so what it changes is not in the Policies; pipe `kubectl kustomize` to `usher import -`")
		} else if data, _ := source.ReadFile(skipped.File); policyVersion.Match(data) && !isTest[source.RealPath(skipped.File)] {
			problems = append(problems, fmt.Errorf("%s may hold a policy that was not read: %s", skipped.File, skipped.Reason))
		}
	}
	return input, errors.Join(problems...)
}

// changesObjects is false for a kustomization that only lists files.
func changesObjects(file string) bool {
	var fields map[string]any
	data, err := source.ReadFile(file)
	if err != nil || yaml.Unmarshal(data, &fields) != nil {
		return true
	}
	for name := range fields {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "resources"}, name) {
			return true
		}
	}
	return false
}

// findSuites reads the test files under paths, and returns the real paths of all files that belong to tests.
func (in *Input) findSuites(paths []string, o ReadOptions) (isTest map[string]bool, _ error) {
	excludes, err := manifest.NewExcludes(o.Exclude)
	if err != nil {
		return nil, err
	}
	isTest, seen := map[string]bool{}, map[string]bool{}
	for _, file := range candidates(paths, o.FindsNearbyTests) {
		path := source.RealPath(file)
		if seen[path] || excludes.Match(filepath.ToSlash(file)) {
			continue
		}
		seen[path] = true
		suite, err := readSuite(file)
		if err != nil {
			return nil, fmt.Errorf("%s is a test that cannot be read: %w", file, err)
		} else if suite == nil {
			continue
		}
		in.Suites, isTest[path] = append(in.Suites, suite), true
		for _, fixture := range suite.Fixtures {
			isTest[fixture] = true
		}
	}
	return isTest, nil
}

// candidates lists the files that may be tests. What cannot be listed is reported when the objects are read.
func candidates(paths []string, findsNearby bool) (files []string) {
	for _, root := range paths {
		info, err := os.Stat(root)
		switch {
		case root == "-" || err != nil:
		case info.IsDir():
			// The separator makes a link to a folder count as the folder.
			_ = filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.Name() == ".git" {
					return fs.SkipDir
				}
				files = append(files, path)
				return nil
			})
		case info.Mode().IsRegular():
			files = append(files, root)
			if !findsNearby {
				continue
			}
			for _, folder := range []string{filepath.Dir(root), filepath.Join(filepath.Dir(root), kyvernoTestFolder)} {
				entries, _ := os.ReadDir(folder)
				for _, entry := range entries {
					files = append(files, filepath.Join(folder, entry.Name()))
				}
			}
		}
	}
	return slices.DeleteFunc(files, func(file string) bool { return filepath.Ext(file) != ".yaml" && filepath.Ext(file) != ".yml" })
}

// readSuite returns nil for a file that is no test.
func readSuite(file string) (*source.Suite, error) {
	const maxSuiteBytes = 1 << 20
	data, _ := source.ReadFile(file) // What cannot be read is reported when the objects are.
	text, isKyvernoName := string(data), strings.HasPrefix(filepath.Base(file), "kyverno-test.")
	if len(data) == 0 || len(data) > maxSuiteBytes || !isKyvernoName && !strings.Contains(text, kyverno.SuiteGroup+"/") && !strings.Contains(text, gatekeeper.SuiteGroup+"/") {
		return nil, nil
	}
	var head struct{ APIVersion, Kind string }
	_ = yaml.Unmarshal(data, &head) // The engine's own reader says what is wrong with a test.
	switch group, _, _ := strings.Cut(head.APIVersion, "/"); {
	case isKyvernoName, group == kyverno.SuiteGroup && head.Kind == "Test":
		return kyverno.ReadSuite(file, data)
	case group == gatekeeper.SuiteGroup && head.Kind == "Suite":
		return gatekeeper.ReadSuite(file, data)
	}
	return nil, nil
}
