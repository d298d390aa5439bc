package license

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/metacache"
)

// reasonCopyFailed is the Event for a copy that could not be written.
const reasonCopyFailed = "CopyFailed"

type reconciler struct {
	options Options
	// client reads only GPUClasses, watched only metadata, and live only Secrets.
	client        client.Client
	watched, live client.Reader
	events        events.EventRecorder
}

// Reconcile creates, repairs or deletes the copy of the class req.Name in the namespace req.Namespace.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	return reconcile.Result{}, r.syncCopy(ctx, req.Name, client.ObjectKey{Namespace: req.Namespace, Name: copyName(req.Name)})
}

func (r *reconciler) syncCopy(ctx context.Context, className string, key client.ObjectKey) error {
	if r.options.Disabled {
		return r.deleteCopy(ctx, key)
	}
	var class v1alpha1.GPUClass
	if err := r.client.Get(ctx, client.ObjectKey{Name: className}, &class); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the GPUClass: %w", err)
	}
	if class.Spec.License == nil || class.DeletionTimestamp != nil {
		return r.deleteCopy(ctx, key)
	}
	namespace := metacache.Namespace()
	if err := r.watched.Get(ctx, client.ObjectKey{Name: key.Namespace}, namespace); err != nil || namespace.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	selector, err := metav1.LabelSelectorAsSelector(&class.Spec.License.NamespaceSelector)
	if err != nil {
		// A mistake in the selector must not take licences away. The class's status reports it.
		return reconcile.TerminalError(fmt.Errorf("spec.license.namespaceSelector: %w", err))
	}
	if !selector.Matches(labels.Set(namespace.Labels)) {
		return r.deleteCopy(ctx, key)
	}
	return r.ensureCopy(ctx, &class, key)
}

// ensureCopy leaves the copy as it is while the source has no token, so that running pods keep theirs.
func (r *reconciler) ensureCopy(ctx context.Context, class *v1alpha1.GPUClass, key client.ObjectKey) error {
	source, err := r.read(ctx, client.ObjectKey{Namespace: r.options.Namespace, Name: class.Spec.License.SecretName})
	if source == nil || len(source.Data[v1alpha1.LicenseTokenKey]) == 0 {
		return err
	}
	desired := newCopy(class, key.Namespace, source.Data[v1alpha1.LicenseTokenKey])
	stored, err := r.read(ctx, key)
	switch {
	case err != nil:
		return err
	case stored == nil:
		err = r.client.Create(ctx, desired)
	case stored.Type != copyType:
		r.warn(class, key, v1alpha1.ReasonSecretConflict,
			fmt.Sprintf("the Secret %s was not made by Usher, which will not overwrite it; delete it to get the licence there", key))
	case ptr.Deref(stored.Immutable, false) && !sameData(stored, desired):
		// The watch sees it go, and the next pass makes a new one.
		err = r.delete(ctx, stored)
	default:
		if secret := repaired(stored, desired); !equality.Semantic.DeepEqual(secret, stored) {
			err = r.client.Update(ctx, secret)
		}
	}
	err = writeFailure(err, "writing", key)
	if err != nil {
		r.warn(class, key, reasonCopyFailed, err.Error())
	}
	return err
}

func (r *reconciler) deleteCopy(ctx context.Context, key client.ObjectKey) error {
	// Most namespaces never had a copy. If the cache is behind, the Secret's arrival starts a pass.
	if err := r.watched.Get(ctx, key, metacache.Secret()); err != nil {
		return client.IgnoreNotFound(err)
	}
	stored, err := r.read(ctx, key)
	if stored == nil || stored.Type != copyType {
		return err
	}
	return writeFailure(r.delete(ctx, stored), "deleting", key)
}

// read returns nil for a Secret that does not exist.
func (r *reconciler) read(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	var secret corev1.Secret
	if err := r.live.Get(ctx, key, &secret); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the Secret %s: %w", key, err)
	}
	return &secret, nil
}

// delete leaves alone a Secret that has taken the copy's name since it was read.
func (r *reconciler) delete(ctx context.Context, stored *corev1.Secret) error {
	if stored.DeletionTimestamp != nil {
		return nil
	}
	return r.client.Delete(ctx, stored, client.Preconditions{UID: &stored.UID})
}

// warn names the Secret as the related object, or the Events of all namespaces would merge into one.
func (r *reconciler) warn(class *v1alpha1.GPUClass, key client.ObjectKey, reason, note string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	r.events.Eventf(class, secret, corev1.EventTypeWarning, reason, "CopyLicense", "%s", note)
}

// writeFailure returns nil for a lost race, after which a watch starts the next pass. Of a refusal
// it keeps only the reason, because an admission policy's message can quote the Secret.
func writeFailure(err error, doing string, key client.ObjectKey) error {
	if err == nil || apierrors.IsAlreadyExists(err) || commit.IsOutdated(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return fmt.Errorf("%s the Secret %s: the API server answered %d %s; check the namespace's quota, admission policies and Usher's rights",
			doing, key, refusal.ErrStatus.Code, refusal.ErrStatus.Reason)
	}
	return fmt.Errorf("%s the Secret %s: %w", doing, key, err)
}
