package webhooks

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// aksEnforcerAnnotation keeps AKS from adding selectors of its own, which the registrar would take out again.
const aksEnforcerAnnotation = "admissions.enforcer/disabled"

// configuration is the webhooks of one webhook configuration, without their CA bundle and their
// secret. Every default is spelt out, so that they compare equal to what the API server stores.
type configuration struct {
	webhooks    []admissionregistrationv1.ValidatingWebhook
	fingerprint string
	// widened and refused say where the webhooks have more, or less, than was asked for.
	widened widenings
	refused refusals
	// unscreened are the policies whose screens had no room.
	unscreened map[owner]bool
	// token is that of the probe, once the configuration is stored.
	token string
}

// inputs are what the configurations follow. Each is replaced on a change, never edited.
type inputs struct {
	policies  *policy.Set
	budgets   *budgetSet
	workloads *pod.Workloads
	// screened means that the policies' screens are used.
	screened bool
}

// configurer turns needs into webhooks.
type configurer struct {
	address  admissionregistrationv1.WebhookClientConfig
	settings review.Settings
	// lease is where the probe of the next secret is sent.
	lease client.ObjectKey
}

// configuration plans the webhooks that have a path.
func (c configurer) configuration(path string, in inputs, room space, refused refusals) configuration {
	needs := validatingNeeds
	if path == mutatePath {
		needs = mutatingNeeds
	}
	result := room.fitScreened(refused.leaveOut(needs(c.settings.Kinds, in)), func(needs []need) configuration {
		hooks, widened := plan(needs)
		return configuration{webhooks: c.webhooksOf(path, hooks), widened: widened}
	})
	result.refused = refused
	result.fingerprint = fmt.Sprintf("usher-probe-%.8x", sha256.Sum256([]byte(asKey(result.webhooks))))
	return result
}

func baseName(path string) string { return webhookName(path) + "." + v1alpha1.GroupName }

func (c configurer) webhooksOf(path string, hooks []*hook) (webhooks []admissionregistrationv1.ValidatingWebhook) {
	taken := map[string]int{}
	for _, h := range hooks {
		name := baseName(path)
		if !h.Blocks {
			name = "ignore." + name
		}
		if h.selective() || h.Versions != "" {
			name = h.id() + "." + name
		}
		if taken[name]++; taken[name] > 1 {
			name = fmt.Sprintf("part-%d.%s", taken[name], name)
		}
		webhooks = append(webhooks, c.apartFromKubeSystem(name, path, h)...)
	}
	return webhooks
}

// apartFromKubeSystem returns the webhooks of a hook. The match condition exempts the built-in kinds in kube-system,
// but GKE looks only at the namespace selector. So that leaves it out, and its custom kinds get a webhook of their own.
func (c configurer) apartFromKubeSystem(name, path string, h *hook) []admissionregistrationv1.ValidatingWebhook {
	outside := c.webhookOf(name, path, h)
	if !selectsKubeSystem(h.Namespaces) {
		return []admissionregistrationv1.ValidatingWebhook{outside}
	}
	outside.NamespaceSelector = withName(h.Namespaces, metav1.LabelSelectorOpNotIn, metav1.NamespaceSystem)
	custom := h.part(func(t target) bool {
		return t.scope != admissionregistrationv1.ClusterScope && !slices.Contains(kinds.BuiltInGroups, t.group)
	}, true, h.narrow)
	if len(custom.targets) == 0 {
		return []admissionregistrationv1.ValidatingWebhook{outside}
	}
	inside := c.webhookOf(metav1.NamespaceSystem+"."+name, path, custom)
	inside.NamespaceSelector = withName(h.Namespaces, metav1.LabelSelectorOpIn, metav1.NamespaceSystem)
	for i := range inside.Rules {
		// A cluster-scoped object matches every namespace selector, and so has the other webhook.
		inside.Rules[i].Scope = new(admissionregistrationv1.NamespacedScope)
	}
	return []admissionregistrationv1.ValidatingWebhook{outside, inside}
}

func (c configurer) webhookOf(name, path string, h *hook) admissionregistrationv1.ValidatingWebhook {
	webhook := c.webhook(name, path, h.rules(anyTarget))
	webhook.MatchConditions = h.conditions(c.settings.Exemptions)
	webhook.NamespaceSelector, webhook.ObjectSelector = cmp.Or(h.Namespaces, webhook.NamespaceSelector), cmp.Or(h.Objects, webhook.ObjectSelector)
	if !h.Blocks {
		webhook.FailurePolicy = new(admissionregistrationv1.Ignore)
	}
	return webhook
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
	webhook := admissionregistrationv1.ValidatingWebhook{
		Name:                    name,
		ClientConfig:            withSuffix(c.address, path),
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

// withSuffix returns an address with more at the end of its path.
func withSuffix(address admissionregistrationv1.WebhookClientConfig, suffix string) admissionregistrationv1.WebhookClientConfig {
	address = *address.DeepCopy()
	if address.URL != nil {
		*address.URL = strings.TrimSuffix(*address.URL, "/") + suffix
	} else {
		address.Service.Path = new(ptr.Deref(address.Service.Path, "") + suffix)
	}
	return address
}

// probeWebhook matches only a dry run whose field manager is token.
func (c configurer) probeWebhook(name, token string, rule v1alpha1.ResourceRule, namespaces *metav1.LabelSelector) admissionregistrationv1.ValidatingWebhook {
	webhook := c.webhook(name, probePath, []v1alpha1.ResourceRule{rule})
	webhook.NamespaceSelector = namespaces
	webhook.MatchConditions = []admissionregistrationv1.MatchCondition{{
		Name:       "is-a-probe",
		Expression: fmt.Sprintf("request.?dryRun.orValue(false) && request.?options.fieldManager.orValue('') == %q", token),
	}}
	return webhook
}

// fill makes stored what is planned, with the probes, and returns the token of its own probe.
func (c configurer) fill(stored storedConfiguration, planned configuration, p paths, caBundle []byte) (token string) {
	_, validates := stored.Object.(*admissionregistrationv1.ValidatingWebhookConfiguration)
	name := "probe." + baseName(mutatePath)
	if validates {
		name = "probe." + baseName(validatePath)
		p.annotate(stored.meta())
		c.annotateExemptions(stored.meta())
	}
	metav1.SetMetaDataAnnotation(stored.meta(), aksEnforcerAnnotation, "true")
	token = planned.stamp(stored.meta())

	var webhooks []admissionregistrationv1.ValidatingWebhook
	add := func(w admissionregistrationv1.ValidatingWebhook, secret string) {
		w = *w.DeepCopy()
		if secret != "" {
			w.ClientConfig = withSuffix(w.ClientConfig, "/"+secret)
		}
		w.ClientConfig.CABundle = caBundle
		webhooks = append(webhooks, w)
	}
	for _, w := range planned.webhooks {
		add(w, p.current)
	}
	status := ruleFor(schema.GroupResource{Group: v1alpha1.GroupName}, update)
	status.Resources = []string{kinds.Budgets.Resource + "/status", kinds.Policies.Resource + "/status", kinds.WorkloadKinds.Resource + "/status"}
	status.Scope = admissionregistrationv1.AllScopes
	add(c.probeWebhook(name, token, status, withName(nil, metav1.LabelSelectorOpNotIn, metav1.NamespaceSystem)), p.current)
	if validates && p.next != "" {
		lease := ruleFor(coordinationv1.Resource("leases"), update)
		lease.Scope = admissionregistrationv1.NamespacedScope
		add(c.probeWebhook(nextProbeName, nextProbeToken(p.next), lease, withName(nil, metav1.LabelSelectorOpIn, c.lease.Namespace)), p.next)
	}
	stored.setWebhooks(webhooks)
	return token
}

func (c configurer) annotateExemptions(stored *metav1.ObjectMeta) {
	exempt := slices.Compact(slices.Sorted(slices.Values(c.settings.Exemptions.Namespaces)))
	metav1.SetMetaDataAnnotation(stored, v1alpha1.AnnotationExemptNamespaces, strings.Join(exempt, ","))
}
