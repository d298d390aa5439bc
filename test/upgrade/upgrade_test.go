// Package upgrade starts the current binary on what each release stored. See testdata/README.md.
package upgrade

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/internal/egress/provider/local"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == local.Subcommand {
		if err := local.Serve(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	log.SetLogger(logr.Discard())
	m.Run()
}

func TestUpgrade(t *testing.T) {
	releases := filepath.Join("testdata", "releases")
	if *release != "" && !t.Run("recording", func(t *testing.T) { record(t, filepath.Join(releases, *release)) }) {
		return
	}
	folders, err := os.ReadDir(releases)
	if len(folders) == 0 {
		t.Fatalf("found no release: %v", err)
	}
	for _, folder := range folders {
		t.Run("from "+folder.Name(), func(t *testing.T) {
			t.Parallel()
			in := restore(t, filepath.Join(releases, folder.Name()))
			in.step("each object opens whole", (*installation).wantWholeObjects)
			in.startUsher("")
			in.awaitFirstPass()
			// The pending charge expires, so the steps that need it come first.
			in.step("nothing is lost, changed or made again", (*installation).wantNothingChanged)
			in.step("the budget counts its usage and its pending charge", (*installation).wantTheSameRoom)
			in.step("each object can still be updated", (*installation).wantUpdatesAdmitted)
			in.step("the policy and its exception hold", (*installation).wantPolicyEnforced)
			in.step("the gated pod takes a placeholder's node", (*installation).wantHandOver)
			in.step("proxies gain NO_PROXY, and say if they are not probed", (*installation).wantProxiesBroughtUpToDate)
			in.step("the proxy serves its login until it is deleted", (*installation).wantProxyAdopted)
			in.step("the Work owns its objects", (*installation).wantWorkInCharge)
			in.step("the licence copy follows its source", (*installation).wantLicenseFollowed)
		})
	}
}

// step runs check as a subtest, and ends the test if it fails, as each builds on those before.
func (in *installation) step(name string, check func(*installation)) {
	if !in.Run(name, func(t *testing.T) {
		sub := *in
		sub.T = t
		check(&sub)
	}) {
		in.FailNow()
	}
}
