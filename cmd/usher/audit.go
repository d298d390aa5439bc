package main

import (
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

type auditFlags struct {
	judgeFlags

	only          string
	allNamespaces bool
}

func newAuditCommand() *cobra.Command {
	var f auditFlags
	cmd := &cobra.Command{
		Use:   "audit [--policies PATH]...",
		Short: "Judge what a cluster already stores",
		Long: `Judge the stored objects that the cluster's policies match, as they are, without new
defaults. It only reads. With --policies it previews those policies, which need not be installed.

The exit status is 0 if nothing would be denied, 1 if something would, and 2 if something
could not be decided.`,
		Example: `  usher audit
  usher audit --policies config/policies/pod-security-restricted.yaml -n team-a`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.only, "namespace", "n", "", "judge only the objects in this namespace")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "judge every namespace and the cluster-scoped objects, as without --namespace")
	f.bind(cmd, "policies to preview, with their parameters", "user whom rules see as the requester (default unknown)")
	return cmd
}

func (f *auditFlags) run(cmd *cobra.Command) error {
	if err := f.validate(); err != nil {
		return err
	}
	if f.allNamespaces {
		f.only = ""
	}
	ctx, progress := cmd.Context(), terminal.NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	options := check.Options{
		DefaultNamespace: f.only, KeepObjects: f.format == "yaml", User: f.requester(),
		Progress: func(done, _ int) { progress.Show("Judged %d objects", done) },
	}
	live, err := f.connect()
	if err != nil {
		return err
	}
	f.adoptExemptions(ctx, live)
	options.Settings = f.settings()
	if f.only != "" {
		if err := live.Get(ctx, client.ObjectKey{Name: f.only}, &corev1.Namespace{}); apierrors.IsNotFound(err) {
			return err
		}
	}
	if options.Context, err = readContext(ctx, f.policies, manifest.Options{Stdin: cmd.InOrStdin(), Renderers: renderers(ctx, options, chartFlags{}.newCache())}, readPath); err != nil {
		return err
	}
	result, err := check.Audit(ctx, live, f.only, options)
	if err != nil {
		return err
	}
	progress.Clear()
	return f.write(cmd, result)
}
