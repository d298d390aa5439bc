package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	storedIngresses = 10_000
	ingressTeams    = 20
	// The pods of these two namespaces are judged by a rule with a look-up, and by the same rule without.
	withLookup, withoutLookup = "with-lookup", "without-lookup"
)

// lookupRow is the cost of one sort of create.
type lookupRow struct {
	Name string `json:"name"`
	// Review is the webhook's own time, and Create the client's.
	Review float64 `json:"review_ms"`
	Create float64 `json:"create_p50_ms"`
	// Memory is the webhook's peak so far.
	Memory float64 `json:"rss_mib"`
}

func (l lookupRow) cells() string {
	return fmt.Sprintf("%s\t%.3f\t%.2f\t%.0f", l.Name, l.Review, l.Create, l.Memory)
}

func measureLookups(ctx context.Context, dir string, r *results) (err error) {
	e := &engine{kind: unscreened}
	defer func() { err = errors.Join(err, e.stop()) }()
	if err := e.startAmongIngresses(ctx, dir); err != nil {
		return err
	}
	log.Print("Creating pods and Ingresses")
	pods := func(name, namespace string) stream {
		return stream{name: name, object: func(number int) (string, any) { return podsPath(namespace), teamPod(namespace, number, 0) }}
	}
	ingresses := func(name, team, prefix string) stream {
		return stream{name: name, object: func(number int) (string, any) {
			return "/apis/networking.k8s.io/v1/namespaces/" + team + "/ingresses", newIngress(team, storedIngresses+number, prefix)
		}}
	}
	podRows, err := e.measureReviews(ctx, load{rounds: 30, serial: 20}, pods("a pod, without a look-up", withoutLookup), pods("a pod, with get", withLookup))
	if err != nil {
		return err
	}
	ingressRows, err := e.measureReviews(ctx, load{rounds: 3, serial: 5}, ingresses("unique-ingress-hosts", teamName(0), ""), ingresses("with a wildcard host", teamName(1), "*."))
	if err != nil {
		return err
	}
	ratio := podRows[1].Review / podRows[0].Review
	r.Lookups = slices.Concat(podRows, ingressRows)
	r.LookupTargets = []target{{"a review with get to one without", ratio, "under 1.1", ratio < 1.1}}
	return nil
}

func (e *engine) startAmongIngresses(ctx context.Context, dir string) (err error) {
	log.Printf("Storing %d Ingresses", storedIngresses)
	if e.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	if err := errors.Join(addTeam(ctx, e.Client, withLookup), addTeam(ctx, e.Client, withoutLookup),
		inParallel(ctx, ingressTeams, func(i int) error { return addTeam(ctx, e.Client, teamName(i)) })); err != nil {
		return err
	}
	if err := inParallel(ctx, storedIngresses, func(i int) error { return e.Client.Create(ctx, newIngress(teamName(i%ingressTeams), i, "")) }); err != nil {
		return err
	}
	unique, err := libraryPolicy("unique-ingress-hosts")
	if err != nil {
		return err
	}
	policies := []*v1alpha1.Policy{unique}
	const app = "object.metadata.labels['app.kubernetes.io/name']"
	for namespace, rule := range map[string]string{
		withoutLookup: app + " != 'unknown'",
		withLookup:    "lookups.ingresses.get('team-0', 'web-5000').value().spec.ingressClassName != " + app,
	} {
		p, err := libraryPolicy("pod-labels")
		if err != nil {
			return err
		}
		p.Name, p.Spec.Variables, p.Spec.Validations = namespace, nil, []v1alpha1.Validation{{Expression: rule}}
		p.Spec.MatchConstraints.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": namespace}}
		if policies = append(policies, p); namespace == withLookup {
			p.Spec.Lookups = unique.Spec.Lookups
		}
	}
	log.Print("Starting Usher, and waiting for its audit of them")
	if err := e.startUsher(ctx, dir, policies); err != nil {
		return err
	}
	thief := newIngress(teamName(1), 1, "")
	thief.Namespace = teamName(0)
	return e.refuses(ctx, thief, "another namespace has the host")
}

// newIngress has two hosts, and a certificate for them. prefix starts the first.
func newIngress(team string, number int, prefix string) *networkingv1.Ingress {
	name := fmt.Sprint("web-", number)
	hosts := []string{prefix + name + "." + team + ".example.com", fmt.Sprintf("www.%s-%s.example.org", name, team)}
	ingress := &networkingv1.Ingress{
		TypeMeta: metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "Ingress"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: team, Name: name, Labels: map[string]string{"app.kubernetes.io/name": name, "app.kubernetes.io/managed-by": "Helm"},
			Annotations: map[string]string{"cert-manager.io/cluster-issuer": "letsencrypt", "meta.helm.sh/release-name": name},
		},
		Spec: networkingv1.IngressSpec{IngressClassName: new("public"), TLS: []networkingv1.IngressTLS{{Hosts: hosts, SecretName: name + "-tls"}}},
	}
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: name, Port: networkingv1.ServiceBackendPort{Number: 80}}}
	for _, host := range hosts {
		rule := networkingv1.IngressRule{Host: host}
		rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: backend}}}
		ingress.Spec.Rules = append(ingress.Spec.Rules, rule)
	}
	return ingress
}

// measureReviews takes the webhook's mean time in each turn of a stream, and gives the median of those.
func (e *engine) measureReviews(ctx context.Context, l load, streams ...stream) ([]lookupRow, error) {
	spent, err := e.timeInReviews(ctx)
	if err != nil {
		return nil, err
	}
	means := make([][]time.Duration, len(streams))
	for i := range streams {
		streams[i].config, streams[i].afterTurn = e.Config, func(ctx context.Context, created int) error {
			now, err := e.timeInReviews(ctx)
			means[i], spent = append(means[i], (now-spent)/time.Duration(created)), now
			return err
		}
	}
	speeds, err := l.measure(ctx, streams)
	if err != nil {
		return nil, err
	}
	memory, err := e.memory(nil)
	rows := make([]lookupRow, len(streams))
	for i, s := range streams {
		rows[i] = lookupRow{Name: s.name, Review: 1000 * quantile(means[i][1:], 0.5).Seconds(), Create: speeds[i].P50, Memory: memory}
	}
	return rows, err
}

// timeInReviews is how long the validating webhook has worked in all.
func (e *engine) timeInReviews(ctx context.Context) (time.Duration, error) {
	text, err := harness.Fetch(ctx, "http://"+e.metricsAddress+"/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(text) {
		if series, value, _ := strings.Cut(line, " "); strings.HasPrefix(series, `usher_admission_duration_seconds_sum{webhook="validat`) {
			seconds, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			return time.Duration(seconds * float64(time.Second)), err
		}
	}
	return 0, errors.New("usher_admission_duration_seconds has no review, though Usher has refused an Ingress")
}
