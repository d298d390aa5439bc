package main

import (
	"context"
	"strings"

	"github.com/spf13/pflag"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	proxycontroller "github.com/usher-k8s/usher/controllers/proxy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
)

const (
	defaultNamespace            = "usher-system"
	defaultReservationNamespace = "usher-reservations"
)

// admissionFlags are the settings that change verdicts.
type admissionFlags struct {
	namespace, reservationNamespace, proxyNamespace string
	exemptNamespaces                                []string
	features                                        rules.Features
	caps                                            reserve.Caps
}

func (f *admissionFlags) bind(flags *pflag.FlagSet) {
	caps := reserve.DefaultCaps()
	flags.StringVar(&f.namespace, "system-namespace", defaultNamespace, "Usher's own namespace")
	flags.StringSliceVar(&f.exemptNamespaces, "exempt-namespaces", nil,
		"namespaces in which no Policy applies to built-in kinds, beside kube-system and Usher's own")
	flags.BoolVar(&f.features.GPUClasses, "gpu-classes", true, "apply GPUClasses, count their devices and copy their licences")
	flags.BoolVar(&f.features.Reservations, "reservations", true, "provision requests of the reserve class, and hand their capacity to pods")
	flags.BoolVar(&f.features.Proxies, "proxies", true, "provision Proxies")
	flags.BoolVar(&f.features.MemberClusters, "member-clusters", true, "connect to MemberClusters and carry Works to them")
	flags.StringVar(&f.reservationNamespace, "reservation-namespace", defaultReservationNamespace, "namespace of the placeholder pods")
	flags.StringVar(&f.proxyNamespace, "proxy-namespace", proxycontroller.DefaultPodNamespace, "namespace of the Kubernetes provider's pods")
	flags.Int64Var(&f.caps.MaxPods, "reservation-max-pods", caps.MaxPods, "most pods in one request of the reserve class")
	flags.DurationVar(&f.caps.MaxValidUntil, "reservation-max-wait", caps.MaxValidUntil, "largest ValidUntilSeconds of the reserve class")
	flags.DurationVar(&f.caps.MaxBooking, "reservation-max-booking", caps.MaxBooking, "largest BookingSeconds of the reserve class")
}

func (f *admissionFlags) settings() review.Settings {
	exempt := append([]string{f.namespace}, f.exemptNamespaces...)
	// Without its controller such a namespace does not exist, and whoever created it would be exempt.
	if f.features.Reservations {
		exempt = append(exempt, f.reservationNamespace)
	}
	if f.features.Proxies {
		exempt = append(exempt, f.proxyNamespace)
	}
	return review.Settings{
		Exemptions: review.Exemptions{Namespaces: exempt},
		Kinds:      rules.List(rules.Options{Features: f.features, Namespace: f.namespace, Caps: f.caps}),
	}
}

// adoptExemptions adds the namespaces that a cluster's Usher exempts, if the caller may read them.
func (f *admissionFlags) adoptExemptions(ctx context.Context, live client.Reader) {
	for _, name := range []string{v1alpha1.ExemptionsConfiguration, configurationName} {
		var configuration admissionregistrationv1.ValidatingWebhookConfiguration
		if live.Get(ctx, client.ObjectKey{Name: name}, &configuration) != nil {
			continue
		}
		if listed, found := configuration.Annotations[v1alpha1.AnnotationExemptNamespaces]; found {
			f.exemptNamespaces = append(f.exemptNamespaces, strings.FieldsFunc(listed, func(r rune) bool { return r == ',' })...)
			return
		}
	}
}
