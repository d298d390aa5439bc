package reserve_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const (
	reserveClass = "reserve.usher.dev"
	check        = "check-capacity.autoscaling.x-k8s.io"
	atomic       = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
	queued       = "queued-provisioning.gke.io"
)

type parameters = map[string]provreqv1.Parameter

func request(name string, p parameters, counts ...int32) *provreqv1.ProvisioningRequest {
	pr := &provreqv1.ProvisioningRequest{Spec: provreqv1.ProvisioningRequestSpec{ProvisioningClassName: name, Parameters: p}}
	pr.Namespace = "team"
	for _, count := range counts {
		pr.Spec.PodSets = append(pr.Spec.PodSets, provreqv1.PodSet{Count: count})
	}
	return pr
}

func findings(pr *provreqv1.ProvisioningRequest, sets []pod.Set) []string {
	errs, warnings := reserve.ValidateRequest(pr, sets, reserve.Caps{MaxPods: 10, MaxBooking: time.Hour})
	var lines []string
	for _, err := range errs {
		lines = append(lines, err.Field+": "+err.Detail)
	}
	for _, warning := range warnings {
		lines = append(lines, "warning: "+warning)
	}
	return lines
}

func TestParametersAndCaps(t *testing.T) {
	for name, tc := range map[string]struct {
		pr   *provreqv1.ProvisioningRequest
		want []string
	}{
		"ours at the caps": {pr: request(reserveClass, parameters{"ValidUntilSeconds": "86400", "BookingSeconds": "3600"}, 4, 6)},
		"check-capacity":   {pr: request(check, parameters{"noRetry": "true", "processorInstance": "a"})},
		"queued":           {pr: request(queued, parameters{"maxRunDurationSeconds": "600", "capacitySearchStrategy": "OBTAINABILITY"})},
		"others uncapped":  {pr: request(atomic, parameters{"ValidUntilSeconds": "999999"}, math.MaxInt32)},
		"extra parameter":  {pr: request(check, parameters{"ValidUntilSeconds": "soon"})},
		"ours over the caps": {request(reserveClass, parameters{"BookingSeconds": "3601", "ValidUntilSeconds": "0"}, math.MaxInt32, math.MaxInt32), []string{
			`spec.parameters.BookingSeconds: "3601" is longer than this class allows; use 3600 seconds or fewer`,
			`spec.parameters.ValidUntilSeconds: "0" leaves no time; use 1 second or more`,
			`spec.podSets: asks for 4294967294 pods; one request of class reserve.usher.dev may ask for 10, so lower the counts`,
		}},
		"a duration": {request(atomic, parameters{"ValidUntilSeconds": "1h"}), []string{
			`spec.parameters.ValidUntilSeconds: "1h" is not a whole number of seconds; write digits only, such as "3600"`,
		}},
		"beyond int64": {request(reserveClass, parameters{"BookingSeconds": "99999999999999999999"}), []string{
			`spec.parameters.BookingSeconds: "99999999999999999999" is longer than this class allows; use 3600 seconds or fewer`,
		}},
		"not a choice": {request(check, parameters{"noRetry": "yes"}), []string{
			`spec.parameters.noRetry: "yes" is not a value that this class knows; use "true" or "false"`,
		}},
		"near miss": {request(atomic, parameters{"validUntilSeconds": "1"}), []string{
			`warning: unknown parameter "validUntilSeconds"; did you mean ValidUntilSeconds?`,
		}},
		"unknown to ours": {request(reserveClass, parameters{"Booking": "60"}), []string{
			`spec.parameters.Booking: is not a parameter of class reserve.usher.dev; remove it, or use the nearest, BookingSeconds`,
		}},
		"unknown class": {request("reserve.usher.io", parameters{"ValidUntilSeconds": "soon"}), []string{
			`warning: unknown class "reserve.usher.io"; the nearest known is reserve.usher.dev`,
		}},
	} {
		if diff := cmp.Diff(tc.want, findings(tc.pr, nil)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWarningsKeepTheirAdvice(t *testing.T) {
	for advice, pr := range map[string]*provreqv1.ProvisioningRequest{
		atomic:       request(atomic+strings.Repeat("x", 200), nil),
		reserveClass: request(reserveClass+strings.Repeat("\x00", 20), nil),
	} {
		_, warnings := reserve.ValidateRequest(pr, nil, reserve.DefaultCaps())
		if len(warnings) != 1 || len(warnings[0]) > 120 || !strings.HasSuffix(warnings[0], advice) {
			t.Errorf("got %q, want one warning of at most 120 bytes that ends in %s", warnings, advice)
		}
	}
}

func TestTemplateRules(t *testing.T) {
	set := func(name, text string) pod.Set {
		set := pod.Set{TemplateName: name, Template: &corev1.PodTemplateSpec{}}
		if err := yaml.UnmarshalStrict([]byte(text), set.Template); err != nil {
			t.Fatal(err)
		}
		return set
	}
	leader := set("leader", `metadata: {labels: {role: leader}}`)
	pinned := set("pinned", `spec: {nodeName: n1, resourceClaims: [{name: gpu}]}`)
	worker := set("worker", `
spec:
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {role: leader}}}]`)
	for name, tc := range map[string]struct {
		class string
		sets  []pod.Set
		want  []string
	}{
		"affinity to another set": {class: reserveClass, sets: []pod.Set{leader, worker}},
		"a template is missing":   {class: reserveClass, sets: []pod.Set{{TemplateName: "leader"}, worker}},
		"another class":           {class: check, sets: []pod.Set{pinned, worker}},
		"a shared template": {reserveClass, []pod.Set{leader, pinned, pinned}, []string{
			`spec.podSets[1].podTemplateRef.name: in PodTemplate "pinned", template.spec.nodeName "n1" bypasses the scheduler; ` +
				`use a nodeSelector on kubernetes.io/hostname`,
			`spec.podSets[1].podTemplateRef.name: in PodTemplate "pinned", template.spec.resourceClaims[0] "gpu" is a DRA claim, ` +
				`which a placeholder cannot hold; ask for the device in resources.limits`,
		}},
		"affinity to other pods": {reserveClass, []pod.Set{worker}, []string{
			`spec.podSets[0].podTemplateRef.name: in PodTemplate "worker", ` +
				`template.spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0] "role=leader" selects no pod of ` +
				`this request; select the labels of one of its templates, or make the term preferred`,
		}},
	} {
		if diff := cmp.Diff(tc.want, findings(request(tc.class, nil), tc.sets)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestDurations(t *testing.T) {
	for name, tc := range map[string]struct {
		parameters parameters
		caps       reserve.Caps
		want       [2]time.Duration
	}{
		"defaults":         {want: [2]time.Duration{30 * time.Minute, 10 * time.Minute}},
		"given":            {parameters{"ValidUntilSeconds": "5", "BookingSeconds": "7"}, reserve.Caps{}, [2]time.Duration{5 * time.Second, 7 * time.Second}},
		"caps on defaults": {parameters{"BookingSeconds": "999"}, reserve.Caps{MaxValidUntil: time.Minute, MaxBooking: time.Second}, [2]time.Duration{time.Minute, time.Second}},
	} {
		validUntil, booking := reserve.Durations(request(reserveClass, tc.parameters), tc.caps)
		if got := [2]time.Duration{validUntil, booking}; got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
