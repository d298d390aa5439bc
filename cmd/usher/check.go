package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

type checkFlags struct {
	judgeFlags

	config           configFile
	charts           chartFlags
	exclude          []string
	sources          []string
	schemas          []string
	requireSchemas   bool
	defaultNamespace string
	cluster          bool
	base             string
	explain          bool
}

func newCheckCommand() *cobra.Command { return new(checkFlags).command() }

func (f *checkFlags) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [--policies PATH]... PATH...",
		Short: "Judge manifests as the cluster would, before they are applied",
		Long: `Judge files, folders, kustomizations, charts or standard input (-) as a cluster with Usher would.
What Flux and Argo CD would deploy from them is rendered and judged too.

Policies, ValidatingAdmissionPolicies and MutatingAdmissionPolicies apply wherever they are
found. What --policies names is context, and gets no result of its own. The file .usher.yaml
can hold the flags, and the paths under the key paths.

The exit status is 0 if all is admitted, 1 if something is denied, and 2 if something could
not be decided.`,
		Example: `  usher check --policies platform/ apps/
  helm template my-chart | usher check --policies platform/ -
  usher check --base origin/main -o markdown --policies platform/ apps/
  usher check --cluster -o github apps/`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.exclude, "exclude", nil, "glob of files and folders to leave out, such as '**/testdata' (repeatable)")
	flags.StringArrayVar(&f.sources, "source", nil, "folder that has another repository which Flux or Argo CD deploys from, as URL=FOLDER (repeatable)")
	flags.StringVarP(&f.defaultNamespace, "namespace", "n", "", "namespace of the objects that name none (default the context's with --cluster, else default)")
	flags.StringArrayVar(&f.schemas, "schemas", nil, "file or folder of CRDs, for the kinds that have none elsewhere (repeatable)")
	cobra.CheckErr(cmd.MarkFlagFilename("schemas"))
	flags.BoolVar(&f.requireSchemas, "require-schemas", false, "leave an object undecided if its kind has no CRD")
	flags.BoolVar(&f.cluster, "cluster", false, "read what the files lack from the cluster, and judge what exists there as an update")
	flags.StringVar(&f.base, "base", "", "git revision, such as origin/main: judge what has changed since, and fail only on new findings")
	flags.BoolVar(&f.explain, "explain", false, "say which policies met each object, and why the others did not, in text or json")
	f.bind(cmd, "policies, bindings, parameters, CRDs, budgets and namespaces", "user who applies the objects (default you with --cluster, else unknown)")
	f.charts.bind(cmd)
	f.config.bind(cmd)
	return cmd
}

func (f *checkFlags) validate(paths []string) error {
	switch {
	case len(paths) == 0:
		return errors.New("name a file or a folder to check, or - for standard input")
	case slices.Contains(f.schemas, "-"):
		return errors.New("--schemas takes a file or a folder, and not standard input")
	case slices.Contains(paths, "-") && slices.Contains(f.policies, "-"):
		return errors.New("standard input can be read only once; give --policies or the objects as a file")
	case f.explain && !slices.ContainsFunc(append(reportFiles{{format: f.format}}, f.reports...), reportFile.hasExplanations):
		return errors.New("--explain is shown in text and json only; choose one with --output or --report")
	case !f.cluster && f.kubeconfigFlags != kubeconfigFlags{}:
		return errors.New("--kubeconfig and --context are used only with --cluster; add it, or leave them out")
	}
	return cmp.Or(checkNamespace(cmp.Or(f.defaultNamespace, metav1.NamespaceDefault)), f.judgeFlags.validate())
}

func (f *checkFlags) run(cmd *cobra.Command, paths []string) error {
	line := commandLineOf(cmd.Flags(), paths)
	paths, err := f.config.apply(cmd.Flags(), paths)
	if err != nil {
		return err
	}
	if err := f.validate(paths); err != nil {
		return f.config.annotateError(err)
	}
	delayCollection()
	ctx, progress := cmd.Context(), terminal.NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	options, err := f.options(ctx)
	if err != nil {
		return err
	}
	options.Progress = func(done, total int) { progress.Show("Judged %d of %d objects", done, total) }

	s := session{options: options, read: manifest.Options{Stdin: cmd.InOrStdin()}, charts: f.charts.newCache(), inputs: map[string]*manifest.Input{}}
	s.read.Progress = func(files int) { progress.Show("Read %d files", files) }
	var result *report.Report
	if f.base != "" {
		result, err = f.checkChange(ctx, line, paths, s)
	} else {
		result, err = f.checkAll(ctx, paths, s)
	}
	if err != nil {
		return err
	}
	progress.Clear()
	f.config.annotate(result)
	return f.write(cmd, result)
}

func (f *checkFlags) checkAll(ctx context.Context, paths []string, s session) (*report.Report, error) {
	options, err := f.withContext(ctx, s, s.workTree)
	if err != nil {
		return nil, err
	}
	input, err := f.readInput(ctx, paths, options, s)
	if err != nil {
		return nil, err
	}
	return check.Run(ctx, input, options)
}

func (f *checkFlags) options(ctx context.Context) (check.Options, error) {
	options := check.Options{
		Settings: f.settings(), DefaultNamespace: cmp.Or(f.defaultNamespace, metav1.NamespaceDefault), RequireSchemas: f.requireSchemas,
		KeepObjects: f.format == "yaml", User: f.requester(), Explain: f.explain,
	}
	if !f.cluster {
		return options, nil
	}
	live, err := f.connect()
	if err != nil {
		return options, err
	}
	if f.defaultNamespace == "" {
		if options.DefaultNamespace, _, err = f.loader().Namespace(); err != nil {
			return options, fmt.Errorf("reading the context's namespace: %w", err)
		}
	}
	self, err := live.WhoAmI(ctx)
	options.User = cmp.Or(options.User, self)
	f.adoptExemptions(ctx, live)
	options.Cluster, options.Settings = live, f.settings()
	return options, err
}
