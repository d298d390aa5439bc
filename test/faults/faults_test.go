package faults

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/harness"
)

func TestRotations(t *testing.T) {
	t.Parallel()
	in := install(t, harness.Namespace, "--set", "extraArgs={--ca-lifetime=30s,--certificate-lifetime=30s}")
	tr := in.startTraffic()
	// The API server verifies a certificate only on a new connection, and makes those for a webhook
	// whose CA bundle has changed. These handshakes leave no moment out.
	var shaking sync.WaitGroup
	t.Cleanup(shaking.Wait)
	shaking.Go(func() { wait.UntilWithContext(t.Context(), in.shakeHands, pace) })

	seen := map[string]map[string]bool{"ca.key": {}, corev1.TLSCertKey: {}}
	for rotations := 1; rotations <= 5; rotations++ {
		in.eventually(func(ctx context.Context) error {
			var secret corev1.Secret
			in.must(in.Client.Get(ctx, client.ObjectKey{Namespace: in.namespace, Name: "usher-webhook-tls"}, &secret))
			for key, values := range seen {
				values[string(secret.Data[key])] = true
			}
			if cas, leaves := len(seen["ca.key"]), len(seen[corev1.TLSCertKey]); min(cas, leaves) <= rotations {
				return fmt.Errorf("there have been %d CAs and %d leaves", cas, leaves)
			}
			return nil
		})
	}
	tr.wantFailuresOnly("five rotations", window{})
}

// shakeHands verifies each replica by the CA bundle that the API server has.
func (in *installation) shakeHands(ctx context.Context) {
	var configuration admissionregistrationv1.ValidatingWebhookConfiguration
	for _, p := range in.webhooks {
		err := in.Client.Get(ctx, client.ObjectKey{Name: "usher"}, &configuration)
		if err == nil {
			dialer := tls.Dialer{Config: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "usher-webhooks." + in.namespace + ".svc"}}
			dialer.Config.RootCAs.AppendCertsFromPEM(configuration.Webhooks[0].ClientConfig.CABundle)
			var connection net.Conn
			if connection, err = dialer.DialContext(ctx, "tcp", p.webhook); err == nil {
				err = connection.Close()
			}
		}
		if err != nil && ctx.Err() == nil {
			in.Errorf("a handshake failed: %v", err)
		}
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	in := install(t, harness.Namespace)
	tr := in.startTraffic()

	for _, pods := range [][]*pod{in.webhooks, in.controllers} {
		for i, old := range pods {
			pods[i] = old.replacement()
			old.terminate()
		}
	}
	tr.wantFailuresOnly("a rolling restart", window{})

	for i := range 100 {
		edited := harness.Object(t, "", sizePolicy(fmt.Sprint("edit ", i)))
		// Every other edit moves the policy to another webhook of the configuration.
		if i%2 == 0 {
			edited = harness.Object(t, "", strings.Replace(sizePolicy(fmt.Sprint("edit ", i)), "{matchLabels: {team: a}}", "{matchExpressions: [{key: team, operator: Exists}]}", 1))
		}
		in.must(in.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(edited), client.FieldOwner("kubectl"), client.ForceOwnership))
		in.WaitForPolicy(t, "size", v1alpha1.ReasonEnforced)
	}
	tr.wantFailuresOnly("100 edits of a policy", window{})

	for i, victim := range in.webhooks {
		killed := during(func() {
			victim.Kill()
			in.service.drop(victim.webhook)
		})
		tr.wantFailuresOnly("kill -9 of a replica", killed)
		in.webhooks[i] = victim.replacement()
	}

	leader := in.leader()
	in.controllers[leader].Kill()
	in.controllers[leader] = in.controllers[leader].replacement()
	tr.wantFailuresOnly("kill -9 of the leader", window{})
	in.awaitControllers()
	tr.wantFailuresOnly("the change of leader", window{})

	tr.wantFailuresOnly("a restart of the API server", during(func() { in.must(in.RestartAPIServer(t.Context())) }))
	tr.wantFailuresOnly("a pause of etcd", during(func() {
		in.must(in.Etcd().Signal(syscall.SIGSTOP))
		<-time.After(10 * time.Second)
		in.must(in.Etcd().Signal(syscall.SIGCONT))
		in.Run(t, "", "get", "--raw", "/readyz")
	}))
	in.awaitControllers()
	for _, p := range in.pods() {
		p.wantAlive()
	}

	down := during(func() {
		for _, p := range in.pods() {
			p.Kill()
		}
		tr.flow()
		for _, pods := range [][]*pod{in.webhooks, in.controllers} {
			for i, old := range pods {
				pods[i] = old.replacement()
			}
		}
	})
	down.spares = []string{unmatched, compliantPod, complete}
	if tr.wantFailuresOnly("all replicas down", down) == 0 {
		t.Error("with no replica, what policies match was not refused")
	}
}

// leader is the index of the controllers' pod that has taken the lease.
func (in *installation) leader() (index int) {
	in.Helper()
	in.eventually(func(context.Context) error {
		for index = range in.controllers {
			if strings.Contains(strings.ToLower(in.controllers[index].Output()), "successfully acquired lease") {
				return nil
			}
		}
		return fmt.Errorf("none of %d pods leads", len(in.controllers))
	})
	return index
}

// awaitControllers waits until some pod reconciles, which after a leader's death takes its lease.
func (in *installation) awaitControllers() {
	in.Helper()
	in.Run(in, sizePolicy(fmt.Sprint("at ", time.Now().UnixNano())), "apply", "--server-side", "--force-conflicts", "-f", "-")
	generation := in.Run(in, "", "get", "policy.usher.dev/size", "-o", "jsonpath={.metadata.generation}")
	in.Run(in, "", "wait", "policy.usher.dev/size", "--timeout=2m", "--for=jsonpath={.status.observedGeneration}="+generation)
	in.WaitForPolicy(in, "size", v1alpha1.ReasonEnforced)
}
