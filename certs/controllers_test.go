package certs

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	cmcontroller "github.com/cert-manager/cert-manager/pkg/controller"
	"github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	"github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	"github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/selfsigned"
	"github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	"github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	"github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	"github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	"github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	"github.com/cert-manager/cert-manager/pkg/controller/clusterissuers"
	"github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"         // Registers the CA issuer.
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned" // Registers the self-signed issuer.
	"github.com/go-logr/logr"
)

// installCertManagerCRDs applies the CRDs in cert-manager's module.
func (c *cluster) installCertManagerCRDs() {
	dir, err := exec.CommandContext(c.t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager").Output()
	c.must(err)
	crds := filepath.Join(strings.TrimSpace(string(dir)), "deploy", "crds")
	c.kubectl("", "apply", "--server-side", "-f", crds)
	c.kubectl("", "wait", "--for=condition=Established", "--timeout=2m", "-f", crds)
}

// startCertManager runs cert-manager's own controllers, without its webhook, until the test ends.
func (c *cluster) startCertManager() {
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	var running sync.WaitGroup
	c.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	factory, err := cmcontroller.NewContextFactory(ctx, cmcontroller.ContextOptions{
		Kubeconfig:       c.Kubeconfig,
		KubernetesAPIQPS: -1,
		IssuerOptions:    cmcontroller.IssuerOptions{ClusterResourceNamespace: "default"},
		CertificateOptions: cmcontroller.CertificateOptions{
			CertificateRequestMinimumBackoffDuration: time.Second,
			CertificateRequestMaximumBackoffDuration: time.Second,
		},
	})
	c.must(err)
	for _, name := range []string{
		trigger.ControllerName, keymanager.ControllerName, requestmanager.ControllerName, issuing.ControllerName, readiness.ControllerName,
		approver.ControllerName, selfsigned.CRControllerName, ca.CRControllerName, issuers.ControllerName, clusterissuers.ControllerName,
	} {
		controller, err := cmcontroller.Known()[name](factory)
		c.must(err)
		running.Go(func() {
			if err := controller.Run(1, ctx); err != nil && ctx.Err() == nil {
				c.t.Errorf("cert-manager's %s: %v", name, err)
			}
		})
	}
	shared, err := factory.Build()
	c.must(err)
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
}
