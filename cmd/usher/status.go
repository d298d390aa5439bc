package main

import (
	"encoding/json"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/cli/status"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

func newStatusCommand() *cobra.Command {
	var f viewFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show budgets, GPUs, and what each request, proxy and Work waits for",
		Long: `Show how full the budgets and GPU classes are, and what each ProvisioningRequest, Proxy
and Work is waiting for. It only reads, and leaves out with a note what you may not list.`,
		Example: `  usher status -n team-a
  usher status -A -o json | jq '.requests[] | select(.waitingFor)'`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return showStatus(cmd, &f) },
	}
	f.bind(cmd)
	return cmd
}

func showStatus(cmd *cobra.Command, f *viewFlags) error {
	config, namespace, err := f.open()
	if err != nil {
		return err
	}
	config.Timeout = time.Minute
	c, err := client.New(config, client.Options{Scheme: kinds.Scheme()})
	if err != nil {
		return err
	}
	s, err := status.Read(cmd.Context(), c, namespace)
	if err != nil {
		return err
	}
	for _, text := range s.Notes() {
		note(cmd, text)
	}
	out := cmd.OutOrStdout()
	if f.format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(s)
	}
	return s.WriteText(out, terminal.PainterFor(out), time.Now())
}
