package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher-k8s/usher/internal/cli/usage"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

type usageFlags struct {
	viewFlags

	by, period, budget string
}

func newUsageCommand() *cobra.Command {
	f := usageFlags{viewFlags: viewFlags{moreFormats: []string{"csv", "focus"}}}
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Report who used how many GPU-hours, and what they cost",
		Long: `Report the resource-hours of a period, with those that were reserved and idle shown apart, and
their cost where a GPUClass has a price. It shows every namespace if you may list
ClusterUsageRecords, and otherwise your own. It only reads.`,
		Example: `  usher usage
  usher usage -n team-a --by workload
  usher usage --period last-month --by namespace -o csv
  usher usage --period 2027-01..2027-03 --budget team-a -o focus`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.bind(cmd)
	cmd.Flags().Lookup("namespace").Usage = "namespace to show (default all if you may read them, or else the context's)"
	cmd.Flags().StringVar(&f.by, "by", usage.ByBudget, "what a line is for: "+strings.Join(usage.Groupings, ", "))
	cmd.Flags().StringVar(&f.period, "period", usage.Current, "current (each budget's own), this-month, last-month, 2027-01, 2027-01-31, or a range such as 2027-01..2027-03")
	cmd.Flags().StringVar(&f.budget, "budget", "", "the one Budget to show, which may have been deleted")
	for flag, words := range map[string][]string{"by": usage.Groupings, "period": {usage.Current, usage.ThisMonth, usage.LastMonth}, "budget": nil} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
	}
	return cmd
}

func (f *usageFlags) run(cmd *cobra.Command) error {
	period, err := usage.ParsePeriod(f.period)
	switch {
	case err != nil:
		return fmt.Errorf("--period: %w", err)
	case !slices.Contains(usage.Groupings, f.by):
		return fmt.Errorf("--by is %q; use one of %s", f.by, strings.Join(usage.Groupings, ", "))
	case f.format == "focus" && cmd.Flags().Changed("by"):
		return fmt.Errorf("-o focus has a row for each workload and day; leave out --by %s, or use -o csv", f.by)
	}
	c, namespace, err := f.newClient()
	if err != nil {
		return err
	}
	report, err := usage.Read(cmd.Context(), c, usage.Options{
		By: f.by, Period: period, Budget: f.budget, Namespace: namespace, Narrow: f.namespace != "" && !f.allNamespaces,
		Itemized: f.format == "focus", Now: time.Now(),
	})
	if err != nil {
		return err
	}
	return f.write(cmd, report)
}

func (f *usageFlags) write(cmd *cobra.Command, report *usage.Report) error {
	notes := report.Notes
	if slices.Contains(f.moreFormats, f.format) { // These have no place for it.
		notes = slices.Concat(notes, report.Coverage())
	}
	for _, text := range notes {
		note(cmd, text)
	}
	out := cmd.OutOrStdout()
	switch f.format {
	case "json":
		return writeJSON(out, report)
	case "csv":
		return report.WriteCSV(out)
	case "focus":
		return report.WriteFOCUS(out)
	}
	return report.WriteText(out, terminal.PainterFor(out))
}
