package faults

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/pathsecret"
	"github.com/usher-k8s/usher/test/harness"
)

// call posts an empty review, for which a known caller gets status 400.
func (p *pod) call(transport http.RoundTripper, secret string) (status int) {
	p.in.Helper()
	request, err := http.NewRequestWithContext(p.in.Context(), http.MethodPost, "https://"+path.Join(p.webhook, "validate", secret), nil)
	p.in.must(err)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0
	}
	p.in.must(response.Body.Close())
	return response.StatusCode
}

func (in *installation) awaitRefused(secret string) {
	in.Helper()
	for _, p := range in.webhooks {
		in.eventually(func(context.Context) error {
			if status := p.call(unverified, secret); status != http.StatusForbidden {
				return fmt.Errorf("a replica still answers with status %d", status)
			}
			return nil
		})
	}
}

func (in *installation) awaitSecretOtherThan(old string) (secret string) {
	in.Helper()
	in.eventually(func(context.Context) error {
		if secret = in.PathSecret(in); secret == old || secret == "" {
			return errors.New("there is no new secret")
		}
		return nil
	})
	return secret
}

func (in *installation) awaitLeaderLog(text string) {
	in.Helper()
	in.eventually(func(context.Context) error {
		if !strings.Contains(in.controllers[in.leader()].Output(), text) {
			return fmt.Errorf("the leader has not logged %q", text)
		}
		return nil
	})
}

// listEndpoints does the EndpointSlice controller's part. Nothing dials the addresses.
func (in *installation) listEndpoints(pods ...string) {
	var endpoints []string
	for i, name := range pods {
		endpoints = append(endpoints, fmt.Sprintf("{addresses: [192.0.2.%d], conditions: {serving: true}, targetRef: {kind: Pod, name: %s}}", i+1, name))
	}
	in.Run(in, `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: replicas, labels: {kubernetes.io/service-name: usher-webhooks}},
  addressType: IPv4, endpoints: [`+strings.Join(endpoints, ", ")+"]}", "apply", "-n", in.namespace, "-f", "-")
}

func TestPathRotations(t *testing.T) {
	t.Parallel()
	in := install(t, harness.Namespace)
	tr, first := in.startTraffic(), in.AwaitRotation(t)
	backup := harness.Object(t, "", "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: usher}}")
	in.must(in.Client.Get(t.Context(), client.ObjectKeyFromObject(backup), backup))

	// With no leader, a new replica serves, and its request for a rotation waits.
	for _, p := range in.controllers {
		p.terminate()
	}
	old := in.webhooks[0]
	in.webhooks[0] = old.replacement()
	old.terminate()
	tr.wantFailuresOnly("a new replica with no leader", window{})
	in.listEndpoints(in.webhooks[0].name, in.webhooks[1].name, "silent")
	in.controllers = []*pod{in.controllers[0].replacement()}
	in.awaitLeaderLog("the pod silent has not said that it accepts the next path")
	if in.PathSecret(t) != first {
		t.Fatal("a path was published that a replica has not accepted")
	}
	in.listEndpoints(in.webhooks[0].name, in.webhooks[1].name)
	second := in.awaitSecretOtherThan(first)
	in.awaitRefused(first)
	tr.wantFailuresOnly("the rotation after a replica's start", window{})

	// The API server hangs up on a call that takes too long.
	connection, err := tls.Dial("tcp", in.webhooks[1].webhook, &tls.Config{InsecureSkipVerify: true})
	in.must(err)
	_, err = fmt.Fprintf(connection, "POST /validate/%s HTTP/1.1\r\nHost: usher\r\nContent-Length: 2\r\n\r\n{", second)
	in.must(errors.Join(err, connection.Close()))
	third := in.awaitSecretOtherThan(second)
	tr.wantFailuresOnly("the rotation after a call that was not answered", window{})

	in.helm("upgrade", "usher", chart, "--reuse-values")
	if in.PathSecret(t) != third {
		t.Error("an upgrade of the release changed the path")
	}
	in.restore(backup)
	in.awaitSecretOtherThan(first)
	in.awaitRefused(first)
	tr.wantFailuresOnly("a configuration from a backup", window{})
	in.wantNothingForbidden()
}

func (in *installation) restore(backup *unstructured.Unstructured) {
	in.eventually(func(ctx context.Context) error {
		live := backup.DeepCopy()
		in.must(in.Client.Get(ctx, client.ObjectKeyFromObject(live), live))
		backup.SetResourceVersion(live.GetResourceVersion())
		return in.Client.Update(ctx, backup)
	})
}

func TestASecretThatAnOutageGivesAway(t *testing.T) {
	t.Parallel()
	in := install(t, harness.Namespace, "--set", "logLevel=debug")
	namespace, token := in.addTeam(), in.metricsToken()
	secret, everyPod := in.AwaitRotation(t), in.pods()

	// A sync that replaces the configurations empties them.
	for _, kind := range []string{"Validating", "Mutating"} {
		in.Run(t, "{apiVersion: admissionregistration.k8s.io/v1, kind: "+kind+"WebhookConfiguration, metadata: {name: usher}}", "replace", "-f", "-")
	}
	if in.awaitSecretOtherThan("") != secret {
		t.Error("a sync changed the path")
	}
	in.awaitVerdict(namespace, true)

	// This policy is stored before the outage, and probed during it.
	for _, p := range in.controllers {
		p.terminate()
	}
	awaitUnpublished := func(want float64) {
		in.eventually(func(context.Context) error {
			if got := in.webhooks[0].metric(token, "usher_policies_unpublished"); got != want {
				return fmt.Errorf("a replica counts %v unpublished policies, want %v", got, want)
			}
			return nil
		})
	}
	in.Run(t, sizePolicy("edited"), "apply", "--server-side", "-f", "-")
	awaitUnpublished(1)
	for _, p := range in.webhooks {
		p.Kill()
		in.service.drop(p.webhook)
	}
	in.controllers = []*pod{in.controllers[0].replacement()}
	told := pathsecret.Find(in.Refused(t, hugeConfigMap, "create", "-n", namespace, "-f", "-"))
	if told != in.PathSecret(t) {
		t.Fatal("the API server no longer quotes the path, so this test shows nothing")
	}
	in.eventually(func(context.Context) error {
		if message := in.WaitForPolicy(t, "size", v1alpha1.ReasonRegistering).Message; !strings.Contains(message, "/probe/usher-key-***") {
			return fmt.Errorf("the policy says %q", message)
		}
		return nil
	})
	seen := in.Run(t, "", "get", "policies.usher.dev,budgets,events,leases", "-A", "-o", "yaml")

	for i, p := range in.webhooks {
		in.webhooks[i] = p.replacement()
	}
	in.awaitRefused(told)
	awaitUnpublished(0)
	in.awaitVerdict(namespace, true)
	for _, p := range in.pods() {
		_, metrics := p.scrape(token)
		seen += metrics
	}
	for _, p := range append(everyPod, in.pods()...) {
		seen += p.Output()
	}
	for line := range strings.Lines(seen) {
		if pathsecret.Find(line) != "" {
			t.Errorf("a secret is in %.300s", line)
		}
	}

	in.Run(t, "", "create", "clusterrolebinding", "readers", "--clusterrole=usher-rules-reader", "--user=tenant")
	in.Refused(t, "", "get", "validatingwebhookconfiguration/usher", "--as=tenant")
	harness.Contains(t, in.Run(t, "", "get", "validatingwebhookconfiguration/usher-exemptions", "--as=tenant", "-o=yaml"), "usher-reservations,usher-system")
}
