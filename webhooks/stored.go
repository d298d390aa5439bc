package webhooks

import (
	"encoding/json"
	"errors"
	"fmt"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// storedConfiguration is a MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
type storedConfiguration struct{ client.Object }

// storedWebhook is the part of a webhook of either kind that Usher reads back.
type storedWebhook struct {
	Name         string
	ClientConfig admissionregistrationv1.WebhookClientConfig
}

// emptyConfiguration returns one of the kind whose webhooks have a path.
func emptyConfiguration(path string) storedConfiguration {
	if path == mutatePath {
		return storedConfiguration{&admissionregistrationv1.MutatingWebhookConfiguration{}}
	}
	return storedConfiguration{&admissionregistrationv1.ValidatingWebhookConfiguration{}}
}

// emptyMetadata is emptyConfiguration for a reader that needs no webhooks.
func emptyMetadata(path string) *metav1.PartialObjectMetadata {
	kind := "ValidatingWebhookConfiguration"
	if path == mutatePath {
		kind = "MutatingWebhookConfiguration"
	}
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: admissionregistrationv1.SchemeGroupVersion.String(), Kind: kind}}
}

func (c storedConfiguration) meta() *metav1.ObjectMeta {
	return c.Object.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
}

func (c storedConfiguration) webhooks() (all []storedWebhook) {
	switch typed := c.Object.(type) {
	case *admissionregistrationv1.MutatingWebhookConfiguration:
		for _, w := range typed.Webhooks {
			all = append(all, storedWebhook{w.Name, w.ClientConfig})
		}
	case *admissionregistrationv1.ValidatingWebhookConfiguration:
		for _, w := range typed.Webhooks {
			all = append(all, storedWebhook{w.Name, w.ClientConfig})
		}
	}
	return all
}

// setWebhooks relies on a mutating webhook having every field of a validating one.
func (c storedConfiguration) setWebhooks(webhooks []admissionregistrationv1.ValidatingWebhook) {
	switch typed := c.Object.(type) {
	case *admissionregistrationv1.ValidatingWebhookConfiguration:
		typed.Webhooks = webhooks
	case *admissionregistrationv1.MutatingWebhookConfiguration:
		typed.Webhooks = nil
		encoded, err := json.Marshal(webhooks)
		utilruntime.Must(errors.Join(err, json.Unmarshal(encoded, &typed.Webhooks)))
		for i := range typed.Webhooks {
			// Defaults must also reach what a later webhook adds, such as a sidecar.
			typed.Webhooks[i].ReinvocationPolicy = new(admissionregistrationv1.IfNeededReinvocationPolicy)
		}
	}
}

func (c storedConfiguration) caBundle() []byte {
	for _, w := range c.webhooks() {
		if len(w.ClientConfig.CABundle) > 0 {
			return w.ClientConfig.CABundle
		}
	}
	return nil
}

// cacheOf adds a cache for the objects of one name to mgr, which lets RBAC be limited to that name.
func cacheOf(mgr manager.Manager, key client.ObjectKey) (cache.Cache, error) {
	options := cache.Options{
		Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient(),
		DefaultFieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, key.Name),
		DefaultTransform:     cache.TransformStripManagedFields(),
	}
	if key.Namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{key.Namespace: {}}
	}
	named, err := cache.New(mgr.GetConfig(), options)
	if err != nil {
		return nil, fmt.Errorf("creating a cache for %s: %w", key.Name, err)
	}
	return named, mgr.Add(named)
}
