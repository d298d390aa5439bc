package main

import (
	"github.com/spf13/cobra"

	"github.com/usher-k8s/usher/internal/egress/provider/local"
)

func newLocalProxyCommand() *cobra.Command {
	return &cobra.Command{
		Use:          local.Subcommand,
		Short:        "Run one instance of the Local proxy provider",
		Hidden:       true,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE:         func(cmd *cobra.Command, _ []string) error { return local.Serve(cmd.Context()) },
	}
}
