package proxy

import (
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// maxRotation is the room that a status has for one.
const maxRotation = 64

// Rotation identifies the latest request for new instances of a Proxy or a pool, and is empty if there is none.
func Rotation(o metav1.Object) string {
	value := o.GetAnnotations()[v1alpha1.AnnotationRotate]
	if len(value) > maxRotation {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(value)))
	}
	return value
}
