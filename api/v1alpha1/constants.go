package v1alpha1

// ConditionReady is the condition that every kind with a status has.
const ConditionReady = "Ready"

// ConditionWidened is on a Policy or a Budget while the API server sends Usher more for it than it
// matches. Its reason is ReasonConfigurationTooLarge.
const (
	ConditionWidened            = "Widened"
	ReasonConfigurationTooLarge = "ConfigurationTooLarge"
)

// ReserveClass is the provisioning class that Usher provisions itself.
const ReserveClass = "reserve.usher.dev"

// ResourceProxies is the resource of which a Managed Proxy demands one.
const ResourceProxies = "usher.dev/proxies"

// ResourceProxyProviderPrefix and the name of a ProxyProvider are the resource under which a Budget limits
// the proxies on that provider.
const ResourceProxyProviderPrefix = "proxyprovider.usher.dev/"

// ResourceGPUClassPrefix and the name of a GPUClass are the resource under which a Budget limits
// the devices of that class.
const ResourceGPUClassPrefix = "gpuclass.usher.dev/"

// AnnotationDefaulted lists, as a JSON array of paths, the parameters, labels and annotations
// that Usher added to a ProvisioningRequest, so that it can restore them when an update leaves
// them out.
const AnnotationDefaulted = "usher.dev/defaulted"

// AnnotationDemand holds, as JSON, the demand of a ProvisioningRequest and a hash of each of its
// templates, as they were at admission. On a Work it holds those of the manifests. Only Usher can set it.
const AnnotationDemand = "usher.dev/demand"

// GateReservation is the scheduling gate that holds a pod until a placeholder has made way for it.
const GateReservation = "usher.dev/reservation"

// LabelGang asks for all of a workload's pods or none. Its value is "true", on the workload's own metadata.
const LabelGang = "usher.dev/gang"

// LabelGangUID has the UID of a gang's workload. It is on the requests and PodTemplates that Usher
// derives from that, and on the pods that may start.
const LabelGangUID = "usher.dev/gang-uid"

// GateGang is the scheduling gate that holds a gang's pod until there is a place for each.
const GateGang = "usher.dev/gang"

// ExemptionsConfiguration names a ValidatingWebhookConfiguration that has no webhooks, and so no
// secret, and that tenants may therefore read.
const ExemptionsConfiguration = "usher-exemptions"

// AnnotationExemptNamespaces is on ExemptionsConfiguration and on the validating webhook configuration. It
// lists, with commas, the namespaces that the installation exempts, so that the command line can do the same.
const AnnotationExemptNamespaces = "usher.dev/exempt-namespaces"

// AnnotationOrigin holds, as JSON, what a Proxy, ProxyPool, ProxyProvider, Work, MemberCluster or ProvisioningRequest
// must still know after a restore from a backup. Only Usher and administrators can set it.
const AnnotationOrigin = "usher.dev/origin"

// AnnotationTakeOver is set to "true" on a ProxyProvider or a MemberCluster to say that the installations which
// it and its users were restored from are gone. Usher records that, and removes the annotation.
const AnnotationTakeOver = "usher.dev/take-over"

// ConditionAwaitingTakeOver is on a ProxyProvider or a Work only while Usher leaves alone what another
// installation made. Its reason is ReasonRestored.
const ConditionAwaitingTakeOver = "AwaitingTakeOver"

// ReasonRestored says that an object comes from a backup of another installation, which may still run.
const ReasonRestored = "Restored"
