package kubernetes

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

// The wording of a ResourceQuota's refusal is held by the providers' contract test, on a real API server.
func TestOnlyARefusalByAuthorizationIsAboutCredentials(t *testing.T) {
	unauthorized := responsewriters.ForbiddenStatusError(authorizer.AttributesRecord{
		User: &user.DefaultInfo{Name: "usher"}, Verb: "create", Namespace: "proxies", Resource: "pods", ResourceRequest: true,
	}, "")
	if err := failure(unauthorized); !errors.Is(err, provider.ErrCredentials) {
		t.Errorf("a refusal by authorization gives %v", err)
	}
	notAdmitted := apierrors.NewForbidden(corev1.Resource("pods"), "a", errors.New("violates PodSecurity"))
	if err := failure(notAdmitted); errors.Is(err, provider.ErrCredentials) || errors.Is(err, provider.ErrQuota) {
		t.Errorf("a refusal by admission gives %v", err)
	}
}
