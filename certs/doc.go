// Package certs gives the webhook server a certificate that the API server trusts.
//
// One Secret holds the certificates. Every process loads it into a Source. The leader
// also runs the issuer, which creates, repairs and rotates the Secret and copies
// its CAs into the webhook configurations. The two halves share nothing but
// the Secret's standard keys and the CAs that the Source last saw.
//
// With cert-manager the issuer signs nothing. It asks for a certificate, which
// arrives in a second Secret, and promotes that into the first in the same stages.
package certs

// RBAC cannot limit create by name. It can limit list and watch, because they select by name.
//
// +kubebuilder:rbac:groups="",namespace=usher-system,resources=secrets,verbs=create
// +kubebuilder:rbac:groups="",namespace=usher-system,resources=secrets,resourceNames=usher-webhook-tls,verbs=get;list;watch;update
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations;validatingwebhookconfigurations,resourceNames=usher,verbs=get;list;watch;patch

// With cert-manager only. These objects are created by server-side apply, whose create RBAC can limit by name.
//
// +kubebuilder:rbac:roleName=usher-cert-manager,groups="",namespace=usher-system,resources=secrets,resourceNames=usher-webhook-issued,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-cert-manager,groups=cert-manager.io,namespace=usher-system,resources=issuers,resourceNames=usher-selfsigned;usher-webhook-ca,verbs=get;create;patch
// +kubebuilder:rbac:roleName=usher-cert-manager,groups=cert-manager.io,namespace=usher-system,resources=certificates,resourceNames=usher-webhook;usher-webhook-ca,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:roleName=usher-cert-manager,groups=cert-manager.io,namespace=usher-system,resources=certificaterequests,verbs=list
