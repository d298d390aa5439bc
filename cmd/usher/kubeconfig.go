package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/paged"
	"github.com/usher-k8s/usher/internal/kube/pathsecret"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// kubeconfigFlags find a cluster as kubectl does.
type kubeconfigFlags struct {
	path, context string
}

func (f *kubeconfigFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&f.path, "kubeconfig", "", "path of the kubeconfig (default $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	flags.StringVar(&f.context, "context", "", "kubeconfig context to use")
}

func (f *kubeconfigFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context})
}

func (f *kubeconfigFlags) restConfig() (*rest.Config, error) {
	config, err := f.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; pass --kubeconfig or set KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	// The API server's priority and fairness does the limiting.
	config.QPS = -1
	config.UserAgent = "usher/" + version()
	config.Wrap(telemetry.Transport)
	config.Wrap(pathsecret.Transport)
	config.Wrap(paged.Transport)
	return config, nil
}

// commandConfig is for a command that has no log. Its requests have no time limit.
func (f *kubeconfigFlags) commandConfig() (*rest.Config, error) {
	config, err := f.restConfig()
	if err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NoWarnings{}
	log.SetLogger(logr.Discard())
	return config, nil
}

// connect returns an uncached view of the cluster, for a command that runs once.
func (f *kubeconfigFlags) connect() (*view.Live, error) {
	config, err := f.commandConfig()
	if err != nil {
		return nil, err
	}
	config.Timeout = time.Minute
	return view.NewLive(config, client.Options{Scheme: kinds.Scheme()})
}

// completeCluster completes a command's --context and --namespace.
func (f *kubeconfigFlags) completeCluster(cmd *cobra.Command) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("context", completeWith(func(context.Context) ([]string, error) {
		config, err := f.loader().RawConfig()
		return slices.Collect(maps.Keys(config.Contexts)), err
	})))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace", completeWith(func(ctx context.Context) (names []string, _ error) {
		config, err := f.commandConfig()
		if err != nil {
			return nil, err
		}
		c, err := metadata.NewForConfig(config)
		if err != nil {
			return nil, err
		}
		list, err := c.Resource(kinds.Namespaces.WithVersion("v1")).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, namespace := range list.Items {
			names = append(names, namespace.Name)
		}
		return names, nil
	})))
}

// completeWith offers the words that start with what is typed, and keeps no shell waiting long.
func completeWith(list func(context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		words, _ := list(ctx) // A shell has no place to show an error.
		words = slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, typed) || slices.Contains(args, word) })
		slices.Sort(words)
		return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
	}
}

func checkNamespace(name string) error {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return fmt.Errorf("--namespace %q: %s", name, strings.Join(problems, "; "))
	}
	return nil
}
