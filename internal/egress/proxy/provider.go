package proxy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// maxProvidersNamed bounds how many providers one message names.
const maxProvidersNamed = 10

// DefaultProvider names the provider that is marked default and is not being deleted, or is ""
// when there is none. Concurrent writes can mark two; the first by name wins.
func DefaultProvider(providers []v1alpha1.ProxyProvider) string {
	names := liveNames(providers, func(pp *v1alpha1.ProxyProvider) bool { return pp.Spec.Default })
	if len(names) == 0 {
		return ""
	}
	return names[0]
}

// ValidateProvider lists every built-in rule that p breaks. The list all may hold a stored
// version of p.
func ValidateProvider(p *v1alpha1.ProxyProvider, all []v1alpha1.ProxyProvider) field.ErrorList {
	var errs field.ErrorList
	others := liveNames(all, func(pp *v1alpha1.ProxyProvider) bool { return pp.Spec.Default && pp.Name != p.Name })
	if p.Spec.Default && p.DeletionTimestamp == nil && len(others) > 0 {
		errs = invalid(specPath.Child("default"), true,
			"ProxyProvider %q is the default already; set default: false there first, or here", others[0])
	}
	errs = append(errs, validateProviderCredentials(&p.Spec)...)
	errs = append(errs, validateProviderFields(&p.Spec)...)
	errs = append(errs, validateProviderSources(&p.Spec)...)
	errs = append(errs, validateEndpoint(p.Spec.Endpoint)...)
	errs = append(errs, validateUnique("locations", p.Spec.Locations)...)
	return append(errs, validateUnique("sizes", p.Spec.Sizes)...)
}

// IsCloud reports whether a type's proxies have public addresses.
func IsCloud(t v1alpha1.ProxyProviderType) bool {
	return t == v1alpha1.ProviderHetzner || t == v1alpha1.ProviderEC2
}

// validateProviderFields refuses what the provider's type would ignore.
func validateProviderFields(spec *v1alpha1.ProxyProviderSpec) field.ErrorList {
	var errs field.ErrorList
	for _, f := range []struct {
		name      string
		set, used bool
	}{
		{"probeSources", len(spec.ProbeSources) > 0, IsCloud(spec.Type)},
		{"image", spec.Image != "", spec.Type != v1alpha1.ProviderLocal},
		{"endpoint", spec.Endpoint != "", IsCloud(spec.Type)},
		{"ec2", spec.EC2 != nil, spec.Type == v1alpha1.ProviderEC2},
	} {
		if f.set && !f.used {
			errs = append(errs, forbidden(specPath.Child(f.name), "a %s provider has no use for %s; remove it", spec.Type, f.name)...)
		}
	}
	return errs
}

func validateProviderSources(spec *v1alpha1.ProxyProviderSpec) field.ErrorList {
	defaults, probes := specPath.Child("defaultAllowedSources"), specPath.Child("probeSources")
	errs := append(validateCIDRs(defaults, spec.DefaultAllowedSources), validateCIDRs(probes, spec.ProbeSources)...)
	if IsCloud(spec.Type) {
		errs = slices.Concat(errs, requireIPv4(defaults, spec.DefaultAllowedSources), requireIPv4(probes, spec.ProbeSources))
	}
	return errs
}

// validateEndpoint does not quote the value, which could hold a password.
func validateEndpoint(endpoint string) field.ErrorList {
	u, err := url.Parse(endpoint)
	if endpoint == "" || err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" && u.User == nil && u.RawQuery+u.Fragment == "" {
		return nil
	}
	return invalid(specPath.Child("endpoint"), field.OmitValueType{},
		"is not the URL of an API; use a form such as https://api.example.com/v1, with no user or query")
}

func validateProviderCredentials(spec *v1alpha1.ProxyProviderSpec) field.ErrorList {
	path, ref := specPath.Child("credentialsSecretRef"), spec.CredentialsSecretRef
	switch {
	case ref == nil && spec.Type == v1alpha1.ProviderHetzner:
		return required(path, "a Hetzner provider needs an API token; name a Secret in Usher's namespace that holds one")
	case ref == nil:
		return nil
	case spec.Type == v1alpha1.ProviderLocal || spec.Type == v1alpha1.ProviderKubernetes:
		return forbidden(path, "a %s provider takes no credentials; remove the reference to %q", spec.Type, ref.Name)
	}
	return validateSecretRef(ref)
}

func validateUnique(name string, values []string) field.ErrorList {
	var errs field.ErrorList
	for i, value := range values {
		if slices.Contains(values[:i], value) {
			errs = append(errs, invalid(specPath.Child(name).Index(i), value, "%q is listed twice; remove one", value)...)
		}
	}
	return errs
}

// providerAdvice tells the author of a Proxy which providers can be used.
func providerAdvice(providers []v1alpha1.ProxyProvider) string {
	names := liveNames(providers, func(*v1alpha1.ProxyProvider) bool { return true })
	if len(names) == 0 {
		return "ask an administrator to create a ProxyProvider"
	}
	if len(names) > maxProvidersNamed {
		names = append(names[:maxProvidersNamed], fmt.Sprintf("and %d more", len(names)-maxProvidersNamed))
	}
	return "use one of: " + strings.Join(names, ", ")
}

// liveNames gives the sorted names of the providers that match and are not being deleted.
func liveNames(providers []v1alpha1.ProxyProvider, match func(*v1alpha1.ProxyProvider) bool) []string {
	var names []string
	for i := range providers {
		if pp := &providers[i]; pp.DeletionTimestamp == nil && match(pp) {
			names = append(names, pp.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
