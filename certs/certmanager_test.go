package certs

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	cmclient "github.com/cert-manager/cert-manager/pkg/client/clientset/versioned/typed/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
)

// company is an operator's own PKI: a root that keeps its key when renewed, and an intermediate that signs.
const company = `
{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: selfsigned}, spec: {selfSigned: {}}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {namespace: default, name: root}
spec: {isCA: true, commonName: root, secretName: root, duration: 87600h,
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}, issuerRef: {kind: ClusterIssuer, name: selfsigned}}
---
{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: root}, spec: {ca: {secretName: root}}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {namespace: default, name: intermediate}
spec: {isCA: true, commonName: intermediate, secretName: intermediate, duration: 43800h,
  privateKey: {algorithm: ECDSA}, issuerRef: {kind: ClusterIssuer, name: root}}
---
{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: company}, spec: {ca: {secretName: intermediate}}}
`

// installation is a cluster with one replica that serves and a leader, which a test replaces to change its flags.
type installation struct {
	*cluster
	cm     cmclient.CertmanagerV1Interface
	leader *replica
	// now is the last settled state.
	now state
}

func (in *installation) restartLeader(certManager bool, clusterIssuer string) {
	if in.leader != nil {
		in.leader.stop()
	}
	in.options.CertManager, in.options.Issuer = certManager, cmmeta.IssuerReference{}
	if clusterIssuer != "" {
		in.options.Issuer = cmmeta.IssuerReference{Group: "cert-manager.io", Kind: "ClusterIssuer", Name: clusterIssuer}
	}
	in.leader = in.startReplica(true, false)
	in.replicas = in.replicas[:1]
}

func (in *installation) awaitLog(text string) {
	in.t.Helper()
	controlplane.Eventually(in.t, func() error { return in.logSays(text) })
}

func (in *installation) logSays(text string) error {
	if !strings.Contains(in.logged(), text) {
		return fmt.Errorf("the log does not say %q", text)
	}
	return nil
}

func (in *installation) read(namespace, name string) state {
	var secret corev1.Secret
	in.must(client.IgnoreNotFound(in.Client.Get(in.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &secret)))
	return decode(secret.Data)
}

// stepUntil moves Usher's clock on until the Secret passes the check, then waits for everyone to agree with it.
func (in *installation) stepUntil(step time.Duration, what string, check func(state) bool) state {
	in.t.Helper()
	controlplane.Eventually(in.t, func() error {
		if !check(in.read(in.options.Secret.Namespace, in.options.Secret.Name)) {
			in.clock.Step(step)
			return errors.New("the Secret does not have " + what)
		}
		return nil
	})
	return in.await(what, check)
}

// renew does what `cmctl renew` does, and waits for the result.
func (in *installation) renew(namespace, name string) {
	in.t.Helper()
	certificates, from := in.cm.Certificates(namespace), 0
	controlplane.Eventually(in.t, func() error {
		c, err := certificates.Get(in.t.Context(), name, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case !ready(c) || apiutil.GetCertificateCondition(c, cmapi.CertificateConditionIssuing) != nil:
			return errors.New(name + " is being issued")
		case from == 0:
			apiutil.SetCertificateCondition(c, c.Generation, cmapi.CertificateConditionIssuing, cmmeta.ConditionTrue, "ManuallyTriggered", "By a test")
			if _, err := certificates.UpdateStatus(in.t.Context(), c, metav1.UpdateOptions{}); err != nil {
				return err
			}
			from = *c.Status.Revision
		}
		if *c.Status.Revision == from {
			return errors.New(name + " is not renewed")
		}
		return nil
	})
}

func (in *installation) awaitPromotion() state {
	in.t.Helper()
	return in.stepUntil(in.planner.propagation(), "a new leaf", func(s state) bool {
		return s.leaf != nil && !s.leaf.Leaf.Equal(in.now.leaf.Leaf)
	})
}

// finishChange follows a change of CA through its three stages, and returns the old CA and the new.
func (in *installation) finishChange() (before, after *x509.Certificate) {
	in.t.Helper()
	both := in.await("two CAs", func(s state) bool { return len(s.trusted) == 2 })
	in.applyWebhooks()
	if !in.replicas[0].leaf.Load().Leaf.Equal(in.now.leaf.Leaf) {
		in.t.Fatal("the leaf changed before the new CA had time to spread")
	}
	if s := in.awaitPromotion(); len(s.trusted) != 2 || s.caKey != nil {
		in.t.Fatalf("got %d CAs and a CA key (%t) beside the new leaf, want both CAs and no key", len(s.trusted), s.caKey != nil)
	}
	in.applyWebhooks()
	in.now = in.stepUntil(in.planner.overlap(), "only the new CA", func(s state) bool { return settled(s) && s.trusted[0].Equal(both.trusted[0]) })
	in.applyWebhooks()
	return both.trusted[1], both.trusted[0]
}

// TestCertManager is one story, so that one run of traffic spans every change. Each call is a new TLS handshake.
func TestCertManager(t *testing.T) {
	in := &installation{cluster: newCluster(t)}
	in.cm = cmclient.NewForConfigOrDie(in.Config)
	in.options.CALifetime, in.options.LeafLifetime, in.planner.leafLifetime = 0, 0, defaultLeafLifetime
	namespace := in.options.Secret.Namespace
	in.kubectl("", "create", "namespace", namespace)
	in.grant("usher-cert-manager")
	in.startReplica(false, false)

	t.Log("Usher starts before cert-manager")
	in.restartLeader(true, "")
	in.awaitLog("cert-manager is not installed")
	in.installCertManagerCRDs()
	in.awaitLog("check that its controller runs")
	in.startCertManager()
	in.now = in.await("a first leaf", settled)
	in.applyWebhooks()

	in.underTraffic(func() {
		t.Log("To self-issued, and back")
		in.restartLeader(false, "")
		in.now = in.finishRotation(in.now)
		in.restartLeader(true, "")
		in.finishChange()

		in.checkOwnCA(namespace)
		in.checkNamedIssuers(namespace)

		t.Log("A renewal is overdue")
		in.clock.SetTime(in.now.leaf.Leaf.NotAfter.Add(-day))
		controlplane.Eventually(t, func() error {
			in.clock.Step(longestSleep)
			return in.logSays("was due for renewal at")
		})
	})
	if strings.Contains(in.logged(), "PRIVATE KEY") {
		t.Error("the log holds a private key")
	}
}

func (in *installation) checkOwnCA(namespace string) {
	t := in.t
	t.Log("The leaf is renewed")
	writes := in.writes.Load()
	in.renew(namespace, servingName)
	in.now = in.awaitPromotion()
	if !settled(in.now) || in.writes.Load() != writes+1 {
		t.Errorf("got %d CAs and %d writes, want one of each", len(in.now.trusted), in.writes.Load()-writes)
	}

	t.Log("The CA is renewed with a new key")
	in.renew(namespace, caName)
	in.renew(namespace, servingName)
	if before, after := in.finishChange(); bytes.Equal(before.RawSubjectPublicKeyInfo, after.RawSubjectPublicKeyInfo) {
		t.Error("the CA kept its key")
	}

	t.Log("What Usher keeps is deleted")
	in.kubectl("", "delete", "-n", namespace, "issuer/"+caName, "secret/"+in.options.Secret.Name)
	in.await("the same leaf", func(s state) bool { return settled(s) && s.leaf.Leaf.Equal(in.now.leaf.Leaf) })
	in.renew(namespace, servingName)
	in.now = in.awaitPromotion()
}

func (in *installation) checkNamedIssuers(namespace string) {
	t := in.t
	t.Log("The operator names an issuer that does not exist yet, and that signs with an intermediate")
	in.restartLeader(true, "company")
	in.awaitLog(`of ClusterIssuer company, is not ready: CertificateRequest`)
	in.awaitLog(`Referenced \"ClusterIssuer\" not found`)
	in.kubectl(company, "apply", "-f", "-")
	if _, ca := in.finishChange(); ca.Subject.CommonName != "root" || len(in.now.chain()) != 2 {
		t.Fatalf("trusting %s and serving %d certificates, want the root and two", ca.Subject, len(in.now.chain()))
	}

	intermediate := in.now.chain()[1]
	o := issuedCert{leaf: in.now.leaf, ca: in.now.trusted[0]}
	in.must(o.checkValidUntil(intermediate.NotAfter.Add(-time.Second)))
	if err := o.checkValidUntil(intermediate.NotAfter); err == nil || !strings.Contains(err.Error(), `"intermediate" expires`) {
		t.Errorf("got %v for a renewal that comes too late, want the intermediate named", err)
	}

	t.Log("The issuer gives no ca.crt")
	in.kubectl("", "patch", "secret", "-n", namespace, issuedSecret, "-p", `{"data": {"ca.crt": null}}`)
	in.await("two CAs", func(s state) bool { return len(s.trusted) == 2 })
	in.applyWebhooks()
	in.now = in.stepUntil(in.planner.overlap(), "only the intermediate", func(s state) bool {
		return settled(s) && s.trusted[0].Subject.CommonName == "intermediate"
	})
	in.applyWebhooks()

	t.Log("The CA is renewed with its old key")
	in.restartLeader(true, "root")
	in.finishChange()
	in.renew("default", "root")
	in.renew(namespace, servingName)
	if before, after := in.finishChange(); !bytes.Equal(before.RawSubjectPublicKeyInfo, after.RawSubjectPublicKeyInfo) {
		t.Error("the CA changed its key")
	}

	t.Log("The issuer has no CA at all")
	in.restartLeader(true, "selfsigned")
	if _, ca := in.finishChange(); !ca.Equal(in.now.leaf.Leaf) {
		t.Error("the leaf is not itself trusted")
	}
}
