package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/usher-k8s/usher/internal/offline/importer"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

type importFlags struct {
	kubeconfigFlags
	admission admissionFlags

	cluster   bool
	outputDir string
	exclude   []string
}

func newImportCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import [PATH]...",
		Short: "Print other engines' policies as Policies",
		Long: `Convert the admission policies of Kubernetes, Kyverno and Gatekeeper into Policies. A PATH is a
file, a folder or - for standard input. It changes nothing in a cluster.

A policy keeps its meaning, or is left out whole. Standard error has the reasons, and the ways in which
Usher differs. The exit status is 0 if all were imported, 1 if one was left out, and 2 if the input
cannot be read.`,
		Example: `  usher import kyverno-policies > policies.yaml
  usher import gatekeeper-policies --output-dir policies
  usher import --cluster`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.cluster, "cluster", false, "import the cluster's policies; with a PATH, read only its CRDs")
	flags.StringVar(&f.outputDir, "output-dir", "", "write each policy and its tests to this folder, in which nothing is overwritten")
	flags.StringArrayVar(&f.exclude, "exclude", nil, "glob of files and folders to leave out")
	cobra.CheckErr(cmd.MarkFlagDirname("output-dir"))
	f.bind(flags)
	f.admission.bind(flags)
	return cmd
}

func (f *importFlags) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 && !f.cluster {
		return errors.New("name the files or folders to import, or - for standard input, or pass --cluster")
	}
	if !f.cluster && f.path+f.context != "" {
		return errors.New("--kubeconfig and --context need --cluster")
	}
	delayCollection()
	ctx := cmd.Context()
	input, err := importer.Read(ctx, paths, importer.ReadOptions{Stdin: cmd.InOrStdin(), Exclude: f.exclude, FindsNearbyTests: f.outputDir != ""})
	if err != nil {
		return err
	}
	if f.cluster {
		live, err := f.connect()
		if err != nil {
			return err
		}
		f.admission.adoptExemptions(ctx, live)
		if err := input.AddCluster(ctx, live, len(paths) == 0); err != nil {
			return err
		}
	}
	result, err := importer.Import(ctx, input, f.admission.settings())
	if err != nil {
		return err
	}
	return f.write(cmd, result)
}

func (f *importFlags) write(cmd *cobra.Command, result *importer.Result) (err error) {
	switch {
	case len(result.Policies) == 0:
		return errors.New("found no policy of Kubernetes, Kyverno or Gatekeeper; check the paths, and the apiVersion and kind of what they hold")
	case f.outputDir != "":
		err = result.WriteFolder(f.outputDir)
	default:
		err = result.Print(cmd.OutOrStdout())
	}
	if err != nil {
		return err
	}
	result.Explain(cmd.ErrOrStderr(), terminal.PainterFor(cmd.ErrOrStderr()))
	if len(result.Kept()) < len(result.Policies) {
		return exitError(exitDenied)
	}
	return nil
}
