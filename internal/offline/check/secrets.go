package check

import (
	"encoding/base64"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/redact"
)

var (
	secretKind       = schema.GroupKind{Kind: "Secret"}
	secretFields     = []string{"data", "stringData"}
	annotationsField = fieldpath.MustParse("metadata.annotations")
	manifestsField   = fieldpath.MustParse("spec.manifests")
	errEncrypted     = view.Unknown("it reads a value that SOPS encrypted; decrypt it into usher check -")
	// encodedCiphertext starts an encrypted value in a field of bytes, such as a Secret's data.
	encodedCiphertext = base64.StdEncoding.EncodeToString([]byte("ENC[AES256_GCM,"))
)

// secretValues are the values of the Secrets that policies have seen, and so could have quoted.
// They stay in base64, which Kubernetes' CEL cannot decode. Masking the plain text as well would
// garble any message that has the same word, and so give the value away.
type secretValues struct {
	mu     sync.Mutex
	values map[string]bool
}

func (s *secretValues) learn(kind schema.GroupKind, object map[string]any) {
	if kind == workKind.GroupKind() {
		manifests, _ := manifestsField.Get(object).([]any)
		for _, manifest := range manifests {
			carried, _ := manifest.(map[string]any)
			s.learn((&unstructured.Unstructured{Object: carried}).GroupVersionKind().GroupKind(), carried)
		}
	}
	if kind != secretKind {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	for _, name := range secretFields {
		entries, _ := object[name].(map[string]any)
		for _, entry := range entries {
			text, _ := entry.(string)
			// A Secret in a Work still has its stringData, which a policy gets in base64.
			if name == "stringData" {
				text = base64.StdEncoding.EncodeToString([]byte(text))
			}
			s.values[text] = true
		}
	}
	if record, ok := annotationsField.Child(corev1.LastAppliedConfigAnnotation).Get(object).(string); ok {
		s.values[strings.TrimSpace(record)] = true
	}
}

// keepObject puts an object, if there is one, in its result, with its Secrets masked.
func keepObject(result *report.Result, object map[string]any) {
	if object == nil {
		return
	}
	var err error
	if result.Object, err = json.Marshal(withoutSecrets(object)); err != nil {
		result.Undecided = append(result.Undecided, "the mutated object cannot be written: "+err.Error())
	}
}

func maskValues(secret map[string]any) {
	if annotations, ok := annotationsField.Get(secret).(map[string]any); ok {
		delete(annotations, corev1.LastAppliedConfigAnnotation)
	}
	for _, name := range secretFields {
		if entries, ok := secret[name].(map[string]any); ok {
			for key := range entries {
				entries[key] = redact.Hidden
			}
		}
	}
}

// withoutSecrets returns a copy in which each Secret is masked, also one that another object embeds.
func withoutSecrets(object map[string]any) any {
	return mapJSON(object, func(value any) any {
		if copied, ok := value.(map[string]any); ok && copied["kind"] == secretKind.Kind {
			maskValues(copied)
		}
		return value
	})
}

// withoutCiphertext puts an error in place of each encrypted value, so that a rule which reads
// one is undecided, and the others are judged.
func withoutCiphertext(object map[string]any) map[string]any {
	return mapJSON(object, func(value any) any {
		if text, _ := value.(string); strings.HasPrefix(text, "ENC[") || strings.HasPrefix(text, encodedCiphertext) {
			return errEncrypted
		}
		return value
	}).(map[string]any)
}

// mapJSON copies decoded JSON, and passes each value of the copy through edit, innermost first.
func mapJSON(value any, edit func(any) any) any {
	switch value := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, field := range value {
			object[key] = mapJSON(field, edit)
		}
		return edit(object)
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			list[i] = mapJSON(element, edit)
		}
		return edit(list)
	}
	return edit(value)
}
