package budget

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

var (
	plainNames    = []string{"cpu", "memory", "ephemeral-storage", "pods", v1alpha1.ResourceProxies}
	selectorField = field.NewPath("spec", "namespaceSelector")
	zoneField     = field.NewPath("spec", "hours", "timeZone")
)

// Validate finds what would keep a budget from capping anything. Each Detail is a whole message.
func Validate(b *v1alpha1.Budget) (errs field.ErrorList) {
	if _, err := metav1.LabelSelectorAsSelector(b.Spec.NamespaceSelector); err != nil {
		errs = append(errs, field.Invalid(selectorField, nil, err.Error()))
	}
	validate := func(at string, limits corev1.ResourceList) {
		for _, name := range slices.Sorted(maps.Keys(limits)) {
			if limit := limits[name]; limit.Sign() < 0 {
				errs = append(errs, errorAt(at, name, fmt.Sprintf("%s is negative; use 0 to allow none", &limit)))
			} else if problem := checkName(string(name)); problem != "" {
				errs = append(errs, errorAt(at, name, problem))
			}
		}
	}
	validate("spec.limits", b.Spec.Limits)
	validate("spec.hours.limits", HourLimits(b))
	if hours := b.Spec.Hours; hours != nil {
		if _, ok := LoadZone(hours.TimeZone); !ok {
			errs = append(errs, field.Invalid(zoneField, nil,
				fmt.Sprintf("%q is not a time zone; write an IANA name, such as Europe/Berlin or UTC", hours.TimeZone)))
		}
	}
	return errs
}

func errorAt(limits string, name corev1.ResourceName, problem string) *field.Error {
	return &field.Error{Type: field.ErrorTypeInvalid, Field: fieldpath.MustParse(limits).Child(string(name)).String(), Detail: problem}
}

// limitError is about a Counted resource.
func limitError(b *v1alpha1.Budget, name corev1.ResourceName, problem string) *field.Error {
	if _, limited := b.Spec.Limits[name]; !limited {
		return errorAt("spec.hours.limits", name, problem)
	}
	return errorAt("spec.limits", name, problem)
}

func checkName(name string) string {
	domain, _, hasDomain := strings.Cut(name, "/")
	switch own := ownNameOf(name); {
	case own != "":
		return fmt.Sprintf("that is how a ResourceQuota names it; write %q", own)
	case len(validation.IsQualifiedName(name)) > 0:
		return fmt.Sprintf("%q is not a resource name; write one such as cpu or nvidia.com/gpu", name)
	case slices.Contains(plainNames, name), strings.HasPrefix(name, corev1.ResourceHugePagesPrefix), isClass(corev1.ResourceName(name)), isProvider(corev1.ResourceName(name)):
		return ""
	case strings.EqualFold(name, "gpu"), strings.EqualFold(name, "gpus"):
		return fmt.Sprintf("nothing demands %q; write it with its vendor's domain, such as nvidia.com/gpu", name)
	case domain == "count", strings.HasSuffix(domain, ".storageclass.storage.k8s.io"):
		return "a Budget counts only pods, proxies and what pods request; cap this with a ResourceQuota"
	case !hasDomain, domain == v1alpha1.GroupName, strings.HasSuffix(domain, "."+v1alpha1.GroupName):
		base := strings.TrimPrefix(name, domain+"/")
		return fmt.Sprintf("nothing demands %q; use cpu, memory, pods, %s or a device such as nvidia.com/gpu%s", name, v1alpha1.ResourceProxies,
			suggest.Hint(name, append(slices.Clip(plainNames), v1alpha1.ResourceGPUClassPrefix+base, v1alpha1.ResourceProxyProviderPrefix+base)))
	}
	return ""
}

// ownNameOf returns a Budget's name for what a ResourceQuota names otherwise, or "".
func ownNameOf(name string) string {
	if prefix, rest, _ := strings.Cut(name, "."); prefix == "requests" || prefix == "limits" {
		return rest
	}
	if class, ok := strings.CutSuffix(name, corev1.ResourceClaimsPerClass); ok {
		return string(device.OfDeviceClass(class))
	}
	return map[string]string{"count/pods": "pods", "count/proxies." + v1alpha1.GroupName: v1alpha1.ResourceProxies}[name]
}

// Pods ask for these whether or not a node has them just now, as in a pool that is scaled to zero.
var (
	commonDevices = []string{"amd.com/gpu", "google.com/tpu", "nvidia.com/gpu"}
	nvidiaSlices  = regexp.MustCompile(`^nvidia\.com/(gpu\.shared|mig-(\d+c\.)?\d+g\.\d+gb.*)$`)
)

// UnmatchedSelector reports a selector that has none of the view's namespaces, or returns nil.
func (u *Usage) UnmatchedSelector(b *v1alpha1.Budget) *field.Error {
	selector := Selector(b)
	if selector.Empty() || slices.ContainsFunc(slices.Collect(maps.Values(u.namespaces)), func(n namespaceState) bool { return selector.Matches(n.labels) }) {
		return nil
	}
	return field.Invalid(selectorField, nil, fmt.Sprintf("no namespace has the labels %s, so nothing is capped until one does", selector))
}

// UnmatchedLimits reports the limits on devices that nothing in the view offers. If the view has no
// knowledge of nodes, it reports only missing classes, and names that resemble a vendor's own.
func (u *Usage) UnmatchedLimits(b *v1alpha1.Budget, knowsNodes bool) (errs field.ErrorList) {
	offered := slices.Clone(commonDevices)
	for _, name := range u.catalog.Names() {
		offered = append(offered, string(name))
	}
	for _, name := range Counted(b) {
		if u.catalog.MissesEveryNode(name) {
			errs = append(errs, limitError(b, name, "no node is of this class, so no running pod counts in it; unless its pool is scaled to zero, correct the class's nodeSelector"))
		}
		if !device.Is(name) || checkName(string(name)) != "" || slices.Contains(offered, string(name)) || nvidiaSlices.MatchString(string(name)) {
			continue
		}
		domain, base, _ := strings.Cut(string(name), "/")
		hint := suggest.Hint(base, namesIn(domain, offered))
		switch vendors := namesIn(domain, commonDevices); {
		case device.IsGPUClass(name):
			errs = append(errs, limitError(b, name, fmt.Sprintf("GPUClass %q does not exist, so this caps nothing%s", base, cmp.Or(hint, "; kubectl get gpuclasses lists them"))))
		case isDeviceClass(name):
			errs = append(errs, limitError(b, name, fmt.Sprintf("DeviceClass %q does not exist, so this caps nothing%s", base, hint)))
		case domain == "nvidia.com" && strings.HasPrefix(base, "mig"):
			errs = append(errs, limitError(b, name, "no node or class has it; a MIG slice is named like nvidia.com/mig-1g.10gb"))
		case len(vendors) > 0:
			errs = append(errs, limitError(b, name, fmt.Sprintf("no node or class has it; pods ask for %s/%s, and a model is %s", domain, vendors[0], v1alpha1.ResourceGPUClassPrefix+"<class>")))
		case knowsNodes || suggest.Hint(string(name), offered) != "":
			errs = append(errs, limitError(b, name, "no node or class has it, so this caps nothing"+suggest.Hint(string(name), offered)))
		}
	}
	return errs
}

// namesIn returns the resource names that have a domain, without it.
func namesIn(domain string, names []string) (found []string) {
	for _, name := range names {
		if base, ok := strings.CutPrefix(name, domain+"/"); ok {
			found = append(found, base)
		}
	}
	return found
}
