package view

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// accessReviewer asks the API server what a user may do. It keeps no answers, so a right that
// was just granted or revoked counts at once.
type accessReviewer struct{ client client.Writer }

func (r accessReviewer) Authorize(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	user := a.GetUser()
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:   user.GetName(),
		UID:    user.GetUID(),
		Groups: user.GetGroups(),
		Extra:  map[string]authorizationv1.ExtraValue{},
	}}
	for key, values := range user.GetExtra() {
		review.Spec.Extra[key] = values
	}
	if a.IsResourceRequest() {
		review.Spec.ResourceAttributes = resourceAttributes(a)
	} else {
		review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Path: a.GetPath(), Verb: a.GetVerb()}
	}
	if err := r.client.Create(ctx, review); err != nil {
		return authorizer.DecisionNoOpinion, "", fmt.Errorf("asking what %s may do: %w", user.GetName(), err)
	}
	switch status := review.Status; {
	case status.Allowed:
		return authorizer.DecisionAllow, status.Reason, nil
	case status.Denied:
		return authorizer.DecisionDeny, status.Reason, nil
	default:
		return authorizer.DecisionNoOpinion, status.Reason, nil
	}
}

func resourceAttributes(a authorizer.Attributes) *authorizationv1.ResourceAttributes {
	attributes := &authorizationv1.ResourceAttributes{
		Verb:        a.GetVerb(),
		Group:       a.GetAPIGroup(),
		Version:     a.GetAPIVersion(),
		Resource:    a.GetResource(),
		Subresource: a.GetSubresource(),
		Namespace:   a.GetNamespace(),
		Name:        a.GetName(),
	}
	// A selector that does not parse is left out, which asks for more rights, never for fewer.
	if requirements, _ := a.GetLabelSelector(); len(requirements) > 0 {
		attributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{RawSelector: requirements.String()}
	}
	if requirements, _ := a.GetFieldSelector(); len(requirements) > 0 {
		attributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{}
		for _, r := range requirements {
			operator := metav1.FieldSelectorOpIn
			if r.Operator == "!=" {
				operator = metav1.FieldSelectorOpNotIn
			}
			attributes.FieldSelector.Requirements = append(attributes.FieldSelector.Requirements,
				metav1.FieldSelectorRequirement{Key: r.Field, Operator: operator, Values: []string{r.Value}})
		}
	}
	return attributes
}

// WhoAmI asks the API server who the view's credentials belong to.
func (l *Live) WhoAmI(ctx context.Context) (*authenticationv1.UserInfo, error) {
	review := &authenticationv1.SelfSubjectReview{}
	if err := l.direct.Create(ctx, review); err != nil {
		return nil, fmt.Errorf("reaching the cluster: %w", err)
	}
	return &review.Status.UserInfo, nil
}
