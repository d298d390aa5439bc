package main

import (
	"github.com/spf13/cobra"

	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/policytest"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

func newTestCommand() *cobra.Command {
	var admission admissionFlags
	var requireCoverage bool
	cmd := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run policies' tests",
		Long: `Run the tests in the named files, and in each NAME.test.yaml under the named folders.

A test is an object with the verdict, rules and mutated fields that are expected of it. The
exit status is 0 if all pass, 1 if one fails, and 2 if a test file cannot be used.`,
		Example: "  usher test config/policies",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			delayCollection()
			outcome, err := policytest.Run(cmd.Context(), paths, admission.settings(), renderers(cmd.Context(), check.Options{}, chartFlags{}.newCache())...)
			if err != nil {
				return err
			}
			if err := outcome.Write(cmd.OutOrStdout(), terminal.PainterFor(cmd.OutOrStdout())); err != nil {
				return err
			}
			switch {
			case len(outcome.Errors) > 0:
				return exitError(exitUndecided)
			case len(outcome.Failures) > 0, requireCoverage && len(outcome.Untested) > 0:
				return exitError(exitDenied)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&requireCoverage, "require-coverage", false, "fail if there is a rule that no test breaks")
	admission.bind(cmd.Flags())
	return cmd
}
