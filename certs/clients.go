package certs

import (
	"net/http"

	admissionregistrationv1 "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// clients are the two that this package needs. A whole clientset would add 9 MB to every process.
type clients struct {
	core      corev1client.CoreV1Interface
	admission rest.Interface
}

func newClients(config *rest.Config, httpClient *http.Client) (clients, error) {
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return clients{}, err
	}
	admission, err := admissionregistrationv1.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return clients{}, err
	}
	return clients{core, admission.RESTClient()}, nil
}
