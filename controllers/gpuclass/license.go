package gpuclass

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/metacache"
)

// licenses checks licence Secrets. It reads each version once, so pods coming and going cost no reads.
type licenses struct {
	namespace    string
	cached, live client.Reader
	// current has the Secrets that this pass has read, and previous those of the last, so unused names drop out.
	current, previous map[string]secretState
}

// secretState is what a read showed. A Secret that does not exist has no version.
type secretState struct {
	version  string
	hasToken bool
}

func (l *licenses) beginPass() { l.previous, l.current = l.current, map[string]secretState{} }

func (l *licenses) read(ctx context.Context, name string) (secretState, error) {
	key, watched := client.ObjectKey{Namespace: l.namespace, Name: name}, metacache.Secret()
	if err := l.cached.Get(ctx, key, watched); client.IgnoreNotFound(err) != nil {
		return secretState{}, err
	}
	seen, known := l.previous[name]
	if !known || seen.version != watched.ResourceVersion {
		var secret corev1.Secret
		if err := l.live.Get(ctx, key, &secret); client.IgnoreNotFound(err) != nil {
			return secretState{}, err
		}
		seen = secretState{secret.ResourceVersion, len(secret.Data[v1alpha1.LicenseTokenKey]) > 0}
	}
	l.current[name] = seen
	return seen, nil
}

// condition returns LicenseAvailable, or nil without a licence. An error comes with a condition too.
func (l *licenses) condition(ctx context.Context, license *v1alpha1.GPULicense) (*metav1.Condition, error) {
	if license == nil {
		return nil, nil
	}
	c := &metav1.Condition{Type: v1alpha1.ConditionLicenseAvailable, Status: metav1.ConditionFalse}
	if _, err := metav1.LabelSelectorAsSelector(&license.NamespaceSelector); err != nil {
		// The error is left out: with several faults it names any one, and status would never settle.
		c.Reason = v1alpha1.ReasonInvalidSpec
		c.Message = "spec.license.namespaceSelector is not a valid label selector; check its keys, operators and values"
		return c, nil
	}
	secret := fmt.Sprintf("the Secret %s/%s", l.namespace, license.SecretName)
	seen, err := l.read(ctx, license.SecretName)
	switch {
	case err != nil:
		c.Status, c.Reason, c.Message = metav1.ConditionUnknown, v1alpha1.ReasonLicenseUnreadable, secret+" cannot be read; see Usher's log"
		return c, fmt.Errorf("reading %s: %w", secret, err)
	case seen.version == "":
		c.Reason, c.Message = v1alpha1.ReasonLicenseMissing, secret+" does not exist; create it with the key "+v1alpha1.LicenseTokenKey
	case !seen.hasToken:
		c.Reason, c.Message = v1alpha1.ReasonLicenseKeyMissing, secret+" has nothing under the key "+v1alpha1.LicenseTokenKey+"; add the token"
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, v1alpha1.ReasonLicenseFound, secret+" holds a token"
	}
	return c, nil
}
