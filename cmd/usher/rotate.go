package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher-k8s/usher/internal/cli/rotate"
)

type rotateFlags struct {
	viewFlags

	wait    bool
	timeout time.Duration
}

func newRotateCommand() *cobra.Command {
	f := rotateFlags{viewFlags: viewFlags{format: "text"}}
	cmd := &cobra.Command{
		Use:   "rotate (proxy/NAME | proxypool/NAME)",
		Short: "Give a proxy or a pool new instances behind the same login",
		Long: `Give a proxy or a pool new instances behind the same login.

A pool replaces its Managed members a few at a time, drains each one first, and keeps its URL.
One member can be named as a proxy. A proxy that is in no pool is down until its new instance
runs, and on a cloud it gets a new address.`,
		Example: `  usher rotate -n team-a proxypool/crawlers --wait
  usher rotate -n team-a proxy/crawler`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeWith(f.targets),
		RunE:              f.run,
	}
	f.bindNamespace(cmd, "namespace of the proxy or the pool")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "return once the new instances are ready and the old ones are gone")
	cmd.Flags().DurationVar(&f.timeout, "timeout", time.Hour, "how long --wait waits")
	return cmd
}

func (f *rotateFlags) targets(ctx context.Context) ([]string, error) {
	c, namespace, err := f.newClient()
	if err != nil {
		return nil, err
	}
	return rotate.Targets(ctx, c, namespace)
}

func (f *rotateFlags) run(cmd *cobra.Command, args []string) error {
	c, namespace, err := f.newClient()
	if err != nil {
		return err
	}
	target, err := rotate.Target(namespace, args[0])
	if err != nil {
		return err
	}
	outlook, err := rotate.Request(cmd.Context(), c, target, time.Now())
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), outlook); err != nil || !f.wait {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	if err := rotate.Wait(ctx, c, target, 500*time.Millisecond); err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "done")
	return err
}
