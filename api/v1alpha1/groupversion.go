// Package v1alpha1 holds the kinds of the API group usher.dev.
//
// +kubebuilder:object:generate=true
// +groupName=usher.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the API group of Usher's kinds.
const GroupName = "usher.dev"

// GroupVersion is the group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// AddToScheme registers the kinds in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Budget{}, &BudgetList{},
		&ClusterUsageRecord{}, &ClusterUsageRecordList{},
		&GPUClass{}, &GPUClassList{},
		&MemberCluster{}, &MemberClusterList{},
		&Policy{}, &PolicyList{},
		&PolicyException{}, &PolicyExceptionList{},
		&Proxy{}, &ProxyList{},
		&ProxyPool{}, &ProxyPoolList{},
		&ProxyProvider{}, &ProxyProviderList{},
		&UsageRecord{}, &UsageRecordList{},
		&Work{}, &WorkList{},
		&WorkloadKind{}, &WorkloadKindList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
