package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/cli/watch"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// viewFlags are those of the commands that show a cluster. They choose it, and a namespace, as kubectl get does.
type viewFlags struct {
	kubeconfigFlags

	namespace     string
	allNamespaces bool
	format        string
	// moreFormats are those that the command has beside text and json.
	moreFormats []string
}

func (f *viewFlags) formats() []string { return append([]string{"text", "json"}, f.moreFormats...) }

func (f *viewFlags) bind(cmd *cobra.Command) {
	f.bindNamespace(cmd, "namespace to show")
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "show every namespace")
	bindFormat(cmd, &f.format, f.formats())
}

// bindNamespace binds only the flags that choose a cluster and one namespace.
func (f *viewFlags) bindNamespace(cmd *cobra.Command, usage string) {
	f.kubeconfigFlags.bind(cmd.Flags())
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", usage+" (default the context's)")
	f.completeCluster(cmd)
}

// open checks the flags. The namespace is empty for all of them.
func (f *viewFlags) open() (config *rest.Config, namespace string, err error) {
	if all := f.formats(); !slices.Contains(all, f.format) {
		return nil, "", fmt.Errorf("--output is %q; use %s or %s", f.format, strings.Join(all[:len(all)-1], ", "), all[len(all)-1])
	}
	config, err = f.commandConfig()
	switch {
	case err != nil:
		return nil, "", err
	case f.allNamespaces:
		return config, "", nil
	case f.namespace != "":
		return config, f.namespace, checkNamespace(f.namespace)
	}
	namespace, _, err = f.loader().Namespace()
	return config, namespace, err
}

// newClient is open, for a command that needs only a client.
func (f *viewFlags) newClient() (_ client.Client, namespace string, _ error) {
	config, namespace, err := f.open()
	if err != nil {
		return nil, "", err
	}
	config.Timeout = time.Minute
	c, err := client.New(config, client.Options{Scheme: kinds.Scheme()})
	return c, namespace, err
}

// discover lists the kinds that the cluster serves.
func (f *viewFlags) discover(ctx context.Context) (watch.Catalog, error) {
	config, err := f.commandConfig()
	if err != nil {
		return nil, err
	}
	config.Timeout = time.Minute
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return watch.Discover(ctx, api)
}
