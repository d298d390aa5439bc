package license

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/managed"
)

const (
	copyType   = corev1.SecretType("usher.dev/gpu-license")
	namePrefix = "gpuclass-"
	nameSuffix = "-license"
	configKey  = "gridd.conf"
)

func copyName(class string) string { return namePrefix + class + nameSuffix }

// classOf is the inverse of copyName.
func classOf(secret string) (string, bool) {
	rest, hasPrefix := strings.CutPrefix(secret, namePrefix)
	class, hasSuffix := strings.CutSuffix(rest, nameSuffix)
	return class, hasPrefix && hasSuffix && class != ""
}

// newCopy takes only the token from the source. The owner reference lets the garbage collector
// remove the copy if the class goes while Usher is not running.
func newCopy(class *v1alpha1.GPUClass, namespace string, token []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace,
			Name:      copyName(class.Name),
			Labels:    map[string]string{managed.Label: managed.ByUsher, v1alpha1.LabelGPUClass: class.Name},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUClass", Name: class.Name, UID: class.UID, Controller: new(true),
			}},
		},
		Type: copyType,
		Data: map[string][]byte{
			v1alpha1.LicenseTokenKey: token,
			configKey:                fmt.Appendf(nil, "FeatureType=%d\n", ptr.Deref(class.Spec.License.FeatureType, 1)),
		},
	}
}

func sameData(a, b *corev1.Secret) bool { return maps.EqualFunc(a.Data, b.Data, bytes.Equal) }

// repaired returns stored with what Usher sets put right. Others' labels and annotations stay, or
// the copier would fight any tool that adds them.
func repaired(stored, desired *corev1.Secret) *corev1.Secret {
	secret := stored.DeepCopy()
	secret.Data, secret.OwnerReferences = desired.Data, slices.Clone(desired.OwnerReferences)
	for key, value := range desired.Labels {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, key, value)
	}
	return secret
}
