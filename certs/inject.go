package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	mutatingResource   = "mutatingwebhookconfigurations"
	validatingResource = "validatingwebhookconfigurations"
)

// configuration is the part that mutating and validating webhook configurations share.
type configuration struct {
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []struct {
		ClientConfig admissionregistrationv1.WebhookClientConfig `json:"clientConfig"`
	} `json:"webhooks"`

	resource string
}

// configurations are the mutating and the validating one, as far as they exist.
type configurations []configuration

func configurationWatches(api clients, name string) []namedWatch {
	group, key := api.admission, types.NamespacedName{Name: name}
	return []namedWatch{
		{api: group, resource: mutatingResource, kind: &admissionregistrationv1.MutatingWebhookConfiguration{}, key: key},
		{api: group, resource: validatingResource, kind: &admissionregistrationv1.ValidatingWebhookConfiguration{}, key: key},
	}
}

func readConfigurations(ctx context.Context, api rest.Interface, name string) (configurations, error) {
	var found configurations
	for _, resource := range []string{mutatingResource, validatingResource} {
		result := api.Get().Resource(resource).Name(name).SetHeader("Accept", "application/json").Do(ctx)
		c := configuration{resource: resource}
		// Error has the server's own message, which the error from Raw lacks.
		err := result.Error()
		if apierrors.IsNotFound(err) {
			continue
		}
		if err == nil {
			body, _ := result.Raw()
			err = json.Unmarshal(body, &c)
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s/%s: %w", resource, name, err)
		}
		found = append(found, c)
	}
	return found, nil
}

// bundles returns the CAs of each webhook.
func (cs configurations) bundles() [][]*x509.Certificate {
	var bundles [][]*x509.Certificate
	for _, c := range cs {
		for _, webhook := range c.Webhooks {
			bundles = append(bundles, decodeCertificates(webhook.ClientConfig.CABundle))
		}
	}
	return bundles
}

// allTrust is also true when there are no webhooks.
func (cs configurations) allTrust(ca *x509.Certificate) bool {
	for _, bundle := range cs.bundles() {
		if !slices.ContainsFunc(bundle, ca.Equal) {
			return false
		}
	}
	return true
}

// inject sets every caBundle and nothing else, and reports whether one was wrong.
func (c configuration) inject(ctx context.Context, api rest.Interface, bundle []byte) (bool, error) {
	// The version makes the API server refuse the patch if the webhooks have moved since we read them.
	patch := []jsonpatch.Operation{jsonpatch.NewOperation("replace", "/metadata/resourceVersion", c.ResourceVersion)}
	for i, webhook := range c.Webhooks {
		if !bytes.Equal(webhook.ClientConfig.CABundle, bundle) {
			patch = append(patch, jsonpatch.NewOperation("add", fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i), bundle))
		}
	}
	if len(patch) == 1 {
		return false, nil
	}
	body, err := json.Marshal(patch)
	if err == nil {
		err = api.Patch(types.JSONPatchType).Resource(c.resource).Name(c.Name).Param("fieldManager", fieldManager).Body(body).Do(ctx).Error()
	}
	if err != nil {
		return false, fmt.Errorf("setting the caBundle of %s/%s: %w", c.resource, c.Name, err)
	}
	return true, nil
}
