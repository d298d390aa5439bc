package policytest

import (
	"context"
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/kubernetes/pkg/apis/rbac"
	rbacconversion "k8s.io/kubernetes/pkg/apis/rbac/v1"
	rbacvalidation "k8s.io/kubernetes/pkg/apis/rbac/validation"
	rbacauthorizer "k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac"
)

// permission is a rule of a Role, with where and for whom it holds.
type permission struct {
	rbacv1.PolicyRule `json:",inline"`
	// Namespace is empty for the whole cluster.
	Namespace string `json:"namespace"`
	// Users default to the test's user.
	Users []string `json:"users"`
	// Error, if set, makes the checks that the rule covers fail with it.
	Error string `json:"error"`
}

func (p *permission) validate(at *field.Path) error {
	var rule rbac.PolicyRule
	if err := rbacconversion.Convert_v1_PolicyRule_To_rbac_PolicyRule(&p.PolicyRule, &rule, nil); err != nil {
		return err
	}
	return rbacvalidation.ValidatePolicyRule(rule, p.Namespace != "", at).ToAggregate()
}

// authorizerOf answers by the first permission that covers a check, and allows nothing else.
func authorizerOf(permissions []permission, requester string) authorizer.UnconditionalAuthorizer {
	return authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		for _, p := range permissions {
			name := a.GetUser().GetName()
			isFor := slices.Contains(p.Users, name) || len(p.Users) == 0 && name == requester
			switch {
			case !isFor, p.Namespace != "" && p.Namespace != a.GetNamespace(), !rbacauthorizer.RuleAllows(a, &p.PolicyRule):
			case p.Error != "":
				return authorizer.DecisionNoOpinion, "", errors.New(p.Error)
			default:
				return authorizer.DecisionAllow, "", nil
			}
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
}
