package controlplane

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	loopback    = "127.0.0.1"
	etcdDataDir = "etcd-data"
	// startTimeout allows for several control planes starting at once on two cores.
	startTimeout = 3 * time.Minute
)

func (c *ControlPlane) startEtcd(ctx context.Context) error {
	clientAddress, err := freeAddress()
	if err != nil {
		return err
	}
	peerAddress, err := freeAddress()
	if err != nil {
		return err
	}
	clientURL, peerURL := "http://"+clientAddress, "http://"+peerAddress
	err = c.run("etcd", map[string]string{
		"data-dir":                    c.path(etcdDataDir),
		"listen-client-urls":          clientURL,
		"advertise-client-urls":       clientURL,
		"listen-peer-urls":            peerURL,
		"initial-advertise-peer-urls": peerURL,
		"initial-cluster":             "default=" + peerURL,
		"unsafe-no-fsync":             "true",
	})
	if err != nil {
		return err
	}
	c.EtcdURL = clientURL
	return c.await(ctx, "etcd", func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", clientAddress)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (c *ControlPlane) startAPIServer(ctx context.Context, o Options) error {
	port, err := FreePort()
	if err != nil {
		return err
	}
	c.url = "https://" + net.JoinHostPort(loopback, strconv.Itoa(port))
	if err := c.writeServerKeys(); err != nil {
		return fmt.Errorf("writing the API server's keys: %w", err)
	}
	if err := c.connect(); err != nil {
		return fmt.Errorf("making the administrator's client: %w", err)
	}
	if err := c.run("kube-apiserver", c.apiServerFlags(port, o)); err != nil {
		return err
	}
	return c.awaitAPIServer(ctx)
}

// RestartAPIServer kills the API server, starts another in its place, and waits until that is ready.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	c.APIServer().Kill()
	p, err := StartProcess(c.APIServer().command)
	if err != nil {
		return err
	}
	c.processes[1] = p
	return c.awaitAPIServer(ctx)
}

// Etcd is the process of etcd.
func (c *ControlPlane) Etcd() *Process { return c.processes[0] }

// APIServer is the process of the API server.
func (c *ControlPlane) APIServer() *Process { return c.processes[1] }

func (c *ControlPlane) awaitAPIServer(ctx context.Context) error {
	api, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	return c.await(ctx, "the API server", func(ctx context.Context) error {
		if err := api.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		// The last of the system namespaces, which readiness does not wait for.
		return c.Client.Get(ctx, client.ObjectKey{Name: corev1.NamespaceDefault}, &corev1.Namespace{})
	})
}

func (c *ControlPlane) apiServerFlags(port int, o Options) map[string]string {
	flags := map[string]string{
		"etcd-servers":                     c.EtcdURL,
		"bind-address":                     loopback,
		"advertise-address":                loopback,
		"secure-port":                      strconv.Itoa(port),
		"endpoint-reconciler-type":         "none",
		"service-cluster-ip-range":         "10.0.0.0/24",
		"tls-cert-file":                    c.path(servingCertFile),
		"tls-private-key-file":             c.path(servingKeyFile),
		"client-ca-file":                   c.path(caFile),
		"service-account-issuer":           c.url,
		"service-account-key-file":         c.path(tokenKeyFile),
		"service-account-signing-key-file": c.path(tokenKeyFile),
		"authorization-mode":               "RBAC",
		"allow-privileged":                 "true",
	}
	maps.Copy(flags, o.APIServerFlags)
	return flags
}

func (c *ControlPlane) startScheduler(o Options) error {
	return c.run("kube-scheduler", c.clientFlags(o))
}

func (c *ControlPlane) startControllerManager(ctx context.Context, o Options) error {
	flags := c.clientFlags(o)
	// Node lifecycle is left out: with no kubelet it would mark every node unreachable.
	flags["controllers"] = strings.Join(append([]string{
		"garbagecollector", "namespace", "serviceaccount", "serviceaccount-token", "job", "deployment", "replicaset",
		"replicationcontroller", "statefulset", "daemonset", "resourcequota", "clusterrole-aggregation", "resourceclaim-controller",
	}, o.MoreControllers...), ",")
	flags["service-account-private-key-file"] = c.path(tokenKeyFile)
	if err := c.run("kube-controller-manager", flags); err != nil {
		return err
	}
	return c.await(ctx, "the controller manager", func(ctx context.Context) error {
		key := client.ObjectKey{Namespace: corev1.NamespaceDefault, Name: "default"}
		return c.Client.Get(ctx, key, &corev1.ServiceAccount{})
	})
}

// clientFlags are the flags that the scheduler and the controller manager share.
func (c *ControlPlane) clientFlags(o Options) map[string]string {
	flags := map[string]string{"kubeconfig": c.Kubeconfig, "bind-address": loopback, "secure-port": "0", "leader-elect": "false"}
	if !o.DefaultRates {
		flags["kube-api-qps"], flags["kube-api-burst"] = "1000", "2000"
	}
	return flags
}

func (c *ControlPlane) run(name string, flags map[string]string) error {
	path, err := Binary(name)
	if err != nil {
		return err
	}
	var args []string
	for _, key := range slices.Sorted(maps.Keys(flags)) {
		args = append(args, "--"+key+"="+flags[key])
	}
	p, err := StartProcess(Command{Path: path, Args: args, Env: serverEnv(), Log: c.path(name + ".log")})
	if err != nil {
		return err
	}
	c.processes = append(c.processes, p)
	return nil
}

// serverEnv has the servers of a test spend memory to save time. Those of a benchmark or the demo run as real ones do.
func serverEnv() []string {
	if benchmarks := flag.Lookup("test.bench"); benchmarks == nil || benchmarks.Value.String() != "" {
		return nil
	}
	return []string{"GOGC=300"}
}

// await polls until check passes, and gives up at once when a process has crashed.
func (c *ControlPlane) await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		for _, p := range c.processes {
			if p.Exited() { // Stop adds its log to the error.
				return fmt.Errorf("waiting for %s: %s exited", what, p.name)
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, errors.Join(ctx.Err(), err))
		case <-ticker.C:
		}
	}
}
