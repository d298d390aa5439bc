// Usher is admission control for capacity on Kubernetes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
	_ "time/tzdata" // The image has no time zones, and policies name them.

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/usher-k8s/usher/internal/egress/provider/local"
)

// The exit statuses, beside 0 for success.
const (
	exitDenied    = 1
	exitUndecided = 2
)

// exitError ends the program with a status, once a command has said why.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the program at once.
	context.AfterFunc(ctx, stop)

	// Only the servers have a log. Other commands say what went wrong themselves.
	klog.SetLogger(logr.Discard())

	root := asInvoked(newRootCommand(), os.Args)
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) {
		// The servers have their own ways to stop.
		if cmd.Name() != "serve" && cmd.Name() != gatewayCommand && cmd.Name() != local.Subcommand {
			go exitSoonAfter(ctx)
		}
	}
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exitError](err); ok {
		return int(status)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		return exitUndecided
	}
	return 0
}

// exitSoonAfter ends the program if it outlasts a signal, in a step that cannot be interrupted.
func exitSoonAfter(ctx context.Context) {
	const timeToCleanUp = 2 * time.Second
	<-ctx.Done()
	time.Sleep(timeToCleanUp)
	fmt.Fprintln(os.Stderr, "error: interrupted")
	os.Exit(exitUndecided)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "usher",
		Short:         "Admission control for capacity on Kubernetes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newServeCommand(), newGatewayCommand(), newCheckCommand(), newTestCommand(), newImportCommand(), newAuditCommand(),
		newStatusCommand(), newUsageCommand(), newWhyCommand(), newWatchCommand(), newRotateCommand(), newJoinCommand(), newVersionCommand(), newLocalProxyCommand())
	return root
}

// kubectl runs the first name for `kubectl usher`, and the second to complete it.
const (
	pluginProgram    = "kubectl-usher"
	completerProgram = "kubectl_complete-usher"
)

// asInvoked fits the command to the name under which the program was started, args[0].
func asInvoked(root *cobra.Command, args []string) *cobra.Command {
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(args[0])), ".exe") {
	case pluginProgram:
		root.SetArgs(args[1:])
	case completerProgram:
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	default:
		return root
	}
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl usher"}
	// kubectl's own completion script covers a plugin.
	root.CompletionOptions.DisableDefaultCmd = true
	invocation := regexp.MustCompile(`(?m)(^ *|\| )usher `)
	for _, cmd := range root.Commands() {
		cmd.Example = invocation.ReplaceAllString(cmd.Example, "${1}kubectl usher ")
	}
	return root
}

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
