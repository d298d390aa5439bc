package view

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/version"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
)

// releaseLifetime is how long an upgrade or a rollback of the API server may go unnoticed.
const releaseLifetime = time.Second

type knownRelease struct {
	apiserver.Release
	read time.Time
}

// Release implements View. A server that does not say counts as the oldest, which lets updates
// change the least.
func (l *Live) Release(ctx context.Context) apiserver.Release {
	if known := l.release.Load(); known != nil && time.Since(known.read) < releaseLifetime {
		return known.Release
	}
	var info version.Info
	if err := l.schemas.fetch(ctx, "/version", &info); err != nil {
		return apiserver.OldestRelease
	}
	// Some providers add a plus sign.
	minor, err := strconv.ParseUint(strings.TrimSuffix(cmp.Or(info.EmulationMinor, info.Minor), "+"), 10, 16)
	if err != nil {
		return apiserver.OldestRelease
	}
	l.release.Store(&knownRelease{apiserver.Release(minor), time.Now()})
	return apiserver.Release(minor)
}
