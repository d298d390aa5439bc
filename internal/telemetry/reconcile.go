package telemetry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// maxActions bounds the action of one span.
const maxActions = 16

// Reconciler gives each call of r a span. The object is one of the kind that r's requests name,
// and must be in kinds.Scheme. The span's action is what the call wrote through a Transport, and
// what it gave to RecordAction.
func Reconciler(controller string, object runtime.Object, r reconcile.Reconciler) reconcile.Reconciler {
	kind, err := apiutil.GVKForObject(object, kinds.Scheme())
	utilruntime.Must(err)
	name := "reconcile " + controller
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		t := tracer.Load()
		if t == nil {
			return r.Reconcile(ctx, request)
		}
		ctx, span := (*t).Start(ctx, name)
		// A panic's value can quote anything, so only the fact is recorded.
		p, failure := &reconcileRecord{}, "panic; see the log"
		defer func() {
			Describe(span, controller, p.action(), kind, request.NamespacedName)
			if failure != "" {
				Fail(span, failure)
			}
			span.End()
		}()
		result, err := r.Reconcile(context.WithValue(ctx, recordKey{}, p), request)
		failure = p.errorText(err)
		if result.RequeueAfter > 0 {
			span.SetAttributes(attribute.String("requeueAfter", result.RequeueAfter.String()))
		}
		return result, err
	})
}

// RecordAction adds a step that is not a write to a cluster, such as "create instance", to the
// action of the current reconcile. Give a constant: actions are for grouping spans.
func RecordAction(ctx context.Context, action string) {
	p, ok := ctx.Value(recordKey{}).(*reconcileRecord)
	if !ok {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.actions) < maxActions && !slices.Contains(p.actions, action) {
		p.actions = append(p.actions, action)
		trace.SpanFromContext(ctx).AddEvent(action)
	}
}

type recordKey struct{}

// reconcileRecord is what one reconcile has done so far.
type reconcileRecord struct {
	mu      sync.Mutex
	actions []string
	// secretRefused is the HTTP status of a write to a Secret that failed.
	secretRefused string
}

func (p *reconcileRecord) action() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(strings.Join(p.actions, ", "), "none")
}

// errorText withholds the text of an error that may come from a write to a Secret, since the API
// server and its webhooks can quote what they refuse.
func (p *reconcileRecord) errorText(err error) string {
	if err == nil {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	refusal := p.secretRefused
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(status) {
		if details := status.Status().Details; details != nil && details.Kind == "Secret" {
			refusal = cmp.Or(refusal, string(status.Status().Reason))
		}
	}
	if refusal != "" {
		return "a write to a Secret failed (" + refusal + "); the error's text is withheld"
	}
	return cmp.Or(err.Error(), "an error without text")
}
