package pathsecret

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

func TestASecretIsNewAndFitsAPath(t *testing.T) {
	secret := New()
	if problems := validation.IsDNS1123Label(secret); len(problems) > 0 || secret == New() || Find("/validate/"+secret+"?timeout=5s") != secret {
		t.Errorf("got %s: %v", secret, problems)
	}
}

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

func TestErrorsAndWarningsLoseTheSecretAndObjectsKeepIt(t *testing.T) {
	secret := New()
	for _, format := range scheme.Codecs.SupportedMediaTypes() {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", format.MediaType)
			w.Header().Set("Warning", `299 - "about `+secret+`"`)
			var answer runtime.Object = &corev1.ConfigMap{Data: map[string]string{"path": secret}}
			if r.Method == http.MethodPost {
				w.WriteHeader(http.StatusInternalServerError)
				answer = &apierrors.NewInternalError(fmt.Errorf(`Post "https://usher/validate/%s?timeout=5s": EOF`, secret)).ErrStatus
			}
			if err := scheme.Codecs.EncoderForVersion(format.Serializer, corev1.SchemeGroupVersion).Encode(answer, w); err != nil {
				t.Error(err)
			}
		}))
		defer server.Close()
		var warned warnings
		maps := corev1client.NewForConfigOrDie(&rest.Config{Host: server.URL, WrapTransport: Transport, WarningHandler: &warned}).ConfigMaps("a")

		_, err := maps.Create(t.Context(), &corev1.ConfigMap{}, metav1.CreateOptions{})
		if text := fmt.Sprintf("%#v %v", err, warned); !apierrors.IsInternalError(err) || !strings.Contains(err.Error(), mask+"?timeout=5s") ||
			len(warned) != 1 || strings.Contains(text, secret) {
			t.Errorf("%s: got %s", format.MediaType, text)
		}
		if got, err := maps.Get(t.Context(), "a", metav1.GetOptions{}); err != nil || got.Data["path"] != secret {
			t.Errorf("%s: got %v, %v", format.MediaType, got, err)
		}
	}
}
