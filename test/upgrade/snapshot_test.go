package upgrade

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// snapshot is what a release left in one cluster's etcd.
type snapshot struct {
	Time     time.Time `json:"time"`
	Revision int64     `json:"revision"`
	// Objects are by their keys in etcd. Each has its revision there as its resource version.
	Objects map[string]*unstructured.Unstructured `json:"objects"`
}

// transient matches the keys of what expires by itself, or is the API server's own.
var transient = regexp.MustCompile(`^/registry/(events|leases|configmaps/kube-system|apiextensions\.k8s\.io|apiregistration\.k8s\.io)/`)

// systemNamespace is older than any scenario, but its UID identifies the installation.
const systemNamespace = "/registry/namespaces/kube-system"

// takeSnapshot reads what was created after a revision. The API server must store JSON.
func takeSnapshot(t *testing.T, e etcd, after int64) *snapshot {
	t.Helper()
	entries, revision, err := e.list(t.Context())
	must(t, err)
	s := &snapshot{Time: time.Now().UTC().Truncate(time.Second), Revision: revision, Objects: map[string]*unstructured.Unstructured{}}
	for _, entry := range entries {
		if key := string(entry.Key); key == systemNamespace || entry.Created > after && !transient.MatchString(key) {
			object := &unstructured.Unstructured{}
			must(t, object.UnmarshalJSON(entry.Value))
			object.SetResourceVersion(strconv.FormatInt(entry.Modified, 10))
			s.Objects[key] = object
		}
	}
	return s
}

// restore fills an empty etcd. Budgets and Works record resource versions, so each object is
// written at its own revision, and other writes use up the revisions in between.
func (s *snapshot) restore(ctx context.Context, url string) error {
	keys := map[string]string{}
	for key, object := range s.Objects {
		keys[object.GetResourceVersion()] = key
	}
	// An empty etcd is at revision 1.
	for revision := int64(2); revision <= s.Revision; revision++ {
		key := cmp.Or(keys[strconv.FormatInt(revision, 10)], "/filler")
		var value []byte
		if object := s.Objects[key].DeepCopy(); object != nil {
			object.SetResourceVersion("")
			value, _ = object.MarshalJSON() // It was read from JSON.
		}
		if got, err := etcd(url).put(ctx, key, value); err != nil {
			return err
		} else if got != revision {
			return fmt.Errorf("%s was stored at revision %d, want %d", key, got, revision)
		}
	}
	return nil
}

// find returns the object of a kind and name.
func (s *snapshot) find(t *testing.T, kind, name string) *unstructured.Unstructured {
	t.Helper()
	for _, object := range s.Objects {
		if object.GetKind() == kind && object.GetName() == name {
			return object.DeepCopy()
		}
	}
	t.Fatalf("the snapshot has no %s %s", kind, name)
	return nil
}

// write saves the snapshot, with Secrets in plain text and each of the values as its variable.
func (s *snapshot) write(t *testing.T, path string, values variables) {
	t.Helper()
	s.recodeSecrets(t, "data", "stringData", func(text string) ([]byte, error) { return base64.StdEncoding.DecodeString(text) })
	text, err := json.Marshal(s)
	must(t, err)
	text, err = yaml.JSONToYAML(values.abstract(text))
	must(t, err)
	const header = "# Recorded; do not edit. Its keys and passwords are throwaway ones. See ../../README.md.\n"
	must(t, os.WriteFile(path, slices.Concat([]byte(header), text), 0o644))
}

// readSnapshot returns a saved snapshot with its timestamps made later, and with these values.
func readSnapshot(t *testing.T, path string, later time.Duration, values variables) *snapshot {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	text, err = yaml.YAMLToJSON(text)
	must(t, err)
	var s snapshot
	must(t, json.Unmarshal(values.fill(postpone(text, later)), &s))
	s.recodeSecrets(t, "stringData", "data", func(text string) ([]byte, error) { return base64.StdEncoding.AppendEncode(nil, []byte(text)), nil })
	return &s
}

func (s *snapshot) recodeSecrets(t *testing.T, from, to string, recode func(string) ([]byte, error)) {
	t.Helper()
	for _, object := range s.Objects {
		if data, ok := object.Object[from].(map[string]any); ok && object.GetKind() == "Secret" {
			for key, value := range data {
				recoded, err := recode(value.(string))
				must(t, err)
				data[key] = string(recoded)
			}
			delete(object.Object, from)
			object.Object[to] = data
		}
	}
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)

// postpone moves each timestamp in text by whole seconds.
func postpone(text []byte, by time.Duration) []byte {
	const layout = "2006-01-02T15:04:05"
	return timestamp.ReplaceAllFunc(text, func(match []byte) []byte {
		at, _ := time.Parse(layout, string(match)) // The pattern is the layout's.
		return at.Add(by.Truncate(time.Second)).AppendFormat(nil, layout)
	})
}
