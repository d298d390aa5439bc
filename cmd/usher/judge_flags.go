package main

import (
	"errors"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// judgeFlags are those that check and audit share.
type judgeFlags struct {
	kubeconfigFlags
	admissionFlags

	format   string
	reports  reportFiles
	policies []string
	user     string
	groups   []string
}

// bind comes after the command's own --namespace.
func (f *judgeFlags) bind(cmd *cobra.Command, policiesUsage, userUsage string) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.policies, "policies", "p", nil, "file or folder of "+policiesUsage+" (repeatable)")
	flags.StringVar(&f.user, "as", "", userUsage)
	flags.StringArrayVar(&f.groups, "as-group", nil, "group of that user (repeatable)")
	cobra.CheckErr(cmd.MarkFlagFilename("policies"))
	bindFormat(cmd, &f.format, report.FormatNames())
	flags.Var(&f.reports, "report", "also write the report to a file, as in sarif=usher.sarif (repeatable)")
	f.kubeconfigFlags.bind(flags)
	f.admissionFlags.bind(flags)
	f.completeCluster(cmd)
}

func (f *judgeFlags) validate() error {
	if len(f.groups) > 0 && f.user == "" {
		return errors.New("--as-group needs --as")
	}
	return report.CheckFormat(f.format)
}

// requester is nil without --as.
func (f *judgeFlags) requester() *authenticationv1.UserInfo {
	if f.user == "" {
		return nil
	}
	return check.User(f.user, f.groups)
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
