package license

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
)

const token = "first-token"

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) { os.Exit(controlplane.Main(m, &plane, controlplane.Options{})) }

// harness has Usher's namespace, a source in it, and a class of the same name as that namespace.
// Tests do not run in parallel, because a copier deletes the copies of classes that it cannot see.
type harness struct {
	controlplane.Tester
	name   string
	source *corev1.Secret
	class  *v1alpha1.GPUClass
	stop   func()

	requests, logs lineLog
}

type lineLog struct {
	mu    sync.Mutex
	lines []string
}

func (j *lineLog) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *lineLog) with(part string) (lines []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, line := range j.lines {
		if strings.Contains(line, part) {
			lines = append(lines, line)
		}
	}
	return lines
}

func newHarness(t *testing.T) *harness {
	controlplane.UseShared(t)
	h := &harness{Tester: plane.Tester(t)}
	h.name = h.AddNamespace(nil).Name
	h.addSource(token)
	mine := map[string]string{"test": h.name}
	h.class = &v1alpha1.GPUClass{
		ObjectMeta: metav1.ObjectMeta{Name: h.name, Labels: mine},
		Spec: v1alpha1.GPUClassSpec{
			ResourceName: "nvidia.com/gpu",
			License: &v1alpha1.GPULicense{
				SecretName: h.source.Name, NamespaceSelector: metav1.LabelSelector{MatchLabels: map[string]string{"team": h.name}},
			},
		},
	}
	h.Create(h.class)
	return h
}

func (h *harness) start() *harness { return h.startWith(Options{Namespace: h.name}) }

// startWith narrows the manager's cache by a label that no Secret or namespace has.
func (h *harness) startWith(o Options) *harness {
	h.Helper()
	mgr := plane.NewManager(h, manager.Options{
		Logger: funcr.New(func(_, line string) { h.logs.add(line) }, funcr.Options{Verbosity: 1}),
		Cache:  cache.Options{DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"test": h.name})},
	}, func(r *http.Request) error {
		h.requests.add(fmt.Sprintf("%s %s? %s", r.Method, r.URL.Path, r.Header.Get("Accept")))
		return nil
	})
	h.Must(Setup(h.Context(), mgr, o))
	h.stop = controlplane.Run(h, mgr)
	return h
}

func (h *harness) addSource(value string) {
	h.Helper()
	h.source = &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: h.name, Name: "grid", Annotations: map[string]string{"applied": value}},
		StringData: map[string]string{"client_configuration_token.tok": value, "portal-password": "not for tenants"},
	}
	h.Create(h.source)
}

func (h *harness) addTenant() *corev1.Namespace {
	return h.AddNamespace(map[string]string{"team": h.name})
}

// read returns whatever has the name of the class's copy.
func (h *harness) read(namespace *corev1.Namespace) (*corev1.Secret, error) {
	var secret corev1.Secret
	return &secret, plane.Client.Get(h.Context(), client.ObjectKey{Namespace: namespace.Name, Name: "gpuclass-" + h.name + "-license"}, &secret)
}

func (h *harness) awaitCopy(namespace *corev1.Namespace, value string, featureType int) (secret *corev1.Secret) {
	h.Helper()
	want := map[string][]byte{"client_configuration_token.tok": []byte(value), "gridd.conf": fmt.Appendf(nil, "FeatureType=%d\n", featureType)}
	controlplane.Eventually(h, func() (err error) {
		secret, err = h.read(namespace)
		if err != nil {
			return err
		}
		if diff := cmp.Diff(want, secret.Data); diff != "" {
			return fmt.Errorf("the copy (-want +got):\n%s", diff)
		}
		if !metav1.IsControlledBy(secret, h.class) || secret.Labels[v1alpha1.LabelGPUClass] != h.name {
			return fmt.Errorf("the copy has the owners %v and the labels %v", secret.OwnerReferences, secret.Labels)
		}
		return nil
	})
	return secret
}

func (h *harness) awaitNoCopy(namespace *corev1.Namespace) {
	h.Helper()
	controlplane.Eventually(h, func() error {
		if _, err := h.read(namespace); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s still has a copy, or: %w", namespace.Name, err)
		}
		return nil
	})
}

func (h *harness) awaitEvent(reason, part string) (found eventsv1.Event) {
	h.Helper()
	controlplane.Eventually(h, func() error {
		var events eventsv1.EventList
		h.Must(plane.Client.List(h.Context(), &events, client.MatchingFields{"regarding.name": h.name, "reason": reason}))
		for _, found = range events.Items {
			if found.Type == corev1.EventTypeWarning && strings.Contains(found.Note, part) {
				return nil
			}
		}
		return fmt.Errorf("no %s warning names %s", reason, part)
	})
	return found
}

// awaitLine waits until more than seen lines hold part.
func (h *harness) awaitLine(j *lineLog, part string, seen int) {
	h.Helper()
	controlplane.Eventually(h, func() error {
		if len(j.with(part)) <= seen {
			return fmt.Errorf("no new line has %q", part)
		}
		return nil
	})
}

// drain gives the copier time to do what it should not: it waits for a later tenant's copy to come
// and go, and then stops it.
func (h *harness) drain(value string) {
	h.Helper()
	later := h.addTenant()
	h.awaitCopy(later, value, 1)
	h.Patch(later, `{"metadata":{"labels":{"team":null}}}`)
	h.awaitNoCopy(later)
	h.stop()
}

func (h *harness) wantUnchanged(secret *corev1.Secret) {
	h.Helper()
	var stored corev1.Secret
	h.Must(plane.Client.Get(h.Context(), client.ObjectKeyFromObject(secret), &stored))
	if stored.ResourceVersion != secret.ResourceVersion {
		h.Errorf("the Secret was changed (-want +got):\n%s", cmp.Diff(secret, &stored))
	}
}
