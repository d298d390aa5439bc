package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/offline/revision"
)

// commandLine is what the user typed, before the configuration file added to it.
type commandLine struct {
	flags map[string][]string
	paths []string
}

func commandLineOf(flags *pflag.FlagSet, paths []string) commandLine {
	line := commandLine{map[string][]string{}, paths}
	flags.Visit(func(flag *pflag.Flag) {
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			line.flags[flag.Name] = slices.Clone(list.GetSlice())
		} else if flag.Name != "report" {
			line.flags[flag.Name] = []string{flag.Value.String()}
		}
	})
	return line
}

// checkChange judges what has changed since --base.
func (f *checkFlags) checkChange(ctx context.Context, line commandLine, paths []string, s session) (*report.Report, error) {
	tree, err := revision.Export(ctx, f.base, paths)
	if err != nil {
		return nil, fmt.Errorf("--base %s: %w", f.base, err)
	}
	defer tree.Close()
	isGone := func(path string) bool {
		_, err := os.Lstat(path)
		return err != nil && tree.Has(path)
	}
	inWorkTree := func(paths []string) []string { return slices.DeleteFunc(slices.Clone(paths), isGone) }

	options, err := f.withContext(ctx, s, s.workTree)
	if err != nil {
		return nil, err
	}
	input, err := f.readInput(ctx, inWorkTree(paths), options, s)
	if err != nil {
		return nil, err
	}

	base := &check.Base{Ref: f.base, Commit: tree.Commit, Files: tree}
	former, formerPaths, differs := f.flagsAtBase(tree, line)
	formerSession := s
	if differs {
		base.Configuration = f.config.path
		if formerSession.options, err = former.options(ctx); err != nil {
			return nil, err
		}
	}
	if base.Options, err = former.withContext(ctx, formerSession, s.atBase(tree)); err != nil {
		return nil, err
	}
	if differs {
		if base.Reread, err = former.readInput(ctx, inWorkTree(slices.Concat(formerPaths, paths)), base.Options, s); err != nil {
			return nil, err
		}
	}
	// A folder that the file named, and that the change has renamed, still has the base's objects.
	paths = append(slices.Clone(paths), slices.DeleteFunc(formerPaths, func(path string) bool { return !isGone(path) })...)
	if base.Input, err = f.readBase(ctx, tree, paths, options, base.Options.Context, s); err != nil {
		return nil, err
	}
	return check.RunChange(ctx, input, options, base)
}

// readBase reads the base's copy of the paths as readInput does the work tree's.
func (f *checkFlags) readBase(ctx context.Context, tree *revision.Tree, paths []string, o check.Options, authority []manifest.Entry, s session) (*manifest.Input, error) {
	o.Context = authority
	return tree.Read(paths, f.exclude, func(paths, exclude []string) (*manifest.Input, error) {
		inCopy := *f
		inCopy.exclude = exclude
		return inCopy.readInput(ctx, paths, o, s)
	})
}

// atBase reads a path of --policies or --schemas in the base's copy. One that is not the repository's is the same on both
// sides, and one that the base lacks has nothing.
func (s session) atBase(tree *revision.Tree) pathReader {
	return func(ctx context.Context, path string, o manifest.Options) (*manifest.Input, error) {
		if !tree.Tracks(path) {
			return s.workTree(ctx, path, o)
		} else if !tree.Has(path) {
			return nil, nil
		}
		input, err := tree.Read([]string{path}, o.Exclude, func(paths, exclude []string) (*manifest.Input, error) {
			o.Exclude = exclude
			return manifest.Read(ctx, paths, o)
		})
		if err != nil || len(input.Entries) == 0 {
			return nil, err
		}
		return input, nil
	}
}

// flagsAtBase returns the flags and paths that the same command line had at the base, and whether the change alters
// them. If the base's file is of no use, or there was none, the base is checked as the change is.
func (f *checkFlags) flagsAtBase(tree *revision.Tree, line commandLine) (_ *checkFlags, _ []string, differs bool) {
	former := &checkFlags{}
	flags := former.command().Flags()
	for name, values := range line.flags {
		if setFlag(flags, name, values) != nil {
			return f, nil, false
		}
	}
	former.config.locate = func(path string) string {
		if tree.Tracks(path) {
			return tree.Path(path)
		}
		return path
	}
	formerPaths, err := former.config.apply(flags, line.paths)
	isSame := slices.Equal(former.config.verdictSettings, f.config.verdictSettings)
	if err != nil || isSame || former.config.path == "" && len(line.paths) == 0 || former.validate(formerPaths) != nil {
		return f, nil, false
	}
	if f.config.path == "" {
		f.config.path = former.config.path
	}
	return former, formerPaths, true
}
