package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"

	"github.com/usher-k8s/usher/internal/cli/watch"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

type watchFlags struct {
	viewFlags

	selector  string
	watchOnly bool
}

func newWatchCommand() *cobra.Command {
	var f watchFlags
	cmd := &cobra.Command{
		Use:   "watch [KIND]...",
		Short: "Print a line for each add, modify and delete",
		Long: `Print a line for each add, modify and delete, with what changed in phase, conditions and numbers.

A KIND is a plural, singular, short name or category, as for kubectl get. Without one, it
watches Usher's kinds and ProvisioningRequests. After a lost connection it resumes, and reports
what changed meanwhile. It runs until it is interrupted.`,
		Example: `  usher watch -A
  usher watch -n team-a provreq pods
  usher watch budgets gpuclasses -l team=a
  usher watch proxies -A -o json | jq 'select(.phase.to == "Failed")'`,
		ValidArgsFunction: completeWith(func(ctx context.Context) ([]string, error) {
			catalog, err := f.discover(ctx)
			return catalog.Words(), err
		}),
		RunE: f.run,
	}
	cmd.Flags().BoolVar(&f.watchOnly, "watch-only", false, "leave out the objects that exist at the start")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "label selector, such as team=a or 'tier in (a,b)'")
	f.bind(cmd)
	return cmd
}

func (f *watchFlags) run(cmd *cobra.Command, args []string) error {
	if _, err := labels.Parse(f.selector); err != nil {
		return fmt.Errorf("--selector %q: %w", f.selector, err)
	}
	config, namespace, err := f.open()
	if err != nil {
		return err
	}
	catalog, err := f.discover(cmd.Context())
	if err != nil {
		return err
	}
	kinds, err := catalog.Resolve(args)
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	out, paint := cmd.OutOrStdout(), terminal.PainterFor(cmd.OutOrStdout())
	return watch.Run(cmd.Context(), client, watch.Options{
		Kinds: kinds, Namespace: namespace, Selector: f.selector, SkipExisting: f.watchOnly,
		Note: func(text string) { note(cmd, text) },
		Report: func(e *watch.Event) error {
			if f.format == "json" {
				return json.NewEncoder(out).Encode(e)
			}
			_, err := fmt.Fprintln(out, e.Line(paint))
			return err
		},
	})
}
