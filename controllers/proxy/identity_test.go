package proxy

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// These values are stored in clusters. A change to one makes an upgrade replace every proxy.
func TestIdentitiesSurviveUpgrades(t *testing.T) {
	quotaErrors := func(sources ...string) *v1alpha1.ProxySpec {
		return &v1alpha1.ProxySpec{
			Port: 8080, Location: "fsn1", Size: "cx22", AllowedSources: sources, AllowedDestinations: []string{".example.com"},
		}
	}
	p := &v1alpha1.Proxy{
		ObjectMeta: metav1.ObjectMeta{UID: "0a1b2c3d-0000-4000-8000-123456789abc"},
		Status:     v1alpha1.ProxyStatus{Attempt: 12},
	}
	for _, c := range []struct{ got, want string }{
		{specHash(&v1alpha1.ProxySpec{Port: 3128}), "2859d730566cd0c649da1307caa30420"},
		{specHash(&v1alpha1.ProxySpec{Port: 3128, AllowedSources: []string{}}), "2859d730566cd0c649da1307caa30420"},
		{specHash(quotaErrors("192.0.2.0/24", "203.0.113.0/24")), "ec9d3798e7c356dde9e4f784807bd675"},
		{specHash(quotaErrors("203.0.113.0/24", "192.0.2.0/24")), "ec9d3798e7c356dde9e4f784807bd675"},
		{instanceName(p), "usher-0a1b2c3d000040008000123456789abc-12"},
		{credentialsSecretName(p), "proxy-credentials-0a1b2c3d-0000-4000-8000-123456789abc"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}
