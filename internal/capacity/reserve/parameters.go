package reserve

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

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
