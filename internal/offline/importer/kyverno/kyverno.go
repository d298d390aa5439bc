// Package kyverno converts Kyverno's policies, with their exceptions and their tests.
package kyverno

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// The API groups: that of ClusterPolicy, and that of the kinds which are written in CEL.
const (
	group    = "kyverno.io"
	celGroup = "policies.kyverno.io"
)

var (
	celKinds = []string{"ValidatingPolicy", "NamespacedValidatingPolicy", "MutatingPolicy", "NamespacedMutatingPolicy"}
	// recordKinds hold no policy.
	recordKinds = []string{
		"AdmissionReport", "BackgroundScanReport", "ClusterAdmissionReport", "ClusterBackgroundScanReport", "ClusterEphemeralReport", "EphemeralReport",
		"GlobalContextEntry", "UpdateRequest",
	}
	otherKinds = []string{
		"CleanupPolicy", "ClusterCleanupPolicy", "DeletingPolicy", "NamespacedDeletingPolicy",
		"GeneratingPolicy", "NamespacedGeneratingPolicy", "ImageValidatingPolicy", "NamespacedImageValidatingPolicy",
	}
)

// IsOwn reports whether an API group is Kyverno's.
func IsOwn(apiGroup string) bool { return apiGroup == group || apiGroup == celGroup }

// Convert makes Policies of each policy. An exception becomes a part of the policies that it names.
func Convert(objects []*manifest.Object, catalog *source.Catalog, config Config) (conversions []*source.Conversion) {
	var policies, exceptions []*manifest.Object
	for _, o := range objects {
		switch kind := o.GroupKind(); {
		case !strings.Contains(strings.ToLower(kind.Group), "kyverno"), slices.Contains(recordKinds, kind.Kind):
		case !IsOwn(kind.Group):
			conversions = append(conversions, source.LeftOut(o, "its API group is neither %s nor %s", group, celGroup))
		case kind.Kind == "PolicyException":
			exceptions = append(exceptions, o)
		case slices.Contains(otherKinds, kind.Kind):
			conversions = append(conversions, source.LeftOut(o, "a Policy does not generate or delete objects, or verify images; keep Kyverno for it"))
		case kind.Kind == "ClusterPolicy", kind.Kind == "Policy", slices.Contains(celKinds, kind.Kind):
			policies = append(policies, o)
		default:
			conversions = append(conversions, source.LeftOut(o, "its kind is misspelt, or is not converted"))
		}
	}
	exceptionsOf, used := indexExceptions(exceptions), map[*manifest.Object]bool{}
	for _, o := range policies {
		own := exceptionsOf[referenceTo(o)]
		for _, exception := range own {
			used[exception] = true
		}
		conversions = append(conversions, source.Convert(o, func(c *source.Conversion) error {
			convert := convertPolicy
			if o.GroupKind().Group == celGroup {
				convert = convertCELPolicy
			}
			if err := convert(c, own, catalog); err != nil {
				return err
			}
			for _, p := range c.Policies {
				config.apply(&p.Spec)
			}
			return nil
		}))
	}
	for _, exception := range exceptions {
		if !used[exception] {
			conversions = append(conversions, source.LeftOut(exception, "no policy that it names is in the input; import them together"))
		}
	}
	return conversions
}

// referenceTo is how an exception names a policy.
func referenceTo(policy *manifest.Object) string {
	switch {
	case policy.GroupKind().Group == celGroup:
		return policy.Kind + " " + policy.Name
	case policy.Kind == "Policy":
		return policy.Namespace + "/" + policy.Name
	}
	return policy.Name
}

func indexExceptions(exceptions []*manifest.Object) map[string][]*manifest.Object {
	index := map[string][]*manifest.Object{}
	for _, o := range exceptions {
		// Anything else that is wrong with it leaves its policies out.
		var exception source.Object[struct {
			Exceptions []struct{ PolicyName string }
			PolicyRefs []struct{ Kind, Name string }
		}]
		_ = json.Unmarshal(o.JSON, &exception)
		var references []string
		for _, e := range exception.Spec.Exceptions {
			references = append(references, e.PolicyName)
		}
		for _, ref := range exception.Spec.PolicyRefs {
			references = append(references, ref.Kind+" "+ref.Name)
		}
		for _, reference := range slices.Compact(slices.Sorted(slices.Values(references))) {
			index[reference] = append(index[reference], o)
		}
	}
	return index
}

// readExceptions decodes a policy's exceptions, and says that they are kept.
func readExceptions[Spec any](c *source.Conversion, objects []*manifest.Object) (exceptions []*source.Object[Spec], _ error) {
	for _, o := range objects {
		exception, err := source.Read[Spec](o)
		if err != nil {
			return nil, fmt.Errorf("its PolicyException %s: %w", o.Name, err)
		}
		exceptions, c.ExceptionFiles = append(exceptions, exception), append(c.ExceptionFiles, source.RealPath(o.File))
		c.Note("the PolicyException %s/%s never expires, so it is now a part of the Policy; remove it if Kyverno ignored exceptions from that namespace", o.Namespace, o.Name)
	}
	return exceptions, nil
}
