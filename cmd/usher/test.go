package main

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/policytest"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

type testFlags struct {
	admission       admissionFlags
	requireCoverage bool
	pattern, format string
}

func newTestCommand() *cobra.Command {
	var f testFlags
	cmd := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run policies' tests",
		Long: `Run the tests in the named files, and in each NAME.test.yaml under the named folders.

A test is a request with the verdict, rules and mutated fields that are expected of it. The
exit status is 0 if all pass, 1 if one fails, and 2 if a test file cannot be used.`,
		Example: `  usher test config/policies
  usher test --run 'exec|attach' -o junit policies`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	cmd.Flags().BoolVar(&f.requireCoverage, "require-coverage", false, "fail if there is a rule that no test breaks")
	cmd.Flags().StringVar(&f.pattern, "run", "", "run only the tests whose names match this regular expression")
	bindFormat(cmd, &f.format, []string{"text", "junit"})
	f.admission.bind(cmd.Flags())
	return cmd
}

func (f *testFlags) options(cmd *cobra.Command) (o policytest.Options, err error) {
	switch {
	case f.format != "text" && f.format != "junit":
		return o, fmt.Errorf("--output is %q; use text or junit", f.format)
	case f.pattern != "" && f.requireCoverage:
		return o, errors.New("--require-coverage needs all the tests; leave out --run")
	case f.pattern != "":
		if o.Only, err = regexp.Compile(f.pattern); err != nil {
			return o, fmt.Errorf("--run: %w", err)
		}
	}
	o.Settings, o.Renderers = f.admission.settings(), renderers(cmd.Context(), check.Options{}, chartFlags{}.newCache())
	return o, nil
}

func (f *testFlags) run(cmd *cobra.Command, paths []string) error {
	delayCollection()
	options, err := f.options(cmd)
	if err != nil {
		return err
	}
	outcome, err := policytest.Run(cmd.Context(), paths, options)
	if err != nil {
		return err
	}
	if out := cmd.OutOrStdout(); f.format == "junit" {
		err = outcome.WriteJUnit(out, f.requireCoverage)
	} else {
		err = outcome.Write(out, terminal.PainterFor(out))
	}
	switch {
	case err != nil:
		return err
	case len(outcome.Errors) > 0:
		return exitError(exitUndecided)
	case len(outcome.Failures) > 0, f.requireCoverage && len(outcome.Untested) > 0:
		return exitError(exitDenied)
	}
	return nil
}
