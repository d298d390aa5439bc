package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/usher-k8s/usher/internal/egress/gateway"
)

const gatewayCommand = "gateway"

type gatewayFlags struct {
	kubeconfigFlags
	secret, address, metricsAddress string
	options                         gateway.Options
}

func newGatewayCommand() *cobra.Command {
	var f gatewayFlags
	cmd := &cobra.Command{
		Use:   gatewayCommand,
		Short: "Run the gateway of a pool of proxies",
		Long: `Run the gateway of a pool of proxies: one address that sends each request through a member.

Usher starts a gateway for each pool, so you need this command only to run one yourself.`,
		Example: "  usher gateway --config-file config.json --address 127.0.0.1:3128 --metrics-address 127.0.0.1:8080",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	f.kubeconfigFlags.bind(flags)
	flags.StringVar(&f.secret, "secret", "", "NAMESPACE/NAME of the Secret whose key "+gateway.ConfigKey+" is the configuration")
	flags.StringVar(&f.options.File, "config-file", "", "file with the configuration; with --secret, where to keep a copy for the next start")
	flags.StringVar(&f.address, "address", fmt.Sprint(":", gateway.Port), "address on which to serve the proxy")
	flags.StringVar(&f.metricsAddress, "metrics-address", fmt.Sprint(":", gateway.MetricsPort), "address on which to serve /metrics, /healthz and /readyz")
	flags.DurationVar(&f.options.ShutdownDelay, "shutdown-delay", 0, "how long to keep accepting connections, not ready, after SIGTERM")
	flags.DurationVar(&f.options.DrainTimeout, "drain-timeout", gateway.DefaultDrainTimeout, "how long open connections then have to finish")
	return cmd
}

func (f *gatewayFlags) run(ctx context.Context) (err error) {
	o := f.options
	if o.Log, err = newLogger("info"); err != nil {
		return err
	}
	if f.secret != "" {
		o.Secrets, o.SecretName, err = f.secrets()
	} else if o.File == "" {
		err = errors.New("the gateway has no configuration; give --secret or --config-file")
	}
	if err != nil {
		return err
	}
	if o.Clients, err = net.Listen("tcp", f.address); err != nil {
		return fmt.Errorf("--address: %w", err)
	}
	if o.Metrics, err = net.Listen("tcp", f.metricsAddress); err != nil {
		return errors.Join(fmt.Errorf("--metrics-address: %w", err), o.Clients.Close())
	}
	o.Log.Info("Starting a gateway", "version", version(), "address", o.Clients.Addr().String())
	return gateway.Run(ctx, o)
}

// secrets makes no request, so that a gateway starts while the API server is down.
func (f *gatewayFlags) secrets() (_ gateway.SecretWatcher, name string, _ error) {
	namespace, name, _ := strings.Cut(f.secret, "/")
	if namespace == "" || name == "" {
		return nil, "", fmt.Errorf("--secret is %q; write it as NAMESPACE/NAME", f.secret)
	}
	config, err := f.restConfig()
	if err != nil {
		return nil, "", err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, "", err
	}
	return core.Secrets(namespace), name, nil
}
