// Package reserve knows what a ProvisioningRequest may ask of Usher's reserve class, and of the
// other provisioning classes whose parameters are published.
package reserve

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/text/clip"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// maxWarning is the length beyond which clients may cut a warning short.
const maxWarning = 120

// ValidateRequest judges a request by the rules of its class. Each error's Detail is a
// whole message. The rules on templates are skipped unless sets holds them all.
//
// An unknown class, or an unknown parameter of another provisioner's, is never an error, since that
// provisioner may be newer than Usher. An unknown parameter of the reserve class is a Forbidden one.
func ValidateRequest(pr *provreqv1.ProvisioningRequest, sets []pod.Set, caps Caps) (errs field.ErrorList, warnings []string) {
	caps = caps.orDefaults()
	classes := knownClasses(caps)
	name := pr.Spec.ProvisioningClassName
	rules, known := classes[name]
	if !known {
		nearest, _ := suggest.Nearest(name, slices.Sorted(maps.Keys(classes)))
		return nil, []string{warning("unknown class %s; the nearest known is "+nearest, name)}
	}
	ours := name == v1alpha1.ReserveClass
	for _, key := range slices.Sorted(maps.Keys(pr.Spec.Parameters)) {
		value := string(pr.Spec.Parameters[key])
		if check, ok := rules[key]; ok {
			if problem := check(value); problem != "" {
				errs = append(errs, field.Invalid(field.NewPath("spec", "parameters", key), value, problem))
			}
		} else if ours {
			errs = append(errs, unknownParameter(key, slices.Sorted(maps.Keys(rules))))
		} else if nearest, near := suggest.Nearest(key, slices.Sorted(maps.Keys(rules))); near {
			warnings = append(warnings, warning("unknown parameter %s; did you mean "+nearest+"?", key))
		}
	}
	if ours {
		errs = append(errs, validatePodCount(pr, caps)...)
		errs = append(errs, validateTemplates(pr.Namespace, sets)...)
	}
	return errs, warnings
}

func unknownParameter(key string, known []string) *field.Error {
	const maxKey = 100
	advice := "remove it, or use the nearest, %s"
	nearest, near := suggest.Nearest(key, known)
	if near {
		advice = "did you mean %s?"
	}
	return field.Forbidden(field.NewPath("spec", "parameters", clip.To(maxKey, key)),
		fmt.Sprintf("is not a parameter of class %s; "+advice, v1alpha1.ReserveClass, nearest))
}

// warning quotes word into format, shortened so that the advice after it survives.
func warning(format, word string) string {
	text := fmt.Sprintf(format, strconv.Quote(word))
	kept := []rune(word)
	kept = kept[:min(len(kept), maxWarning)]
	for ; len(text) > maxWarning && len(kept) > 0; kept = kept[:len(kept)-1] {
		text = fmt.Sprintf(format, strconv.Quote(string(kept)+"..."))
	}
	return text
}

const (
	validUntilSeconds = "ValidUntilSeconds"
	bookingSeconds    = "BookingSeconds"

	queuedProvisioningClass = "queued-provisioning.gke.io"
)

// check says what is wrong with a parameter's value, or returns "".
type check func(value string) string

// knownClasses maps each class to the parameters that it reads.
func knownClasses(caps Caps) map[string]map[string]check {
	const uncapped = time.Duration(math.MaxInt64)
	return map[string]map[string]check{
		provreqv1.ProvisioningClassCheckCapacity: {
			"noRetry":           oneOf("true", "false"),
			"processorInstance": func(string) string { return "" },
		},
		provreqv1.ProvisioningClassBestEffortAtomicScaleUp: {
			validUntilSeconds: secondsUpTo(uncapped),
		},
		queuedProvisioningClass: {
			validUntilSeconds:        secondsUpTo(uncapped),
			"maxRunDurationSeconds":  secondsUpTo(uncapped),
			"capacitySearchStrategy": oneOf("OBTAINABILITY", ""),
		},
		v1alpha1.ReserveClass: {
			validUntilSeconds: secondsUpTo(caps.MaxValidUntil),
			bookingSeconds:    secondsUpTo(caps.MaxBooking),
			KeepPlaces:        oneOf(KeepOnFailure, KeepAlways),
		},
	}
}

func oneOf(allowed ...string) check {
	return func(value string) string {
		if slices.Contains(allowed, value) {
			return ""
		}
		quoted := make([]string, len(allowed))
		for i, choice := range allowed {
			quoted[i] = strconv.Quote(choice)
		}
		return fmt.Sprintf("%q is not a value that this class knows; use %s", value, strings.Join(quoted, " or "))
	}
}

func secondsUpTo(limit time.Duration) check {
	return func(value string) string {
		_, problem := parseSeconds(value, limit)
		return problem
	}
}

func parseSeconds(value string, limit time.Duration) (_ time.Duration, problem string) {
	most := int64(limit / time.Second)
	// Out of range, ParseInt returns the nearest int64, which the bounds below refuse.
	seconds, err := strconv.ParseInt(value, 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		example := min(600, most)
		if meant, err := time.ParseDuration(value); err == nil && meant >= time.Second {
			example = min(int64(meant/time.Second), most)
		}
		return 0, fmt.Sprintf(`%q is not a whole number of seconds; write digits only, such as "%d"`, value, example)
	case seconds < 1:
		return 0, fmt.Sprintf("%q leaves no time; use 1 second or more", value)
	case seconds > most:
		return 0, fmt.Sprintf("%q is longer than this class allows; use %d seconds or fewer", value, most)
	}
	return time.Duration(seconds) * time.Second, ""
}
