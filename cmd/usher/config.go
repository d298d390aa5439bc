package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/clip"
	"github.com/usher-k8s/usher/internal/text/suggest"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

const (
	configName = ".usher.yaml"
	// pathsKey holds the command's arguments. Every other key is the name of a flag.
	pathsKey = "paths"
)

// A pull request can edit the file, so it is trusted less than the command line.
var (
	// commandLineOnly are the flags that use the caller's credentials or network, write files, stand in for charts or
	// repositories, or choose the file itself or the revision whose findings are old.
	commandLineOnly = []string{"cluster", "kubeconfig", "context", "report", "pull", "cache-dir", "source", "config", "base", "help"}
	// authorityFlags say what the objects are judged by. Beside one on the command line, the file may set only harmlessFlags.
	authorityFlags = []string{"policies", "cluster"}
	// harmlessFlags cannot turn a failure into a pass. Any flag that is not listed is taken to be able to.
	harmlessFlags = []string{"output", "require-schemas", "explain"}
)

// configFile gives a command's flags their values from a file.
type configFile struct {
	path string
	// notes say what became of the file's settings.
	notes []string
	// verdictSettings are those that were used and can change a verdict, in order.
	verdictSettings []string
	// locate, if set, says where a path is on the disk.
	locate func(path string) string
}

func (c *configFile) onDisk(path string) string {
	if c.locate == nil {
		return path
	}
	return c.locate(path)
}

func (c *configFile) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.path, "config", "", "file that holds these flags, or '' for none (default the nearest "+configName+" in the repository)")
	cobra.CheckErr(cmd.MarkFlagFilename("config", "yaml", "yml"))
}

// apply sets the flags that the command line left alone, and returns the paths to check.
func (c *configFile) apply(flags *pflag.FlagSet, paths []string) ([]string, error) {
	if !flags.Changed("config") {
		c.path = c.find()
	}
	if c.path == "" {
		return paths, nil
	}
	settings, err := readSettings(c.onDisk(c.path))
	if err != nil {
		return nil, err
	}
	authority := slices.IndexFunc(authorityFlags, flags.Changed)
	var used, ignored []string
	for _, s := range settings {
		values, err := c.valuesFor(flags, s)
		switch {
		case err != nil:
			return nil, s.errorf("%w", err)
		case len(values) == 0, flags.Changed(s.key), s.key == pathsKey && len(paths) > 0:
			continue
		case authority >= 0 && !slices.Contains(harmlessFlags, s.key):
			ignored = append(ignored, s.key)
			continue
		case s.key == pathsKey:
			paths = values
		default:
			if err := setFlag(flags, s.key, values); err != nil {
				return nil, s.errorf("%w", err)
			}
		}
		used = append(used, s.key+": "+clip.To(200, strings.Join(values, ", ")))
		if s.key != "output" && s.key != "explain" {
			c.verdictSettings = append(c.verdictSettings, fmt.Sprintf("%s %q", s.key, values))
		}
	}
	slices.Sort(c.verdictSettings)
	if len(used) > 0 {
		c.notes = append(c.notes, c.path+" sets "+strings.Join(used, "; "))
	}
	if len(ignored) > 0 {
		reason := fmt.Sprintf("%s may not set %s when the command line has --%s", c.path, strings.Join(ignored, ", "), authorityFlags[authority])
		if slices.Contains(ignored, pathsKey) {
			return nil, errors.New(reason + "; name the files or folders to check there too")
		}
		c.notes = append(c.notes, reason+", so that is ignored; give it there too")
	}
	return paths, nil
}

// valuesFor returns a setting as it would be typed in the working directory.
func (c *configFile) valuesFor(flags *pflag.FlagSet, s setting) ([]string, error) {
	flag := flags.Lookup(s.key)
	switch {
	case slices.Contains(commandLineOnly, s.key):
		return nil, fmt.Errorf("a pull request could change %q here; give --%s on the command line", s.key, s.key)
	case flag == nil && s.key != pathsKey:
		return nil, fmt.Errorf("unknown key %q%s", clip.To(64, s.key),
			cmp.Or(suggest.Hint(s.key, configKeys(flags)), "; the keys are paths and the flags in usher check --help"))
	}
	valueType, isList := "string", true
	if flag != nil {
		valueType = flag.Value.Type()
		_, isList = flag.Value.(pflag.SliceValue)
	}
	values, err := s.values(isList, strings.HasPrefix(valueType, "string"))
	for i, value := range values {
		if s.key == "exclude" {
			values[i] = c.rebaseGlob(value)
		} else if flag == nil || takesPath(flag) {
			values[i] = c.rebase(value)
		}
	}
	return values, err
}

func configKeys(flags *pflag.FlagSet) []string {
	keys := []string{pathsKey}
	flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(commandLineOnly, flag.Name) {
			keys = append(keys, flag.Name)
		}
	})
	return keys
}

// takesPath reports whether a flag is marked with MarkFlagFilename or MarkFlagDirname.
func takesPath(flag *pflag.Flag) bool {
	_, isFile := flag.Annotations[cobra.BashCompFilenameExt]
	_, isFolder := flag.Annotations[cobra.BashCompSubdirsInDir]
	return isFile || isFolder
}

func setFlag(flags *pflag.FlagSet, name string, values []string) error {
	for _, value := range values {
		if err := flags.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}

// rebase makes a path that is relative to the file relative to the working directory.
func (c *configFile) rebase(path string) string {
	if path == "-" || filepath.IsAbs(path) {
		return path
	}
	path = filepath.Join(filepath.Dir(c.path), path)
	dir := workingDirectory()
	if !filepath.IsAbs(path) {
		if shortest, err := filepath.Rel(dir, filepath.Join(dir, path)); err == nil {
			return shortest
		}
	}
	return path
}

// rebaseGlob leaves alone a pattern that matches at any depth, and keeps any other from becoming one.
func (c *configFile) rebaseGlob(glob string) string {
	if filepath.Dir(c.path) == "." || strings.HasPrefix(glob, "**/") || !strings.Contains(strings.TrimSuffix(glob, "/"), "/") {
		return glob
	}
	if glob = filepath.ToSlash(c.rebase(glob)); !strings.Contains(glob, "/") {
		return "./" + glob
	}
	return glob
}

// annotate says in the report what the file did, in place of listing it as a path that was skipped.
func (c *configFile) annotate(r *report.Report) {
	r.Notes = slices.Concat(c.notes, r.Notes)
	if c.path != "" {
		r.Skipped = slices.DeleteFunc(r.Skipped, func(skip manifest.Skip) bool { return filepath.Clean(skip.File) == filepath.Clean(c.path) })
	}
}

// annotateError adds what the file did to an error about flags, which the user may not have typed.
func (c *configFile) annotateError(err error) error {
	if len(c.notes) == 0 {
		return err
	}
	return fmt.Errorf("%w (%s)", err, terminal.Printable(strings.Join(c.notes, "; ")))
}

// find returns the nearest file from the working directory up to the root of its repository, or "".
// Outside a repository it looks no higher, where the file could be anyone's.
func (c *configFile) find() string {
	levels := 0
	if _, prefix := findRepository(); prefix != "." {
		levels = len(strings.Split(prefix, string(filepath.Separator)))
	}
	for level := range levels + 1 {
		path := strings.Repeat("../", level) + configName
		if _, err := os.Lstat(c.onDisk(path)); err == nil {
			return path
		}
	}
	return ""
}
