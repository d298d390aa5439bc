package harness

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/usher-k8s/usher/test/controlplane"
)

// InstallReportCRDs installs the CRDs of openreports.io, from that project's own module.
func InstallReportCRDs(ctx context.Context, cp *controlplane.ControlPlane) error {
	list := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/openreports/reports-api")
	list.Dir = controlplane.Root()
	module, err := list.Output()
	if err != nil {
		return fmt.Errorf("finding the module of openreports.io: %w", err)
	}
	crds := filepath.Join(strings.TrimSpace(string(module)), "config", "crd")
	for _, args := range [][]string{{"create", "-f", crds}, {"wait", "--for=jsonpath={.status.acceptedNames.kind}", "-f", crds}} {
		if output, err := cp.Kubectl(ctx, "", args...); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
	}
	return nil
}
