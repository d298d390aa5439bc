package join

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psapi "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

func (o *Options) metadata(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{ownerKey: o.Name}}
}

func (o *Options) namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{ownerKey: o.Name}}}
}

func (o *Options) account() *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: o.metadata(accountNamespace, o.Name), AutomountServiceAccountToken: new(false)}
}

// tokenSecret is filled in by the member, with a token that is good while the Secret and its account exist.
func (o *Options) tokenSecret() *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: o.metadata(accountNamespace, o.Name+"-token"), Type: corev1.SecretTypeServiceAccountToken}
	secret.Annotations = map[string]string{corev1.ServiceAccountNameKey: o.Name}
	return secret
}

// memberObjects come in the order in which they are applied.
func (o *Options) memberObjects(tenants []string) []client.Object {
	resources := append(usualResources(), o.Resources...)
	accountRole, tenantRole := "usher-hub:"+o.Name, "usher-tenant:"+o.Name
	objects := []client.Object{
		o.namespace(accountNamespace),
		o.account(),
		o.tokenSecret(),
		&rbacv1.ClusterRole{ObjectMeta: o.metadata("", accountRole), Rules: accountRules(tenants, resources)},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: o.metadata("", accountRole), RoleRef: clusterRole(accountRole),
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: accountNamespace, Name: o.Name}},
		},
		&rbacv1.ClusterRole{ObjectMeta: o.metadata("", tenantRole), Rules: tenantRules(resources)},
	}
	for _, tenant := range tenants {
		// Whoever may create a privileged pod has its node.
		namespace := o.namespace(tenant)
		namespace.Labels = map[string]string{psapi.EnforceLevelLabel: string(psapi.LevelBaseline)}
		objects = append(objects, namespace, &rbacv1.RoleBinding{
			ObjectMeta: o.metadata(tenant, tenantRole), RoleRef: clusterRole(tenantRole),
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: work.User(tenant)}},
		})
	}
	return objects
}

func clusterRole(name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}
}

// kubeconfigSecret has no data yet.
func (o *Options) kubeconfigSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: o.metadata(o.SystemNamespace, "member-"+o.Name)}
}

func (o *Options) memberCluster(tenants []string, identity string) *v1alpha1.MemberCluster {
	cluster := &v1alpha1.MemberCluster{ObjectMeta: o.metadata("", o.Name), Spec: v1alpha1.MemberClusterSpec{
		KubeconfigSecretRef: v1alpha1.KubeconfigReference{Name: o.kubeconfigSecret().Name, Key: v1alpha1.DefaultKubeconfigKey},
		NamespaceSelector: metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: tenants},
		}},
	}}
	maps.Copy(cluster.Labels, o.Labels)
	cluster.Annotations = map[string]string{identityKey: identity}
	return cluster
}

// tenantList returns the part of a cluster's selector that lists namespaces by name, or nil. A selector
// that has none is somebody's own, and is left as it is.
func tenantList(cluster *v1alpha1.MemberCluster) *metav1.LabelSelectorRequirement {
	requirements := cluster.Spec.NamespaceSelector.MatchExpressions
	for i, r := range requirements {
		if r.Key == corev1.LabelMetadataName && r.Operator == metav1.LabelSelectorOpIn {
			return &requirements[i]
		}
	}
	return nil
}

// merged returns a copy of stored with all that wanted has. It fails if stored is not the join's to change.
func merged(stored, wanted client.Object) (client.Object, error) {
	result := stored.DeepCopyObject().(client.Object)
	if stored.GetDeletionTimestamp() != nil {
		return nil, fmt.Errorf("%s is being deleted; join again once it is gone", describe(wanted))
	} else if _, isNamespace := wanted.(*corev1.Namespace); isNamespace {
		return result, nil
	} else if name := wanted.GetLabels()[ownerKey]; stored.GetLabels()[ownerKey] != name {
		return nil, fmt.Errorf("%s exists, and this join did not make it; choose another name, or hand it over by giving it the label %s=%s", describe(wanted), ownerKey, name)
	}
	result.SetLabels(withEntries(result.GetLabels(), wanted.GetLabels()))
	result.SetAnnotations(withEntries(result.GetAnnotations(), wanted.GetAnnotations()))
	switch result := result.(type) {
	case *rbacv1.ClusterRole:
		result.Rules = withRules(result.Rules, wanted.(*rbacv1.ClusterRole).Rules)
	case *rbacv1.ClusterRoleBinding:
		// The API server refuses another role, so a binding to one is not taken for the join's.
		wanted := wanted.(*rbacv1.ClusterRoleBinding)
		result.RoleRef, result.Subjects = wanted.RoleRef, withSubject(result.Subjects, wanted.Subjects[0])
	case *rbacv1.RoleBinding:
		wanted := wanted.(*rbacv1.RoleBinding)
		result.RoleRef, result.Subjects = wanted.RoleRef, withSubject(result.Subjects, wanted.Subjects[0])
	case *corev1.Secret:
		result.Data = withEntries(result.Data, wanted.(*corev1.Secret).Data)
	case *v1alpha1.MemberCluster:
		wanted := wanted.(*v1alpha1.MemberCluster)
		result.Spec.KubeconfigSecretRef = wanted.Spec.KubeconfigSecretRef
		if list := tenantList(result); list != nil {
			list.Values = union(list.Values, tenantList(wanted).Values)
		}
	}
	return result, nil
}

func withEntries[V any](stored, wanted map[string]V) map[string]V {
	if stored == nil {
		return maps.Clone(wanted)
	}
	maps.Copy(stored, wanted)
	return stored
}

func withSubject(stored []rbacv1.Subject, wanted rbacv1.Subject) []rbacv1.Subject {
	if slices.Contains(stored, wanted) {
		return stored
	}
	return append(stored, wanted)
}
