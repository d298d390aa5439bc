package upgrade

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func (in *installation) read(c *harness.Cluster, stored *unstructured.Unstructured) *unstructured.Unstructured {
	in.Helper()
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(stored.GroupVersionKind())
	must(in, c.Client.Get(in.Context(), client.ObjectKeyFromObject(stored), object))
	return object
}

// withoutRetired copies an object without the fields that a release stored and no later one keeps. One is how
// much of a pending charge was counted already. That is now worked out when a write is judged, and
// wantTheSameRoom shows that the answer is the same. The other is an audit's samples, which named tenants' objects.
func withoutRetired(stored *unstructured.Unstructured) *unstructured.Unstructured {
	object := stored.DeepCopy()
	unstructured.RemoveNestedField(object.Object, "status", "audit", "samples")
	pending, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "reservations")
	if charges, ok := pending.([]any); ok && object.GetKind() == "Budget" {
		for _, charge := range charges {
			delete(charge.(map[string]any), "covered")
		}
	}
	return object
}

// wantWholeObjects fails if the current CRDs prune a stored field, or the current Go types drop one.
func (in *installation) wantWholeObjects() {
	for c, s := range in.stored {
		for key, stored := range s.Objects {
			stored, served := withoutRetired(stored), in.read(c, stored)
			if diff := lost(stored.Object, served.Object); diff != "" {
				in.Errorf("%s, as the API server serves it (-stored +served):\n%s", key, diff)
			}
			if _, found, _ := unstructured.NestedFieldNoCopy(served.Object, "status", "audit", "samples"); found {
				in.Errorf("%s is served with its audit's samples", key)
			}
			typed, err := c.Scheme.New(stored.GroupVersionKind())
			must(in, err)
			in.decode(stored, typed)
			encoded, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
			must(in, err)
			if diff := lost(stored.Object, encoded); diff != "" {
				in.Errorf("%s, through its Go type (-stored +encoded):\n%s", key, diff)
			}
		}
	}
}

var (
	// firstPass matches the metrics that appear once the controllers have been over the objects.
	firstPass = []string{
		`usher_audit_timestamp_seconds [1-9]`, `usher_budget_used\{budget="team"`, `usher_member_cluster_ready\{cluster="east"\} 1`,
		`usher_works\{cluster="east"`, `usher_proxies\{.*provider="local"`,
	}
	busy = regexp.MustCompile(`(?m)^(workqueue_depth|controller_runtime_active_workers)\{.*\} [1-9].*`)
)

// awaitFirstPass waits until each controller has done its work, without which it would change nothing.
func (in *installation) awaitFirstPass() {
	var workloadKinds v1alpha1.WorkloadKindList
	must(in, in.hub.Client.List(in.Context(), &workloadKinds))
	controlplane.Eventually(in, func() error {
		metrics, err := harness.Fetch(in.Context(), "http://"+in.hub.Usher.MetricsAddress+"/metrics")
		if err != nil {
			return err
		}
		wanted := slices.Clone(firstPass)
		for _, controller := range regexp.MustCompile(`controller_runtime_active_workers\{(.*)\}`).FindAllStringSubmatch(metrics, -1) {
			if controller[1] == `controller="workloadkind"` && len(workloadKinds.Items) == 0 || controller[1] == `controller="gang"` || controller[1] == `controller="proxypool"` {
				continue // A release from before these features has left them nothing to do.
			}
			wanted = append(wanted, `controller_runtime_reconcile_total\{`+controller[1]+`,result="(success|requeue_after)"\} [1-9]`)
		}
		for _, pattern := range wanted {
			if !regexp.MustCompile(pattern).MatchString(metrics) {
				return fmt.Errorf("no metric matches %s", pattern)
			}
		}
		if line := busy.FindString(metrics); line != "" {
			return fmt.Errorf("a controller is still at work: %s", line)
		}
		return nil
	})
}

// wantNothingChanged compares every stored field, and so the UIDs, keys, logins, nodes and usage.
// Nothing at all may be written on the member.
func (in *installation) wantNothingChanged() {
	for c, s := range in.stored {
		for key, stored := range s.Objects {
			want, got := withoutRetired(stored), in.read(c, stored)
			if c == in.hub {
				want, got = essentials(want), essentials(got)
			}
			if diff := lost(want.Object, got.Object); diff != "" {
				in.Errorf("%s (-before +after):\n%s", key, diff)
			}
		}
	}
	entries, _, err := etcd(in.hub.EtcdURL).list(in.Context())
	must(in, err)
	for _, entry := range entries {
		if key := string(entry.Key); podOrSecret.MatchString(key) && in.stored[in.hub].Objects[key] == nil {
			in.Errorf("%s is new", key)
		}
	}
}

var podOrSecret = regexp.MustCompile(`^/registry/(pods|secrets)/`)

// essentials strips an object of what a later version may rewrite.
func essentials(object *unstructured.Unstructured) *unstructured.Unstructured {
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	unstructured.RemoveNestedField(object.Object, "status", "countedVersions")
	unstructured.RemoveNestedField(object.Object, "status", "audit", "since") // An audit that gains its counts by rule is a new result.
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", "usher.dev/probe")
	// An External proxy that was not probed used to be Ready. wantProxiesBroughtUpToDate checks what it says now.
	if mode, _, _ := unstructured.NestedString(object.Object, "spec", "mode"); mode == string(v1alpha1.ProxyModeExternal) {
		status := object.Object["status"].(map[string]any)
		status["conditions"] = slices.DeleteFunc(status["conditions"].([]any), func(c any) bool { return conditionType(c) != v1alpha1.ConditionProvisioned })
	}
	// A member's Ready now goes on to name the version of its Secret.
	if object.GetKind() == "MemberCluster" {
		for _, c := range object.Object["status"].(map[string]any)["conditions"].([]any) {
			c := c.(map[string]any)
			c["message"], _, _ = strings.Cut(c["message"].(string), ", with version ")
		}
	}
	// The webhooks follow the features, but all must trust the same CA.
	if webhooks, ok := object.Object["webhooks"].([]any); ok {
		var bundles []any
		for _, webhook := range webhooks {
			bundle, _, _ := unstructured.NestedString(webhook.(map[string]any), "clientConfig", "caBundle")
			bundles = append(bundles, bundle)
		}
		object.Object["webhooks"] = slices.Compact(bundles)
		object.SetGeneration(0)
	}
	return object
}

// wantUpdatesAdmitted fails if admission refuses or rewrites a stored object, or its records, when it gets a label.
func (in *installation) wantUpdatesAdmitted() {
	label := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"owner": "ada"}}}`))
	for key, stored := range in.stored[in.hub].Objects {
		before, after := in.read(in.hub, stored), stored.DeepCopy()
		if err := in.hub.Client.Patch(in.Context(), after, label, client.DryRunAll); err != nil {
			in.Errorf("%s: %v", key, err)
			continue
		}
		if diff := lost(essentials(before).Object, essentials(after).Object); diff != "" {
			in.Errorf("%s (-before +after):\n%s", key, diff)
		}
	}
}

// lost describes what got lacks of want, or has with another value. A later version may add fields and conditions.
func lost(want, got map[string]any) string { return cmp.Diff(want, withoutAdditions(want, got)) }

func withoutAdditions(want, got any) any {
	switch want := want.(type) {
	case int64:
		// A quantity that was given as a number is encoded as a string.
		if got == fmt.Sprint(want) {
			return want
		}
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			kept := map[string]any{}
			for key, value := range want {
				if other, ok := got[key]; ok {
					kept[key] = withoutAdditions(value, other)
				}
			}
			return kept
		}
	case []any:
		if got, ok := got.([]any); ok {
			kept := slices.DeleteFunc(slices.Clone(got), func(item any) bool {
				return conditionType(item) != nil && !slices.ContainsFunc(want, func(old any) bool { return conditionType(old) == conditionType(item) })
			})
			for i := range min(len(want), len(kept)) {
				kept[i] = withoutAdditions(want[i], kept[i])
			}
			return kept
		}
	}
	return got
}

// conditionType is nil unless item is a condition.
func conditionType(item any) any {
	if fields, ok := item.(map[string]any); ok && fields["lastTransitionTime"] != nil {
		return fields["type"]
	}
	return nil
}
