package apiserver

import (
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/version"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/pkg/capabilities"
)

// Release is the x of Kubernetes 1.x. Zero is the newest that this package knows.
type Release uint

// OldestRelease is the oldest whose feature gates Kubernetes' code still has.
const OldestRelease Release = minorRelease - 3

// Validation refuses privileged containers unless this is set before its first use. Nearly every
// cluster allows them, and leaves the matter to Pod Security.
func init() { capabilities.Initialize(capabilities.Capabilities{AllowPrivileged: true}) }

// gateLock guards the feature gates, of which Kubernetes' code has one set for the whole process.
var gateLock sync.RWMutex

// withGates runs do with the feature gates that the release has by default.
func (r Release) withGates(do func()) error {
	if r == 0 || r >= minorRelease {
		gateLock.RLock()
		defer gateLock.RUnlock()
		do()
		return nil
	}
	gateLock.Lock()
	defer gateLock.Unlock()
	newest := utilfeature.DefaultMutableFeatureGate.EmulationVersion()
	if err := emulate(version.MajorMinor(1, uint(max(r, OldestRelease)))); err != nil {
		return fmt.Errorf("setting the feature gates of Kubernetes 1.%d: %w", r, err)
	}
	// The gates were valid at this version before.
	defer func() { _ = emulate(newest) }()
	do()
	return nil
}

// emulate changes the gates' version without a log line for each feature that this turns on or off.
func emulate(v *version.Version) error {
	return utilfeature.DefaultMutableFeatureGate.(interface {
		SetEmulationVersionWithLogger(logr.Logger, *version.Version) error
	}).SetEmulationVersionWithLogger(logr.Discard(), v)
}
