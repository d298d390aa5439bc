// Package parity holds the real usher check to what a real API server, with Usher behind it, does.
package parity

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) { os.Exit(harness.Main(m, &cluster, controlplane.Options{})) }

// runCheck runs usher check on a stream of objects.
func runCheck(t *testing.T, objects string, args ...string) (stdout string, status int) {
	t.Helper()
	stdout, stderr, status := harness.Exec(t, objects, append([]string{"check", "-"}, args...)...)
	if stdout == "" {
		t.Fatalf("usher check printed nothing, and exited with %d:\n%s", status, stderr)
	}
	return stdout, status
}

func checkJSON(t *testing.T, objects string, args ...string) (document report.JSON, status int) {
	t.Helper()
	output, status := runCheck(t, objects, append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(output), &document); err != nil {
		t.Fatalf("%v in:\n%s", err, output)
	}
	return document, status
}

// checkObjects returns the objects after mutation, by name.
func checkObjects(t *testing.T, objects string, args ...string) map[string]*unstructured.Unstructured {
	t.Helper()
	output, _ := runCheck(t, objects, append(args, "-o", "yaml")...)
	byName := map[string]*unstructured.Unstructured{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(output)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return byName
		} else if err != nil {
			t.Fatal(err)
		}
		byName[object.GetName()] = object
	}
}

// live are the flags that read the cluster as the user of a kubeconfig.
func live(kubeconfig string, args ...string) []string {
	return append([]string{"--cluster", "--kubeconfig", kubeconfig}, args...)
}
