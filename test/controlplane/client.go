package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// Kubectl runs the real kubectl as the administrator and returns its standard
// output and error together. Pass --kubeconfig to act as another user.
func (c *ControlPlane) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	path, err := Binary("kubectl")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	// The user's own kuberc could change kubectl's defaults.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+c.path("kubectl-cache"), "KUBERC=off")
	// In so short a run, collecting garbage and waking threads are a fifth of the work.
	cmd.Env = append(cmd.Env, "GOGC=400", "GOMAXPROCS=1")
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return string(output), fmt.Errorf("kubectl %s: %w", strings.Join(args, " "), err)
	}
	return string(output), nil
}

func (c *ControlPlane) connect() (err error) {
	c.Scheme = runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(
		clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme, provreqv1.AddToScheme)
	if err := kinds.AddToScheme(c.Scheme); err != nil {
		return err
	}
	c.Kubeconfig = c.path("kubeconfig")
	if c.Config, err = c.writeKubeconfig(c.Kubeconfig, "admin", []string{"system:masters"}); err != nil {
		return err
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: c.Scheme})
	return err
}

func (c *ControlPlane) installCRDs(ctx context.Context, dir string) error {
	crds, err := envtest.InstallCRDs(c.Config, envtest.CRDInstallOptions{
		Paths:              []string{dir, filepath.Join(dir, "upstream")},
		ErrorIfPathMissing: true,
		MaxTime:            startTimeout,
	})
	if err != nil {
		return fmt.Errorf("installing the CRDs in %s, which `make generate` writes: %w", dir, err)
	}
	api, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	// envtest waits for each group's own discovery, but kubectl reads the aggregated one, which lags.
	return c.await(ctx, "the CRDs", func(context.Context) error {
		groups, err := restmapper.GetAPIGroupResources(api)
		if err != nil {
			return err
		}
		mapper := restmapper.NewDiscoveryRESTMapper(groups)
		for _, crd := range crds {
			if _, err := mapper.RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}); err != nil {
				return err
			}
		}
		return nil
	})
}
