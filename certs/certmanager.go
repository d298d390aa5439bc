package certs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	cmclient "github.com/cert-manager/cert-manager/pkg/client/clientset/versioned/typed/certmanager/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// issuanceTimeout is how long cert-manager may take over a certificate before that is an error.
const issuanceTimeout = time.Minute

// waitingError is a state that every issuance passes through, so it is logged as an error only if it lasts.
type waitingError struct{ error }

// certManager asks cert-manager for a certificate and reads its answer.
type certManager struct {
	api       clients
	cm        cmclient.CertmanagerV1Interface
	namespace string
	hosts     []string
	objects   []client.Object

	// applied has each object's revision as we last left it. Comparing specs
	// instead would never settle if an admission webhook edits them.
	applied map[client.Object]revision
}

type revision struct {
	uid        types.UID
	generation int64
}

func revisionOf(o client.Object) revision { return revision{o.GetUID(), o.GetGeneration()} }

// watches leaves the CA's objects to the periodic reconciles: they matter only at a renewal.
func (m *certManager) watches() []namedWatch {
	return []namedWatch{
		secretWatch(m.api, types.NamespacedName{Namespace: m.namespace, Name: issuedSecret}),
		{api: m.cm.RESTClient(), resource: "certificates", kind: &cmapi.Certificate{}, key: types.NamespacedName{Namespace: m.namespace, Name: servingName}},
	}
}

// readIssued returns the certificate that cert-manager last issued, if it is usable,
// and what is wrong, if anything. There can be both.
func (m *certManager) readIssued(ctx context.Context, now time.Time) (*issuedCert, error) {
	// The Certificates are read first, so the Secret is at least as new as their status.
	certificates, certManagerErr := m.applyAll(ctx)
	o, secretErr := m.readIssuedSecret(ctx, now)
	if o != nil {
		o.outdated = certManagerErr != nil || !ready(certificates[len(certificates)-1])
	}
	for _, c := range certificates {
		if certManagerErr == nil {
			certManagerErr = m.diagnose(ctx, c, now)
		}
	}
	if err := cmp.Or(certManagerErr, secretErr); err != nil {
		return o, err
	}
	if renewal := certificates[len(certificates)-1].Status.RenewalTime; renewal != nil {
		return o, o.checkValidUntil(renewal.Time)
	}
	return o, nil
}

func (m *certManager) readIssuedSecret(ctx context.Context, now time.Time) (*issuedCert, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secret, err := m.api.core.Secrets(m.namespace).Get(ctx, issuedSecret, metav1.GetOptions{})
	if err != nil {
		return nil, waitingError{fmt.Errorf("reading cert-manager's Secret: %w", err)}
	}
	o, err := newIssuedCert(secret.Data, m.hosts, now)
	if err != nil {
		return nil, fmt.Errorf("not using cert-manager's Secret %s: %w", issuedSecret, err)
	}
	return o, nil
}

// applyAll applies the Issuers and Certificates, and returns the live Certificates, the serving one last.
func (m *certManager) applyAll(ctx context.Context) (certificates []*cmapi.Certificate, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, want := range m.objects {
		live, err := m.apply(ctx, want)
		if err != nil {
			return nil, explainNotInstalled(fmt.Errorf("keeping %s %s: %w", want.GetObjectKind().GroupVersionKind().Kind, want.GetName(), err))
		}
		if c, ok := live.(*cmapi.Certificate); ok {
			certificates = append(certificates, c)
		}
	}
	return certificates, nil
}

// apply applies an object unless it is as we left it. Fields that others added stay.
func (m *certManager) apply(ctx context.Context, want client.Object) (client.Object, error) {
	resource, _ := meta.UnsafeGuessKindToResource(want.GetObjectKind().GroupVersionKind())
	api := m.cm.RESTClient()
	got, err := api.Get().Namespace(m.namespace).Resource(resource.Resource).Name(want.GetName()).Do(ctx).Get()
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if live, ok := got.(client.Object); ok && revisionOf(live) == m.applied[want] {
		return live, nil
	}
	body, err := json.Marshal(want)
	if err != nil {
		return nil, err
	}
	got, err = api.Patch(types.ApplyPatchType).Namespace(m.namespace).Resource(resource.Resource).Name(want.GetName()).
		Param("fieldManager", fieldManager).Param("force", "true").Body(body).Do(ctx).Get()
	if err != nil {
		return nil, err
	}
	live, ok := got.(client.Object)
	if !ok {
		return nil, fmt.Errorf("the API server answered with a %T", got)
	}
	m.applied[want] = revisionOf(live)
	return live, nil
}

// explainNotInstalled says that cert-manager is missing if its kinds are not found.
func explainNotInstalled(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if ok && apierrors.IsNotFound(err) && ptr.Deref(status.Status().Details, metav1.StatusDetails{}).Kind != "namespaces" {
		return fmt.Errorf("cert-manager is not installed; install it, or run Usher without its --cert-manager flags: %w", err)
	}
	return err
}

func ready(c *cmapi.Certificate) bool {
	condition := apiutil.GetCertificateCondition(c, cmapi.CertificateConditionReady)
	return condition != nil && condition.Status == cmmeta.ConditionTrue && condition.ObservedGeneration == c.Generation
}

// diagnose says why a Certificate is not ready, or not renewed in time.
func (m *certManager) diagnose(ctx context.Context, c *cmapi.Certificate, now time.Time) error {
	problem := "is not ready"
	if ready(c) {
		if c.Status.RenewalTime == nil || now.Before(c.Status.RenewalTime.Add(issuanceTimeout)) {
			return nil
		}
		problem = "was due for renewal at " + c.Status.RenewalTime.UTC().Format(time.RFC3339)
	}
	cause := "cert-manager has not acted on it; check that its controller runs"
	if issuing := apiutil.GetCertificateCondition(c, cmapi.CertificateConditionIssuing); issuing != nil {
		cause = cmp.Or(m.requestStatus(ctx, c), issuing.Message)
	}
	return waitingError{fmt.Errorf("the Certificate %s, of %s %s, %s: %s", c.Name, c.Spec.IssuerRef.Kind, c.Spec.IssuerRef.Name, problem, cause)}
}

// requestStatus describes the Certificate's open request, the only place where
// cert-manager says that an issuer is missing or not ready. It is empty if there is none to read.
func (m *certManager) requestStatus(ctx context.Context, c *cmapi.Certificate) string {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	requests, err := m.cm.CertificateRequests(m.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return ""
	}
	next := strconv.Itoa(ptr.Deref(c.Status.Revision, 0) + 1)
	for _, r := range requests.Items {
		if !metav1.IsControlledBy(&r, c) || r.Annotations[cmapi.CertificateRequestRevisionAnnotationKey] != next {
			continue
		}
		if condition := apiutil.GetCertificateRequestCondition(&r, cmapi.CertificateRequestConditionReady); condition != nil {
			return fmt.Sprintf("CertificateRequest %s: %s", r.Name, condition.Message)
		}
		if !apiutil.CertificateRequestIsApproved(&r) {
			return fmt.Sprintf("CertificateRequest %s is not approved", r.Name)
		}
		return fmt.Sprintf("no issuer has answered CertificateRequest %s", r.Name)
	}
	return ""
}
