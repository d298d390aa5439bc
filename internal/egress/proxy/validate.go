// Package proxy holds the built-in rules for Proxies and ProxyProviders, as pure functions.
//
// The Detail of each error is a whole message, which quotes the bad value and says what to
// change, because callers show only the field and the Detail.
package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const (
	sshPort       = 22
	secretSuffix  = "-proxy"
	maxNameLength = validation.DNS1123SubdomainMaxLength - len(secretSuffix)
)

var specPath = field.NewPath("spec")

// SecretName is the name of the Secret that holds a Proxy's URL.
func SecretName(p *v1alpha1.Proxy) string { return p.Name + secretSuffix }

// CredentialsSecretName is the name of the Secret that keeps the credentials of the Managed Proxy with a UID.
func CredentialsSecretName(uid types.UID) string { return "proxy-credentials-" + string(uid) }

// Validate lists every built-in rule that p breaks, in a stable order. It expects the default
// provider to have been filled in; the schema's defaults may be missing.
func Validate(p *v1alpha1.Proxy, providers []v1alpha1.ProxyProvider) field.ErrorList {
	var errs field.ErrorList
	if len(p.Name) > maxNameLength {
		errs = invalid(field.NewPath("metadata", "name"), p.Name,
			"has %d characters, too many to name the Secret <name>%s; use at most %d", len(p.Name), secretSuffix, maxNameLength)
	}
	errs = append(errs, validatePort(specPath.Child("port"), p.Spec.Port)...)
	errs = append(errs, ValidateNoProxy(specPath.Child("noProxy"), p.Spec.NoProxy)...)
	errs = append(errs, ValidateHealthCheck(specPath.Child("healthCheck"), p.Spec.HealthCheck, p.Spec.AllowedDestinations)...)
	switch p.Spec.Mode {
	case v1alpha1.ProxyModeManaged, "":
		return append(errs, validateManaged(&p.Spec, providers)...)
	case v1alpha1.ProxyModeExternal:
		return append(errs, validateExternal(p)...)
	default:
		return append(errs, invalid(specPath.Child("mode"), p.Spec.Mode, "%q is not a mode; use Managed or External", p.Spec.Mode)...)
	}
}

func validateManaged(spec *v1alpha1.ProxySpec, providers []v1alpha1.ProxyProvider) field.ErrorList {
	errs := validatePlacement(spec, providers)
	errs = append(errs, validateCIDRs(specPath.Child("allowedSources"), spec.AllowedSources)...)
	for i, domain := range spec.AllowedDestinations {
		errs = append(errs, validateDomain(specPath.Child("allowedDestinations").Index(i), domain)...)
	}
	if spec.Endpoint != nil {
		errs = append(errs, forbidden(specPath.Child("endpoint"),
			"a Managed proxy gets its address from its provider; remove the endpoint %q, or set mode: External", spec.Endpoint.Host)...)
	}
	if ref := spec.CredentialsSecretRef; ref != nil {
		errs = append(errs, forbidden(specPath.Child("credentialsSecretRef"),
			"a Managed proxy gets generated credentials; remove the reference to %q, or set mode: External", ref.Name)...)
	}
	return errs
}

// validatePlacement checks the provider, and the spec against what that allows.
func validatePlacement(spec *v1alpha1.ProxySpec, providers []v1alpha1.ProxyProvider) field.ErrorList {
	// A Proxy in a Work gets its default only on the member, and must suit it all the same.
	path, name := specPath.Child("provider"), cmp.Or(spec.Provider, DefaultProvider(providers))
	i := slices.IndexFunc(providers, func(pp v1alpha1.ProxyProvider) bool { return pp.Name == name })
	var errs field.ErrorList
	switch {
	case spec.Provider == "":
		errs = required(path, "a Managed proxy needs a ProxyProvider, and no default was applied; %s", providerAdvice(providers))
	case i < 0:
		errs = invalid(path, name, "ProxyProvider %q does not exist; %s", name, providerAdvice(providers))
	case providers[i].DeletionTimestamp != nil:
		errs = invalid(path, name, "ProxyProvider %q is being deleted; %s", name, providerAdvice(providers))
	}
	if i < 0 {
		return errs
	}
	errs = append(errs, validateChoice("location", spec.Location, name, providers[i].Spec.Locations)...)
	errs = append(errs, validateChoice("size", spec.Size, name, providers[i].Spec.Sizes)...)
	if IsCloud(providers[i].Spec.Type) {
		errs = append(errs, validateExposure(spec, &providers[i])...)
	}
	return errs
}

// validateExposure checks what the firewall of a proxy with a public address will admit.
func validateExposure(spec *v1alpha1.ProxySpec, pp *v1alpha1.ProxyProvider) field.ErrorList {
	path := specPath.Child("allowedSources")
	errs := requireIPv4(path, spec.AllowedSources)
	if len(spec.AllowedSources) == 0 && len(pp.Spec.DefaultAllowedSources) == 0 {
		errs = required(path, "a proxy on %s has a public address, and ProxyProvider %q has no defaultAllowedSources; "+
			"list the CIDRs of its clients, such as 203.0.113.0/24", pp.Spec.Type, pp.Name)
	}
	if spec.Port == sshPort {
		errs = append(errs, invalid(specPath.Child("port"), spec.Port, "%d is the server's SSH port; use another, such as 3128", sshPort)...)
	}
	return errs
}

func requireIPv4(path *field.Path, cidrs []string) field.ErrorList {
	if len(cidrs) == 0 || slices.ContainsFunc(cidrs, func(cidr string) bool { return !strings.Contains(cidr, ":") }) {
		return nil
	}
	return invalid(path, cidrs, "%q are all IPv6, and a cloud proxy has only an IPv4 address; add an IPv4 CIDR", cidrs)
}

func validateChoice(name, value, provider string, allowed []string) field.ErrorList {
	if value == "" || len(allowed) == 0 || slices.Contains(allowed, value) {
		return nil
	}
	return invalid(specPath.Child(name), value,
		"ProxyProvider %q does not allow the %s %q; use one of: %s", provider, name, value, strings.Join(allowed, ", "))
}

func validateExternal(p *v1alpha1.Proxy) field.ErrorList {
	var errs field.ErrorList
	spec := &p.Spec
	for _, f := range []struct{ name, value string }{
		{"provider", spec.Provider},
		{"location", spec.Location},
		{"size", spec.Size},
	} {
		if f.value != "" {
			errs = append(errs, forbidden(specPath.Child(f.name),
				"an External proxy has no %s; remove %q, or set mode: Managed", f.name, f.value)...)
		}
	}
	errs = append(errs, forbidOnExternal("allowedSources", spec.AllowedSources)...)
	errs = append(errs, forbidOnExternal("allowedDestinations", spec.AllowedDestinations)...)

	if path := specPath.Child("endpoint"); spec.Endpoint == nil {
		errs = append(errs, required(path, "an External proxy needs an endpoint; set endpoint.host, or set mode: Managed")...)
	} else {
		errs = append(errs, validateHost(path.Child("host"), spec.Endpoint.Host)...)
		errs = append(errs, validatePort(path.Child("port"), spec.Endpoint.Port)...)
	}
	if ref := spec.CredentialsSecretRef; ref != nil {
		errs = append(errs, validateSecretRef(ref)...)
		if ref.Name == SecretName(p) {
			errs = append(errs, invalid(specPath.Child("credentialsSecretRef", "name"), ref.Name,
				"%q is the Secret that Usher writes for this Proxy; keep the credentials under another name", ref.Name)...)
		}
	}
	return errs
}

func forbidOnExternal(name string, values []string) field.ErrorList {
	if len(values) == 0 {
		return nil
	}
	return forbidden(specPath.Child(name), "Usher cannot hold an External proxy to %q; remove the list, or set mode: Managed", values)
}

func validateSecretRef(ref *v1alpha1.SecretReference) field.ErrorList {
	if len(validation.IsDNS1123Subdomain(ref.Name)) == 0 {
		return nil
	}
	return invalid(specPath.Child("credentialsSecretRef", "name"), ref.Name,
		"%q is not the name of a Secret; use lower-case letters, digits, '-' and '.', with no namespace", ref.Name)
}

func invalid(path *field.Path, value any, format string, args ...any) field.ErrorList {
	return field.ErrorList{field.Invalid(path, value, fmt.Sprintf(format, args...))}
}

func forbidden(path *field.Path, format string, args ...any) field.ErrorList {
	return field.ErrorList{field.Forbidden(path, fmt.Sprintf(format, args...))}
}

func required(path *field.Path, format string, args ...any) field.ErrorList {
	return field.ErrorList{field.Required(path, fmt.Sprintf(format, args...))}
}
