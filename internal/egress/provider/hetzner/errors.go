package hetzner

import (
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

var errorCodes = map[error][]hcloud.ErrorCode{
	provider.ErrThrottled:   {hcloud.ErrorCodeRateLimitExceeded},
	provider.ErrCredentials: {hcloud.ErrorCodeUnauthorized, hcloud.ErrorCodeForbidden, "token_readonly"},
	provider.ErrQuota:       {hcloud.ErrorCodeResourceLimitExceeded, hcloud.ErrorCodeResourceUnavailable, hcloud.ErrorCodePlacementError},
	provider.ErrBadSpec:     {hcloud.ErrorCodeInvalidInput, hcloud.ErrorCodeInvalidServerType},
}

// failure keeps only the text of err, which otherwise holds the whole response.
func failure(action string, err error) error {
	text := hcloud.StabilizeError(err).Error()
	for kind, codes := range errorCodes {
		if hcloud.IsError(err, codes...) {
			return fmt.Errorf("%w: %s: %s", kind, action, text)
		}
	}
	return fmt.Errorf("%s: %s", action, text)
}
