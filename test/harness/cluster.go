package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
)

// Cluster is a control plane with Usher on it.
type Cluster struct {
	*controlplane.ControlPlane
	Usher *Usher
	dir   string
}

// StartCluster starts a Cluster whose Local proxies may connect to 127.0.0.1.
func StartCluster(ctx context.Context, o controlplane.Options, args ...string) (c *Cluster, err error) {
	log.SetLogger(logr.Discard())
	c = &Cluster{}
	if c.dir, err = os.MkdirTemp("", "usher-test-"); err != nil {
		return nil, err
	}
	if c.ControlPlane, err = controlplane.Start(ctx, o); err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	args = append([]string{"--local-provider-dir", c.proxyDir(), "--local-provider-allow-destinations", "127.0.0.1/32"}, args...)
	if c.Usher, err = Start(ctx, c.ControlPlane, Options{Dir: c.dir, Args: args}); err != nil {
		return nil, errors.Join(err, c.ControlPlane.Stop(), os.RemoveAll(c.dir))
	}
	return c, nil
}

// NewCluster starts a Cluster that stops when the test ends. Under -short it skips the test.
func NewCluster(t testing.TB, o controlplane.Options, args ...string) *Cluster {
	t.Helper()
	controlplane.SkipIfShort(t)
	c, err := StartCluster(t.Context(), o, args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Main is controlplane.Share for one Cluster. *shared is nil until a test calls controlplane.UseShared.
func Main(m *testing.M, shared **Cluster, o controlplane.Options, args ...string) int {
	return controlplane.Share(m, func(ctx context.Context) (stop func() error, err error) {
		if *shared, err = StartCluster(ctx, o, args...); err != nil {
			return nil, err
		}
		return (*shared).Stop, nil
	})
}

func (c *Cluster) proxyDir() string { return filepath.Join(c.dir, "proxies") }

// Stop ends everything. It is an error if Usher had crashed, or does not stop cleanly.
func (c *Cluster) Stop() error {
	ctx := context.Background()
	return errors.Join(c.Usher.Stop(ctx), local.StopAll(ctx, c.proxyDir()), c.ControlPlane.Stop(), os.RemoveAll(c.dir))
}

var (
	namespaces atomic.Int32
	notInName  = regexp.MustCompile(`[^a-z0-9]+`)
)

// NewNamespace creates a namespace for a test. Labels are given as key, value, key, value.
func (c *Cluster) NewNamespace(t testing.TB, labels ...string) string {
	t.Helper()
	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprintf("%.40s-%d", name, namespaces.Add(1)), Labels: map[string]string{},
	}}
	for i := 0; i < len(labels); i += 2 {
		namespace.Labels[labels[i]] = labels[i+1]
	}
	if err := c.Client.Create(t.Context(), namespace); err != nil {
		t.Fatal(err)
	}
	return namespace.Name
}

// Run runs kubectl, which must succeed, and returns its output.
func (c *Cluster) Run(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	output, err := c.Kubectl(t.Context(), stdin, args...)
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

// Refused runs kubectl, which must fail, and returns its output.
func (c *Cluster) Refused(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	output, err := c.Kubectl(t.Context(), stdin, args...)
	if err == nil {
		t.Fatalf("kubectl %s succeeded, but should have been refused:\n%s", strings.Join(args, " "), output)
	}
	return output
}

// Object reads one YAML document, and puts it in namespace if that is not empty.
func Object(t testing.TB, namespace, document string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(document), object); err != nil {
		t.Fatalf("%v in:\n%s", err, document)
	}
	if namespace != "" {
		object.SetNamespace(namespace)
	}
	return object
}

// Create creates an object from YAML, and deletes it when the test ends.
func (c *Cluster) Create(t testing.TB, namespace, document string) *unstructured.Unstructured {
	t.Helper()
	object := Object(t, namespace, document)
	if err := c.Client.Create(t.Context(), object); err != nil {
		t.Fatal(err)
	}
	stored := object.DeepCopy()
	t.Cleanup(func() {
		if err := c.Client.Delete(context.Background(), stored); client.IgnoreNotFound(err) != nil {
			t.Error(err)
		}
	})
	return object
}

// Enforce creates a Policy from YAML, waits until it is Ready, and deletes it when the test ends.
func (c *Cluster) Enforce(t testing.TB, document string) {
	t.Helper()
	c.WaitForPolicy(t, c.Create(t, "", document).GetName(), v1alpha1.ReasonEnforced)
}

// WaitForPolicy waits until a policy's current generation has a Ready condition with reason.
func (c *Cluster) WaitForPolicy(t testing.TB, name, reason string) (ready *metav1.Condition) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		var p v1alpha1.Policy
		if err := c.Client.Get(t.Context(), client.ObjectKey{Name: name}, &p); err != nil {
			return err
		}
		ready = meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != p.Generation || ready.Reason != reason {
			return fmt.Errorf("policy %s has Ready %+v, want reason %s", name, ready, reason)
		}
		return nil
	})
	return ready
}

// Contains fails the test unless text has every one of parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// Lacks fails the test if text has any of parts.
func Lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in:\n%s", part, text)
		}
	}
}
