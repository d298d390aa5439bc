package reserve

import (
	"strconv"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// lengthParameters say, by class, for how long a request holds its capacity.
var lengthParameters = map[string]string{v1alpha1.ReserveClass: bookingSeconds, queuedProvisioningClass: "maxRunDurationSeconds"}

// StatedSeconds is how long a request says that it holds its capacity, or 0. Under KeepPlaces the
// booking only bounds the wait for its pods.
func StatedSeconds(pr *provreqv1.ProvisioningRequest) int64 {
	parameter, stated := lengthParameters[pr.Spec.ProvisioningClassName]
	if !stated || KeepsPlaces(pr) {
		return 0
	}
	seconds, _ := strconv.ParseInt(string(pr.Spec.Parameters[parameter]), 10, 64)
	if seconds <= 0 && pr.Spec.ProvisioningClassName == v1alpha1.ReserveClass {
		return int64(defaultBooking.Seconds())
	}
	return max(seconds, 0)
}
