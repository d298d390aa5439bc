package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	proxycontroller "github.com/usher-k8s/usher/controllers/proxy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/cli/status"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

func newStatusCommand() *cobra.Command {
	var f viewFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show budgets and their holders, GPUs, members, and what each request, proxy and Work waits for",
		Long: `Show how full the budgets, GPU classes and members are, who holds each budget, and what each
ProvisioningRequest, Proxy, ProxyPool and Work is waiting for. With -n it keeps to the budgets that select
that namespace, and to its holders. It only reads, and leaves out with a note what you may not list.`,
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
	c, namespace, err := f.newClient()
	if err != nil {
		return err
	}
	options := status.Options{Namespace: namespace, Narrow: f.namespace != "" && !f.allNamespaces, Now: time.Now()}
	options.ExemptNamespaces, options.ExemptionsAssumed = exemptNamespaces(cmd.Context(), c)
	s, err := status.Read(cmd.Context(), c, options)
	if err != nil {
		return err
	}
	for _, text := range s.Notes() {
		note(cmd, text)
	}
	out := cmd.OutOrStdout()
	if f.format == "json" {
		return writeJSON(out, s)
	}
	return s.WriteText(out, terminal.PainterFor(out), options.Now)
}

// exemptNamespaces returns those of the cluster's Usher, or else assumes the defaults.
func exemptNamespaces(ctx context.Context, c client.Reader) (names []string, assumed bool) {
	var f admissionFlags
	f.adoptExemptions(ctx, c)
	names, assumed = f.exemptNamespaces, len(f.exemptNamespaces) == 0
	if assumed {
		names = []string{defaultNamespace, defaultReservationNamespace, proxycontroller.DefaultPodNamespace}
	}
	return review.Exemptions{Namespaces: names}.AllNamespaces(), assumed
}
