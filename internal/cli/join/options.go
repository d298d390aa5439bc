// Package join makes a cluster a member of a hub. It only ever adds: to objects that do not exist, and to
// those that have its label.
package join

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// ownerKey is the label of what a join has made, with the member's name as its value. A namespace has it as
	// an annotation, so that deleting by the label takes none of a tenant's data.
	ownerKey = "usher.dev/join"
	// identityKey is the MemberCluster's annotation that tells its cluster from others, by the UID of kube-system.
	identityKey = "usher.dev/member-uid"
	// accountNamespace holds the hub's account on the member.
	accountNamespace = "usher-hub"
	// selfName is the name under which a hub is expected to be its own member.
	selfName = "self"
)

// Options says what to join.
type Options struct {
	// Name is that of the MemberCluster.
	Name string
	// SystemNamespace is Usher's own on the hub.
	SystemNamespace string
	// Tenants are namespaces to add to those that the MemberCluster names.
	Tenants []string
	// Labels are the MemberCluster's.
	Labels map[string]string
	// Resources are those that tenants may write beside the usual ones.
	Resources []schema.GroupResource
	// Given is what the user has said of how the hub reaches the member. The rest is as in an earlier
	// join, or else as in Local.
	Given Endpoint
	// Local is how the user reaches the member.
	Local Endpoint
	// LocalIsUnverified means that the user's kubeconfig does not check the member's certificate.
	LocalIsUnverified bool
	// HubIsExplicit means that the user named the hub's context, so that it is no slip if that is also the member.
	HubIsExplicit bool
	// DryRun means that the plan is only to be printed, perhaps by someone who may read no Secret, or before Usher is installed.
	DryRun bool
	// SecretOnly means that only the hub's Secret is to be written, perhaps before its MemberCluster exists.
	SecretOnly bool
}

// Validate checks what needs no cluster.
func (o *Options) Validate() error {
	if problems := slices.Concat(validation.IsDNS1123Subdomain(o.Name), validation.IsValidLabelValue(o.Name)); len(problems) > 0 {
		return fmt.Errorf("%q cannot name a member; use at most 63 lower-case letters, digits, '-' and '.'", o.Name)
	}
	if problems := validation.IsDNS1123Label(o.SystemNamespace); len(problems) > 0 {
		return fmt.Errorf("--system-namespace %q: %s", o.SystemNamespace, strings.Join(problems, "; "))
	}
	for _, key := range slices.Sorted(maps.Keys(o.Labels)) {
		if problems := slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(o.Labels[key])); len(problems) > 0 {
			return fmt.Errorf("--label %q: %s", key+"="+o.Labels[key], strings.Join(problems, "; "))
		} else if key == ownerKey {
			return errors.New("--label " + ownerKey + " marks what usher join has made; choose another key")
		}
	}
	return o.checkTenants(o.Tenants)
}

func (o *Options) checkTenants(tenants []string) error {
	for _, tenant := range tenants {
		if problems := validation.IsDNS1123Label(tenant); len(problems) > 0 {
			return fmt.Errorf("--namespace %q: %s", tenant, strings.Join(problems, "; "))
		} else if tenant == accountNamespace || tenant == o.SystemNamespace || tenant == metav1.NamespaceSystem {
			return fmt.Errorf("the namespace %s cannot be a tenant, because a tenant can use the Secrets and accounts of its namespace; choose another", tenant)
		}
	}
	return nil
}
