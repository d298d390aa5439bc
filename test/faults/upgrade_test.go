package faults

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// lastRelease is a commit, and the tag of the image in the pods that run it.
const lastRelease = "4a982e5"

// releaseDir has the last release's source and, as usher, its program. It is built once, and kept in the user's cache folder.
var releaseDir = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "usher", "releases", lastRelease)
	if _, err := os.Stat(filepath.Join(dir, "usher")); err == nil {
		return dir, nil
	}
	archive := filepath.Join(dir, "source.tar")
	if err := errors.Join(os.MkdirAll(dir, 0o755), runIn(controlplane.Root(), "git", "archive", "--output", archive, lastRelease)); err != nil {
		return "", errors.Join(err, errors.New("the test needs the repository's history; run git fetch --unshallow"))
	}
	if err := runIn(dir, "tar", "-xf", archive); err != nil {
		return "", err
	}
	return dir, runIn(dir, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", "usher", "./cmd/usher")
})

func (in *installation) podSpecOf(part string) *corev1.PodSpec {
	var deployment appsv1.Deployment
	in.must(in.Client.Get(in.Context(), client.ObjectKey{Namespace: in.namespace, Name: "usher-" + part}, &deployment))
	return &deployment.Spec.Template.Spec
}

// upgrade replaces a pod with one of the current Deployment.
func (in *installation) upgrade(pods []*pod, index int, part string) {
	in.Helper()
	old := pods[index]
	pods[index] = in.startPod(in.podSpecOf(part))
	pods[index].awaitReady()
	old.terminate()
}

func TestRollingUpgrade(t *testing.T) {
	t.Parallel()
	in := newCluster(t, harness.Namespace)
	release, err := releaseDir()
	in.must(err)
	// As it stops, that release drops a request on a spare connection that is under six seconds old. This delay leaves it none.
	in.helm("install", "usher", filepath.Join(release, "config", "chart"), "--create-namespace",
		"--set", "image.tag="+lastRelease, "--set", "webhooks.shutdownDelaySeconds=10")
	in.startPods()
	tr, oldControllers := in.startTraffic(), in.controllers[0].spec

	// This keeps the old chart's defaults too.
	in.helm("upgrade", "usher", chart, "--reuse-values", "--set", "image.tag=new")
	if class := in.podSpecOf("webhooks").PriorityClassName; class != "system-cluster-critical" {
		t.Errorf("the webhooks have the PriorityClass %q", class)
	}
	in.upgrade(in.webhooks, 0, "webhooks")
	tr.wantFailuresOnly("a new replica under the old leader", window{})

	in.upgrade(in.controllers, 0, "controllers")
	in.upgrade(in.controllers, 1, "controllers")
	in.awaitLeaderLog("not every replica accepts the next path")
	tr.wantFailuresOnly("an old replica under the new leader", window{})
	if in.PathSecret(t) != "" {
		t.Fatal("a secret was published beside a replica that knows none")
	}

	in.upgrade(in.webhooks, 1, "webhooks")
	if in.AwaitRotation(t) == "" {
		t.Fatal("the webhooks have no secret")
	}
	in.awaitRefused("")
	tr.wantFailuresOnly("the first secret", window{})

	// The way back begins with the controllers.
	in.startPod(oldControllers).awaitReady()
	for _, p := range in.controllers {
		p.terminate()
	}
	in.eventually(func(context.Context) error {
		if in.PathSecret(t) != "" {
			return errors.New("the old leader has not taken the secret out")
		}
		return nil
	})
	tr.wantFailuresOnly("the old leader's return", window{})
}
