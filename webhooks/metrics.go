package webhooks

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
)

var (
	requestsTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "usher_admission_requests_total",
		Help: "Admission reviews, by result: allowed, denied or error.",
	}, []string{"webhook", "operation", "result"})
	requestDuration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "usher_admission_duration_seconds",
		Help:    "Time from receiving a review to having its answer.",
		Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5},
	}, []string{"webhook"})
	violationsTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "usher_policy_violations_total",
		Help: "Violations found at admission. The policy is empty for a built-in rule or a budget.",
	}, []string{"policy", "action"})
	failuresTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "usher_policy_failures_total",
		Help: "Times that a policy, or a rule of it, could not be evaluated at admission.",
	}, []string{"policy"})
	unknownCallersTotal = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "usher_admission_unknown_callers_total",
		Help: "Calls that were refused for a wrong path or the lack of a client certificate.",
	})
	unpublishedGauge = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "usher_policies_unpublished",
		Help: "Policies whose latest edit is not known to be in the webhook configurations.",
	})
)

var registerMetrics = sync.OnceFunc(func() {
	metrics.Registry.MustRegister(requestsTotal, requestDuration, violationsTotal, failuresTotal, unknownCallersTotal, unpublishedGauge)
	// A series that is born at 1 has no rate, so the first error would go unseen.
	for _, path := range []string{mutatePath, validatePath} {
		requestsTotal.WithLabelValues(webhookName(path), "", resultError)
		for _, operation := range []admissionv1.Operation{admissionv1.Create, admissionv1.Update} {
			requestsTotal.WithLabelValues(webhookName(path), string(operation), resultError)
		}
	}
})

var (
	configurationsMissing = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "usher_enforcement_off",
		Help: "1 while a webhook configuration has been deleted and Usher may not create it.",
	})
	widenedGauge = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "usher_registration_widened",
		Help: "Policies and budgets whose webhooks match more than they do, so that the configuration fits.",
	})
	refusedGauge = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "usher_registration_refused",
		Help: "Policies for which the cluster refuses a webhook.",
	})
	rotationWaiting = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "usher_path_rotation_waiting",
		Help: "1 while a new secret for the webhooks' path cannot be published yet.",
	})
)

var registerRegistrarMetrics = sync.OnceFunc(func() {
	metrics.Registry.MustRegister(configurationsMissing, widenedGauge, refusedGauge, rotationWaiting)
})

// observe records one review. A nil response is an error, whose request is not trusted for a label.
func observe(path string, request *policy.Request, response *admissionv1.AdmissionResponse, took time.Duration) {
	if path == probePath {
		return
	}
	webhook, operation := webhookName(path), string(request.Operation)
	if response == nil {
		operation = ""
	}
	requestsTotal.WithLabelValues(webhook, operation, resultOf(response)).Inc()
	requestDuration.WithLabelValues(webhook).Observe(took.Seconds())
}

func webhookName(path string) string { return strings.TrimPrefix(path, "/") }

const resultError = "error"

func resultOf(response *admissionv1.AdmissionResponse) string {
	switch {
	case response == nil, !response.Allowed && response.Result.Code >= 500:
		return resultError
	case !response.Allowed:
		return "denied"
	}
	return "allowed"
}

func countFindings(verdict *review.Verdict) {
	for _, violation := range verdict.Violations {
		violationsTotal.WithLabelValues(violation.Policy, string(violation.Action)).Inc()
	}
	for _, failure := range verdict.Failures {
		failuresTotal.WithLabelValues(failure.Policy.Name).Inc()
	}
}

// forgetPolicy bounds the series by the policies that exist.
func forgetPolicy(name string) {
	violationsTotal.DeletePartialMatch(prometheus.Labels{"policy": name})
	failuresTotal.DeleteLabelValues(name)
}
