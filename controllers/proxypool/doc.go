// Package proxypool keeps each ProxyPool's members, its gateway and its Secret.
//
// The members are Proxies, which the API server admits like any other, and whose own controller sees to
// their instances. Each pass plans anew from the members that exist. One is deleted only after the gateway
// has been told to drain it, the status has recorded until when, and that time has come.
package proxypool

// +kubebuilder:rbac:roleName=usher-proxies,groups=usher.dev,resources=proxypools,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=usher-proxies,groups=usher.dev,resources=proxypools/status,verbs=update
// +kubebuilder:rbac:roleName=usher-proxies,groups=usher.dev,resources=proxies,verbs=create;delete
