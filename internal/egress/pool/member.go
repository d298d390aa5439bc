// Package pool says, as pure functions, which members a ProxyPool asks for. Admission judges the same
// Proxies that the controller creates.
package pool

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/proxy"
)

// The annotations by which a member says what it was made from. A backup keeps them.
const (
	// AnnotationRevision is on every member, and has a Revision or an ExternalRevision.
	AnnotationRevision = "usher.dev/pool-revision"
	// AnnotationRotation is on a Managed member, and has the pool's proxy.Rotation from then.
	AnnotationRotation = "usher.dev/pool-rotation"
	// AnnotationEntry is on an External member, and has the ID of its Entry.
	AnnotationEntry = "usher.dev/pool-entry"
)

// Kind is that of a ProxyPool.
var Kind = v1alpha1.GroupVersion.WithKind("ProxyPool")

// SecretName is the name of the Secret that holds a pool's URL.
func SecretName(p *v1alpha1.ProxyPool) string { return p.Name + "-pool" }

// Replicas is spec.replicas with its default.
func Replicas(p *v1alpha1.ProxyPool) int {
	switch {
	case p.Spec.Replicas != nil:
		return int(*p.Spec.Replicas)
	case p.Spec.ExternalSecretRef != nil:
		return 0
	}
	return 1
}

// Revision identifies the spec of a pool's Managed members. A new one replaces them, so it ignores the
// order of lists, and a field that a later version adds must be left out while it is empty.
func Revision(p *v1alpha1.ProxyPool) string {
	spec := managedSpec(p)
	slices.Sort(spec.AllowedSources)
	slices.Sort(spec.AllowedDestinations)
	return digest(spec)
}

// ExternalRevision identifies what a pool's External members get from its spec.
func ExternalRevision(p *v1alpha1.ProxyPool) string { return digest(p.Spec.HealthCheck) }

func digest(value any) string {
	encoded, _ := json.Marshal(value) // API types always encode.
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

func managedSpec(p *v1alpha1.ProxyPool) v1alpha1.ProxySpec {
	t := &p.Spec.Template
	return v1alpha1.ProxySpec{
		Mode: v1alpha1.ProxyModeManaged, Provider: t.Provider, Port: cmp.Or(t.Port, v1alpha1.DefaultProxyPort), Location: t.Location, Size: t.Size,
		AllowedSources: slices.Clone(t.AllowedSources), AllowedDestinations: slices.Clone(t.AllowedDestinations), HealthCheck: p.Spec.HealthCheck.DeepCopy(),
	}
}

// ManagedMember returns a new member from the template, named `<pool>-<suffix>`.
func ManagedMember(p *v1alpha1.ProxyPool, suffix string) *v1alpha1.Proxy {
	member := newMember(p, suffix, Revision(p), managedSpec(p))
	if rotation := proxy.Rotation(p); rotation != "" {
		member.Annotations[AnnotationRotation] = rotation
	}
	return member
}

// ExternalMember returns the member for a line of the pool's list. Its name is the same each time.
func ExternalMember(p *v1alpha1.ProxyPool, e Entry) *v1alpha1.Proxy {
	revision := ExternalRevision(p)
	member := newMember(p, digest(e.ID + revision)[:10], revision, v1alpha1.ProxySpec{
		Mode: v1alpha1.ProxyModeExternal, Port: v1alpha1.DefaultProxyPort, Endpoint: &e.Endpoint, HealthCheck: p.Spec.HealthCheck.DeepCopy(),
	})
	member.Annotations[AnnotationEntry] = e.ID
	if e.Username != "" {
		member.Spec.CredentialsSecretRef = &v1alpha1.SecretReference{Name: LoginSecretName(member)}
	}
	return member
}

// LoginSecretName names the Secret with the user name and password of an External member.
func LoginSecretName(member *v1alpha1.Proxy) string { return member.Name + "-login" }

func newMember(p *v1alpha1.ProxyPool, suffix, revision string, spec v1alpha1.ProxySpec) *v1alpha1.Proxy {
	return &v1alpha1.Proxy{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Proxy"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.Namespace, Name: p.Name + "-" + suffix, Labels: MemberLabels(p),
			Annotations: map[string]string{AnnotationRevision: revision}, OwnerReferences: []metav1.OwnerReference{Owner(p)},
		},
		Spec: spec,
	}
}

// MemberLabels are the pool's own, so that a policy which selects or requires a label finds it on the
// members. That of an apply set is left out, or kubectl would prune them.
func MemberLabels(p *v1alpha1.ProxyPool) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, p.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, "applyset.kubernetes.io/") })
	labels[v1alpha1.LabelPool] = p.Name
	return labels
}

// Owner is the reference by which a pool controls an object.
func Owner(p *v1alpha1.ProxyPool) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: Kind.GroupVersion().String(), Kind: Kind.Kind, Name: p.Name, UID: p.UID, Controller: new(true)}
}

// ControllerName names the pool that controls an object, or is empty.
func ControllerName(o metav1.Object) string {
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil && owner.Kind == Kind.Kind && strings.HasPrefix(owner.APIVersion, Kind.Group+"/") {
		return owner.Name
	}
	return ""
}
