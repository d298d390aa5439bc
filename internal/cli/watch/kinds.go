package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/restmapper"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// Kind is one version of a resource that a cluster serves.
type Kind struct{ metav1.APIResource }

func (k *Kind) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: k.Version, Resource: k.Name}
}

func (k *Kind) isUsherKind() bool {
	return k.Group == v1alpha1.GroupName || k.resource().GroupResource() == kinds.ProvisioningRequests
}

// isUsageRecord reports whether the kind is one of the two that are large, and change for as long as anything runs.
func (k *Kind) isUsageRecord() bool {
	return k.Group == v1alpha1.GroupName && (k.Kind == "UsageRecord" || k.Kind == "ClusterUsageRecord")
}

func (k *Kind) watchable() bool {
	return slices.Contains(k.Verbs, "list") && slices.Contains(k.Verbs, "watch")
}

func (k *Kind) names() []string {
	return append([]string{k.Name, k.SingularName, strings.ToLower(k.Kind)}, k.ShortNames...)
}

// hasName takes NAME, NAME.GROUP or NAME.VERSION.GROUP, in lower case.
func (k *Kind) hasName(word string) bool {
	name, rest, _ := strings.Cut(word, ".")
	return name != "" && slices.Contains(k.names(), name) &&
		(rest == "" || rest == k.Group || strings.TrimSuffix(rest, ".") == strings.TrimSuffix(k.Version+"."+k.Group, "."))
}

// Catalog lists a cluster's kinds in their order of precedence for a shared name: Usher's, and then as the
// API server ranks its groups and versions.
type Catalog []Kind

// Discover asks a cluster for its kinds. It leaves out a group whose server does not answer.
func Discover(ctx context.Context, client discovery.DiscoveryInterfaceWithContext) (Catalog, error) {
	groups, err := restmapper.GetAPIGroupResourcesWithContext(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("asking the cluster for its kinds: %w", err)
	}
	var ours, others Catalog
	for _, group := range groups {
		for _, version := range group.Group.Versions {
			for _, resource := range group.VersionedResources[version.Version] {
				resource.Group, resource.Version = group.Group.Name, version.Version
				switch kind := (Kind{resource}); {
				case strings.Contains(kind.Name, "/"):
				case kind.isUsherKind():
					ours = append(ours, kind)
				default:
					others = append(others, kind)
				}
			}
		}
	}
	return append(ours, others...), nil
}

// Words lists the plurals and categories that can be watched.
func (c Catalog) Words() (words []string) {
	for _, kind := range c {
		if kind.watchable() {
			words = append(append(words, kind.Name), kind.Categories...)
		}
	}
	return words
}

// Resolve finds the kinds that kubectl get would take args for, each once. With no args they
// are ProvisioningRequests and Usher's kinds, but for the records of usage.
func (c Catalog) Resolve(args []string) ([]Kind, error) {
	var found []Kind
	if len(args) == 0 {
		found = c.filter(func(k *Kind) bool { return k.isUsherKind() && !k.isUsageRecord() })
		if len(found) == 0 {
			return nil, errors.New("the cluster has none of Usher's kinds; install Usher, or name the kinds to watch")
		}
	}
	for _, arg := range args {
		for word := range strings.SplitSeq(strings.ToLower(arg), ",") {
			some, err := c.find(word)
			if err != nil {
				return nil, err
			}
			found = append(found, some...)
		}
	}
	seen := map[schema.GroupResource]bool{}
	return slices.DeleteFunc(found, func(k Kind) bool {
		repeated := seen[k.resource().GroupResource()]
		seen[k.resource().GroupResource()] = true
		return repeated
	}), nil
}

func (c Catalog) find(word string) ([]Kind, error) {
	if members := c.filter(func(k *Kind) bool { return slices.Contains(k.Categories, word) && k.watchable() }); len(members) > 0 {
		return members, nil
	}
	named := c.filter(func(k *Kind) bool { return k.hasName(word) })
	switch kind, _, namesObject := strings.Cut(word, "/"); {
	case namesObject:
		return nil, fmt.Errorf("%q names one object; give only its kind, %q", word, kind)
	case len(named) == 0:
		known := c.Words()
		for _, kind := range c {
			known = append(known, kind.names()...)
		}
		return nil, fmt.Errorf("the cluster has no kind %q (kubectl api-resources lists them)%s", word, suggest.Hint(word, known))
	case !named[0].watchable():
		return nil, fmt.Errorf("the API server offers no watch on %s", named[0].Name)
	}
	return named[:1], nil
}

func (c Catalog) filter(matches func(*Kind) bool) []Kind {
	return slices.DeleteFunc(slices.Clone(c), func(k Kind) bool { return !matches(&k) })
}
