// Package kinds knows about Kubernetes kinds: which are built in, and what fields they have.
package kinds

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// The resources that Usher has rules of its own for.
var (
	Namespaces           = schema.GroupResource{Resource: "namespaces"}
	Pods                 = schema.GroupResource{Resource: "pods"}
	PodTemplates         = schema.GroupResource{Resource: "podtemplates"}
	ProvisioningRequests = schema.GroupResource{Group: provreqv1.GroupName, Resource: "provisioningrequests"}
	Budgets              = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "budgets"}
	GPUClasses           = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "gpuclasses"}
	MemberClusters       = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "memberclusters"}
	Policies             = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "policies"}
	PolicyExceptions     = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "policyexceptions"}
	Proxies              = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "proxies"}
	ProxyPools           = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "proxypools"}
	ProxyProviders       = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "proxyproviders"}
	Works                = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "works"}
	WorkloadKinds        = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "workloadkinds"}
)

// TrainerGroup has Kubeflow's TrainJobs, and the runtimes that hold their pod templates.
const TrainerGroup = "trainer.kubeflow.org"

// BuiltInGroups are the API groups that the API server itself serves. A suffix cannot tell
// them: gateway.networking.k8s.io, for one, comes from CRDs.
var BuiltInGroups = []string{
	"",
	"admissionregistration.k8s.io",
	"apiextensions.k8s.io",
	"apiregistration.k8s.io",
	"apps",
	"authentication.k8s.io",
	"authorization.k8s.io",
	"autoscaling",
	"batch",
	"certificates.k8s.io",
	"coordination.k8s.io",
	"discovery.k8s.io",
	"events.k8s.io",
	"flowcontrol.apiserver.k8s.io",
	"internal.apiserver.k8s.io",
	"lifecycle.k8s.io",
	"networking.k8s.io",
	"node.k8s.io",
	"policy",
	"rbac.authorization.k8s.io",
	"resource.k8s.io",
	"scheduling.k8s.io",
	"storage.k8s.io",
	"storagemigration.k8s.io",
}
