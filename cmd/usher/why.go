package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/cli/why"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

func newWhyCommand() *cobra.Command {
	var f viewFlags
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Say what a workload, pod, request or Work waits for, and who holds it",
		Long: `Say what a workload, pod, ProvisioningRequest or Work waits for, and who holds that: a budget, a
ResourceQuota, an older request or gang, capacity, a scheduling gate or Kueue.

KIND is a plural, singular or short name, with or without its group, as for kubectl get. It only
reads, and leaves out with a note what you may not read. The exit status is 0 if it could tell,
whether or not the object waits, and 2 if it could not.`,
		Example: `  usher why job/train -n team-a
  usher why provreq/training -o json | jq '.waits[].holders'`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return showWhy(cmd, &f, args) },
	}
	f.bindNamespace(cmd, "namespace of the object")
	bindFormat(cmd, &f.format, f.formats())
	return cmd
}

func showWhy(cmd *cobra.Command, f *viewFlags, args []string) error {
	// As in kubectl, the kind and the name may also be two arguments.
	words := strings.Split(strings.Join(args, "/"), "/")
	if len(words) != 2 || words[0] == "" || words[1] == "" {
		return errors.New("name one object as KIND/NAME, such as job/train")
	}
	c, namespace, err := f.newClient()
	if err != nil {
		return err
	}
	subject, err := findSubject(cmd.Context(), f, words[0], client.ObjectKey{Namespace: namespace, Name: words[1]})
	if err != nil {
		return err
	}
	cluster := why.Cluster{Reader: c, Mapper: c.RESTMapper()}
	cluster.ExemptNamespaces, cluster.ExemptionsAssumed = exemptNamespaces(cmd.Context(), c)
	answer, err := why.Explain(cmd.Context(), cluster, subject)
	if err != nil {
		return err
	}
	for _, text := range answer.Notes {
		note(cmd, text)
	}
	if out := cmd.OutOrStdout(); f.format == "json" {
		err = writeJSON(out, answer)
	} else {
		err = answer.WriteText(out, terminal.PainterFor(out))
	}
	if err == nil && answer.State == why.Unknown {
		return exitError(exitUndecided)
	}
	return err
}

func findSubject(ctx context.Context, f *viewFlags, word string, key client.ObjectKey) (why.Subject, error) {
	catalog, err := f.discover(ctx)
	if err != nil {
		return why.Subject{}, err
	}
	found, err := catalog.Resolve([]string{word})
	if err != nil {
		return why.Subject{}, err
	} else if len(found) != 1 {
		return why.Subject{}, fmt.Errorf("%q stands for several kinds; name one, such as job", word)
	}
	kind := found[0]
	return why.Subject{Kind: schema.GroupVersionKind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}, Resource: kind.Name, Key: key}, nil
}
