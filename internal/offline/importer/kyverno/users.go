package kyverno

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

var (
	username = expr.Name("request.userInfo.username")
	groups   = expr.Name("request.userInfo.?groups.orValue([])")
)

// testUser is the CEL for a filter's subjects, roles and cluster roles.
func (m *matcher) testUser(f filter) expr.Expr {
	var tests []expr.Expr
	if len(f.Subjects) > 0 {
		tests = append(tests, isSubject(f.Subjects))
	}
	if len(f.Roles) > 0 {
		name := expr.Sum(expr.Name("binding.metadata.namespace"), expr.String(":"), expr.Name("binding.roleRef.name"))
		tests = append(tests, m.isBound("rolebindings", "RoleBinding", "Role", expr.OneOf(name, f.Roles...)))
	}
	if len(f.ClusterRoles) > 0 {
		isNamed := expr.OneOf(expr.Name("binding.roleRef.name"), f.ClusterRoles...)
		tests = append(tests, expr.Or(m.isBound("clusterrolebindings", "ClusterRoleBinding", "ClusterRole", isNamed), m.isBound("rolebindings", "RoleBinding", "ClusterRole", isNamed)))
	}
	return expr.And(tests...)
}

func isSubject(subjects []rbacv1.Subject) expr.Expr {
	var userNames, groupNames []string
	for _, subject := range subjects {
		switch subject.Kind {
		case rbacv1.UserKind:
			userNames = append(userNames, subject.Name)
		case rbacv1.ServiceAccountKind:
			userNames = append(userNames, serviceaccount.MakeUsername(subject.Namespace, subject.Name))
		case rbacv1.GroupKind:
			groupNames = append(groupNames, subject.Name)
		}
	}
	return expr.Or(expr.Matches(username, userNames...), groups.Exists("group", expr.Matches(expr.Name("group"), groupNames...)))
}

// isBound is true if some binding gives a role to the requester. As in Kyverno, a binding in any namespace counts.
func (m *matcher) isBound(resource, kind, roleKind string, isNamed expr.Expr) expr.Expr {
	is := func(kind string, test expr.Expr) expr.Expr {
		return expr.And(expr.OneOf(expr.Name("s.kind"), kind), test)
	}
	name := expr.Name("s.name")
	account := expr.Sum(expr.String(serviceaccount.ServiceAccountUsernamePrefix), expr.Name("s.?namespace.orValue(binding.metadata.?namespace.orValue(''))"), expr.String(":"), name)
	isRequester := expr.Or(is(rbacv1.UserKind, expr.Binary(name, "==", username)), is(rbacv1.GroupKind, expr.Binary(name, "in", groups)),
		is(rbacv1.ServiceAccountKind, expr.Binary(account, "==", username)))
	bindings := addLookup(m.spec, resource, rbacv1.SchemeGroupVersion.String(), kind).Method("list")
	return bindings.Exists("binding", expr.And(isNamed, expr.OneOf(expr.Name("binding.roleRef.kind"), roleKind), expr.Name("binding.?subjects.orValue([])").Exists("s", isRequester)))
}
