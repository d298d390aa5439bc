package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

func bindFormat(cmd *cobra.Command, format *string, names []string) {
	cmd.Flags().StringVarP(format, "output", "o", "text", "format: "+strings.Join(names, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
}

// write prints a report, and returns its outcome as the exit status.
func (f *judgeFlags) write(cmd *cobra.Command, r *report.Report) error {
	out := cmd.OutOrStdout()
	options := report.Options{Version: version(), RepositoryPath: repositoryPaths()}
	if err := f.reports.write(r, options); err != nil {
		return err
	}
	options.Color = terminal.PainterFor(out)
	if err := report.Write(out, f.format, r, options); err != nil {
		return err
	}
	// The objects alone would not say why the command failed.
	if f.format == "yaml" {
		if err := report.Write(cmd.ErrOrStderr(), "text", r, report.Options{Color: terminal.PainterFor(cmd.ErrOrStderr())}); err != nil {
			return err
		}
	}
	if outcome := r.Outcome(); outcome != report.Admitted {
		return exitError(outcome)
	}
	return nil
}

// viewFlags are those of the commands that show a cluster. They choose it, and a namespace, as kubectl get does.
type viewFlags struct {
	kubeconfigFlags

	namespace     string
	allNamespaces bool
	format        string
	// moreFormats are those that the command has beside text and json.
	moreFormats []string
}

func (f *viewFlags) formats() []string { return append([]string{"text", "json"}, f.moreFormats...) }

func (f *viewFlags) bind(cmd *cobra.Command) {
	f.kubeconfigFlags.bind(cmd.Flags())
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "namespace to show (default the context's)")
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "show every namespace")
	f.completeCluster(cmd)
	bindFormat(cmd, &f.format, f.formats())
}

// open checks the flags. The namespace is empty for all of them.
func (f *viewFlags) open() (config *rest.Config, namespace string, err error) {
	if all := f.formats(); !slices.Contains(all, f.format) {
		return nil, "", fmt.Errorf("--output is %q; use %s or %s", f.format, strings.Join(all[:len(all)-1], ", "), all[len(all)-1])
	}
	config, err = f.commandConfig()
	switch {
	case err != nil:
		return nil, "", err
	case f.allNamespaces:
		return config, "", nil
	case f.namespace != "":
		return config, f.namespace, checkNamespace(f.namespace)
	}
	namespace, _, err = f.loader().Namespace()
	return config, namespace, err
}

// newClient is open, for a command that needs only a client.
func (f *viewFlags) newClient() (_ client.Client, namespace string, _ error) {
	config, namespace, err := f.open()
	if err != nil {
		return nil, "", err
	}
	config.Timeout = time.Minute
	c, err := client.New(config, client.Options{Scheme: kinds.Scheme()})
	return c, namespace, err
}

// note writes to standard error, so that the output stays fit for a program.
func note(cmd *cobra.Command, text string) {
	out := cmd.ErrOrStderr()
	fmt.Fprintf(out, "%s: %s\n", terminal.PainterFor(out).In(terminal.Cyan, "note"), terminal.Printable(text))
}
