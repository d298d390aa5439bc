package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/cli/join"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

type joinFlags struct {
	hub, member kubeconfigFlags
	options     join.Options

	kinds   []string
	caFile  string
	side    string
	timeout time.Duration
}

func newJoinCommand() *cobra.Command {
	var f joinFlags
	cmd := &cobra.Command{
		Use:   "join NAME --member-context CONTEXT",
		Short: "Make a cluster a member, to which Works can go",
		Long: `Make a cluster a member of the hub, which is the current context.

On the member it makes an account for the hub, the tenants' namespaces, and the rights of both. On the
hub it makes a Secret with the account's kubeconfig, and the MemberCluster. It then waits for Ready.
Run it again to add namespaces, kinds or labels: it takes nothing away, and changes only what it made.`,
		Example: `  usher join east --member-context east -n team-a,team-b --label region=us-east
  usher join east --member-context east --kind ingresses
  usher join east --member-context east -n team-a --dry-run --side member > member.yaml`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.run,
	}
	flags, o := cmd.Flags(), &f.options
	f.hub.bind(flags)
	flags.Lookup("context").Usage = "kubeconfig context of the hub (default the current one)"
	flags.StringVar(&f.member.context, "member-context", "", "kubeconfig context of the member")
	flags.StringVar(&f.member.path, "member-kubeconfig", "", "path of the member's kubeconfig, if it is not the hub's")
	flags.StringSliceVarP(&o.Tenants, "namespace", "n", nil, "namespaces of the hub whose Works may use the member")
	flags.StringToStringVar(&o.Labels, "label", nil, "labels of the MemberCluster, as key=value, by which a Work's placement selects it")
	flags.StringSliceVar(&f.kinds, "kind", nil, "further kinds that tenants may send, named as for kubectl get")
	flags.StringVar(&o.Given.Server, "server", "", "address at which the hub reaches the member (default that of the member's context)")
	flags.StringVar(&f.caFile, "certificate-authority", "", "file with the certificates that the hub is to trust there (default those of the member's context)")
	flags.StringVar(&o.Given.TLSServerName, "tls-server-name", "", "name in the member's certificate, if it is not the address's")
	flags.StringVar(&o.SystemNamespace, "system-namespace", defaultNamespace, "Usher's own namespace on the hub")
	flags.BoolVar(&o.DryRun, "dry-run", false, "write nothing, and print the objects as YAML")
	flags.StringVar(&f.side, "side", "", "with --dry-run, print only the objects of the member, or of the hub")
	flags.BoolVar(&o.SecretOnly, "secret-only", false, "make only the hub's Secret, which a dry run leaves out")
	flags.DurationVar(&f.timeout, "timeout", time.Minute, "how long to wait for the member's token, and for Ready")
	cmd.MarkFlagsOneRequired("member-context", "member-kubeconfig")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "secret-only")
	f.hub.completeCluster(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("member-context", completeWith(func(context.Context) ([]string, error) {
		config, err := f.memberKubeconfig().loader().RawConfig()
		return slices.Collect(maps.Keys(config.Contexts)), err
	})))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("side", cobra.FixedCompletions([]string{string(join.Member), string(join.Hub)}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (f *joinFlags) memberKubeconfig() *kubeconfigFlags {
	return &kubeconfigFlags{path: cmp.Or(f.member.path, f.hub.path), context: f.member.context}
}

func (f *joinFlags) run(cmd *cobra.Command, args []string) error {
	f.options.Name, f.options.HubIsExplicit = args[0], f.hub.context != ""
	if err := f.validate(); err != nil {
		return err
	}
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	hub, err := joinClient(&f.hub)
	if err != nil {
		return fmt.Errorf("for the hub, %w", err)
	}
	member, err := joinClient(f.memberKubeconfig())
	if err != nil {
		return fmt.Errorf("for the member, %w", err)
	}
	if err := f.describeMember(ctx); err != nil {
		return err
	}
	plan, err := join.NewPlan(ctx, hub, member, f.options)
	if err != nil {
		return err
	}
	for _, text := range plan.Notes {
		note(cmd, text)
	}
	switch {
	case f.options.DryRun:
		return plan.Print(out, join.Side(f.side), secretCommand(cmd, args[0]))
	case f.options.SecretOnly:
		return plan.ApplySecret(ctx, out, f.timeout)
	}
	return plan.Apply(ctx, out, f.timeout)
}

func (f *joinFlags) validate() (err error) {
	switch side := join.Side(f.side); {
	case f.member == (kubeconfigFlags{}):
		return errors.New("--member-context is empty; name one from kubectl config get-contexts")
	case side != "" && side != join.Member && side != join.Hub:
		return fmt.Errorf("--side is %q; use member or hub", f.side)
	case side != "" && !f.options.DryRun:
		return errors.New("--side chooses what a dry run prints; add --dry-run")
	case f.timeout <= 0:
		return errors.New("--timeout must be above zero, such as 1m")
	case f.caFile != "":
		if f.options.Given.CA, err = join.ReadCA(f.caFile); err != nil {
			return fmt.Errorf("--certificate-authority: %w", err)
		}
	}
	return f.options.Validate()
}

func joinClient(f *kubeconfigFlags) (client.Client, error) {
	config, err := f.commandConfig()
	if err != nil {
		return nil, err
	}
	config.Timeout = time.Minute
	return client.New(config, client.Options{Scheme: kinds.Scheme(), FieldOwner: "usher-join"})
}

// describeMember fills in the options that come from the member's context, and from the kinds that it serves.
func (f *joinFlags) describeMember(ctx context.Context) error {
	member := viewFlags{kubeconfigFlags: *f.memberKubeconfig()}
	config, err := member.commandConfig()
	if err != nil {
		return err
	}
	f.options.LocalIsUnverified = config.Insecure
	if f.options.Local, err = join.EndpointOf(config); err != nil {
		return fmt.Errorf("reading the server and the certificate authority of the member's context: %w", err)
	} else if len(f.kinds) == 0 {
		return nil
	}
	catalog, err := member.discover(ctx)
	if err != nil {
		return fmt.Errorf("on the member, %w", err)
	}
	f.options.Resources, err = join.Resources(catalog, f.kinds)
	return err
}

var plainWord = regexp.MustCompile(`^[-\w@%+=:,./]+$`)

// secretCommand is the command line that makes the hub's Secret, with those of a dry run's flags that bear on it.
func secretCommand(cmd *cobra.Command, name string) string {
	words := []string{cmd.CommandPath(), name}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.Type() != "string" || flag.Name == "side" {
			return
		}
		value := flag.Value.String()
		if !plainWord.MatchString(value) {
			value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
		}
		words = append(words, "--"+flag.Name, value)
	})
	return strings.Join(append(words, "--secret-only"), " ")
}
