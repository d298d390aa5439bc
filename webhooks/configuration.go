package webhooks

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// configuration is the webhooks of one webhook configuration, without their CA bundle. Every
// default is spelt out, so that they compare equal to what the API server stores.
type configuration struct {
	webhooks    []admissionregistrationv1.ValidatingWebhook
	probe       admissionregistrationv1.ValidatingWebhook
	fingerprint string
}

// configurations are what one set of policies, budgets and workload kinds needs.
type configurations struct {
	policies             *policy.Set
	budgets              *budgetSet
	workloads            *pod.Workloads
	mutating, validating configuration
}

// configurer turns needs into webhooks.
type configurer struct {
	address  admissionregistrationv1.WebhookClientConfig
	settings review.Settings
}

func (c configurer) configurations(policies *policy.Set, budgets *budgetSet, workloads *pod.Workloads) *configurations {
	return &configurations{
		policies:   policies,
		budgets:    budgets,
		workloads:  workloads,
		mutating:   c.configuration(mutatePath, mutatingNeeds(c.settings.Kinds, policies, *budgets, workloads)),
		validating: c.configuration(validatePath, validatingNeeds(c.settings.Kinds, policies, *budgets, workloads)),
	}
}

func (c configurer) configuration(path string, needs []need) configuration {
	name := strings.TrimPrefix(path, "/") + "." + v1alpha1.GroupName
	var result configuration
	for _, h := range plan(needs) {
		webhook := c.webhook(name, path, h.rules(func(target) bool { return true }))
		webhook.MatchConditions = h.conditions(c.settings.Exemptions)
		if !h.Blocks {
			webhook.Name, webhook.FailurePolicy = "ignore."+webhook.Name, new(admissionregistrationv1.Ignore)
		}
		if h.selective() || h.Versions != "" {
			webhook.Name = h.id() + "." + webhook.Name
		}
		if h.Namespaces != nil {
			webhook.NamespaceSelector = h.Namespaces
		}
		if h.Objects != nil {
			webhook.ObjectSelector = h.Objects
		}
		result.webhooks = append(result.webhooks, webhook)
	}

	encoded, _ := json.Marshal(result.webhooks)
	result.fingerprint = fmt.Sprintf("usher-probe-%.8x", sha256.Sum256(encoded))
	status := ruleFor(schema.GroupResource{Group: v1alpha1.GroupName}, update)
	status.Resources = []string{kinds.Budgets.Resource + "/status", kinds.Policies.Resource + "/status", kinds.WorkloadKinds.Resource + "/status"}
	status.Scope = admissionregistrationv1.AllScopes
	result.probe = c.webhook("probe."+name, probePath, []v1alpha1.ResourceRule{status})
	return result
}

// stamp returns the token of the probe for a stored configuration that is to become c, and notes
// it there. A configuration that changes and changes back gets a new token, or a probe that met
// the first version would vouch for the time in between.
func (c configuration) stamp(stored *metav1.ObjectMeta) (token string) {
	token = stored.Annotations[probeAnnotation]
	if !strings.HasPrefix(token, c.fingerprint) || len(token) > 64 {
		token = c.fingerprint + "-" + rand.Text()
		metav1.SetMetaDataAnnotation(stored, probeAnnotation, token)
	}
	return token
}

func (c configurer) webhook(name, path string, rules []v1alpha1.ResourceRule) admissionregistrationv1.ValidatingWebhook {
	address := c.address.DeepCopy()
	if address.URL != nil {
		*address.URL = strings.TrimSuffix(*address.URL, "/") + path
	} else {
		address.Service.Path = &path
	}
	webhook := admissionregistrationv1.ValidatingWebhook{
		Name:                    name,
		ClientConfig:            *address,
		FailurePolicy:           new(admissionregistrationv1.Fail),
		MatchPolicy:             new(admissionregistrationv1.Equivalent),
		NamespaceSelector:       &metav1.LabelSelector{},
		ObjectSelector:          &metav1.LabelSelector{},
		SideEffects:             new(admissionregistrationv1.SideEffectClassNoneOnDryRun),
		TimeoutSeconds:          new(int32(timeout / time.Second)),
		AdmissionReviewVersions: []string{"v1"},
	}
	for _, rule := range rules {
		webhook.Rules = append(webhook.Rules, admissionregistrationv1.RuleWithOperations{
			Operations: rule.Operations,
			Rule: admissionregistrationv1.Rule{
				APIGroups: rule.APIGroups, APIVersions: rule.APIVersions, Resources: rule.Resources, Scope: &rule.Scope,
			},
		})
	}
	return webhook
}

func (c configuration) asValidating(token string, caBundle []byte) []admissionregistrationv1.ValidatingWebhook {
	c.probe.MatchConditions = []admissionregistrationv1.MatchCondition{{
		Name:       "is-a-probe",
		Expression: fmt.Sprintf("request.?dryRun.orValue(false) && request.?options.fieldManager.orValue('') == %q", token),
	}}
	var webhooks []admissionregistrationv1.ValidatingWebhook
	for _, w := range append(slices.Clip(c.webhooks), c.probe) {
		w.ClientConfig.CABundle = caBundle
		webhooks = append(webhooks, *w.DeepCopy())
	}
	return webhooks
}

// asMutating relies on a mutating webhook having every field of a validating one.
func (c configuration) asMutating(token string, caBundle []byte) (webhooks []admissionregistrationv1.MutatingWebhook) {
	encoded, err := json.Marshal(c.asValidating(token, caBundle))
	utilruntime.Must(errors.Join(err, json.Unmarshal(encoded, &webhooks)))
	for i := range webhooks {
		// Defaults must also reach what a later webhook adds, such as a sidecar.
		webhooks[i].ReinvocationPolicy = new(admissionregistrationv1.IfNeededReinvocationPolicy)
	}
	return webhooks
}
