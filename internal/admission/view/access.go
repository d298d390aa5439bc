package view

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
)

// newAuthorizer asks the API server what a user may do. It keeps no answers, so a right that was
// just granted or revoked counts at once.
func newAuthorizer(config *rest.Config) (authorizer.UnconditionalAuthorizer, error) {
	reviews, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating a client for access reviews: %w", err)
	}
	delegate, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: reviews, AllowCacheTTL: -1, DenyCacheTTL: -1, WebhookRetryBackoff: &wait.Backoff{Steps: 1},
	}.New()
	return authorizer.AuthorizerFunc(func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		decision, reason, err := delegate.Authorize(ctx, a)
		if err != nil {
			err = fmt.Errorf("asking what %s may do: %w", a.GetUser().GetName(), err)
		}
		return decision, reason, err
	}), err
}

// WhoAmI asks the API server who the view's credentials belong to.
func (l *Live) WhoAmI(ctx context.Context) (*authenticationv1.UserInfo, error) {
	review := &authenticationv1.SelfSubjectReview{}
	if err := l.direct.Create(ctx, review); err != nil {
		return nil, fmt.Errorf("reaching the cluster: %w", err)
	}
	return &review.Status.UserInfo, nil
}
