package parity

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// answer is what either side says about an object.
type answer struct {
	Allowed bool
	// Denials and Warnings are sorted lines. The server's own checks word things differently from
	// Usher's, so Denials has only the refusedByServer for those.
	Denials, Warnings []string
	// Invalid are the fields that the server's own checks name, if it could decode the object.
	Invalid []string
	// Object is set if it is allowed.
	Object fields
}

const (
	refusedByServer = "refused by the server's own checks"
	nativePrefix    = "native-"
)

// serverSet are the fields that the API server fills in after mutation.
var serverSet = strings.Fields(`
	status metadata.uid metadata.resourceVersion metadata.creationTimestamp metadata.generation metadata.managedFields
	metadata.annotations['kubernetes.io/limit-ranger'] metadata.annotations['deprecated.daemonset.template.generation']`)

var serverSetByKind = map[string][]string{
	"Service": {"spec.clusterIP", "spec.clusterIPs", "spec.ipFamilies", "spec.ipFamilyPolicy", "spec.ports[0].nodePort"},
	"Job": {
		"spec.selector", "spec.template.metadata.labels['controller-uid']", "spec.template.metadata.labels['job-name']",
		"spec.template.metadata.labels['batch.kubernetes.io/controller-uid']", "spec.template.metadata.labels['batch.kubernetes.io/job-name']",
	},
}

// tokenVolume is the name that the ServiceAccount plugin makes up.
var tokenVolume = regexp.MustCompile(`kube-api-access-\w{5}`)

func withoutServerSet(object *unstructured.Unstructured) fields {
	// An object that was read from JSON can be written and read again.
	encoded, _ := object.MarshalJSON()
	object = &unstructured.Unstructured{}
	_ = object.UnmarshalJSON(tokenVolume.ReplaceAll(encoded, []byte("kube-api-access")))
	for _, text := range slices.Concat(serverSet, serverSetByKind[object.GetKind()]) {
		path := fieldpath.MustParse(text)
		parent, _ := path[:len(path)-1].Get(object.Object).(fields)
		key, _ := path[len(path)-1].Key()
		delete(parent, key)
	}
	if len(object.GetAnnotations()) == 0 {
		object.SetAnnotations(nil)
	}
	return object.Object
}

// server sends requests one at a time, and keeps the warnings of each.
type server struct {
	client.Client
	warnings []string
}

func newServer(t *testing.T) *server {
	t.Helper()
	s, config := &server{}, rest.CopyConfig(cluster.Config)
	config.WarningHandlerWithContext = s
	c, err := client.New(config, client.Options{Mapper: cluster.Client.RESTMapper()})
	if err != nil {
		t.Fatal(err)
	}
	s.Client = client.WithFieldValidation(c, "Strict")
	return s
}

var (
	nativeDenial  = regexp.MustCompile(`ValidatingAdmissionPolicy '(.*)' with binding '.*' denied request: (.*)`)
	nativeWarning = regexp.MustCompile(`^Validation failed for ValidatingAdmissionPolicy '(.*)' with binding '.*?': (.*)`)
)

func (s *server) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	s.warnings = append(s.warnings, nativeWarning.ReplaceAllString(text, "$1: $2"))
}

// answer sends a copy of object.
func (s *server) answer(t *testing.T, object *unstructured.Unstructured, send func(*unstructured.Unstructured) error) answer {
	t.Helper()
	object, s.warnings = object.DeepCopy(), nil
	err := send(object)
	a := answer{Allowed: err == nil, Warnings: sorted(s.warnings)}
	status, _ := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		a.Object = withoutServerSet(object)
	case nativeDenial.MatchString(err.Error()):
		match := nativeDenial.FindStringSubmatch(err.Error())
		a.Denials = []string{match[1] + ": " + match[2]}
	case strings.Contains(err.Error(), "usher.dev\" denied the request"):
		for _, cause := range status.Status().Details.Causes {
			a.Denials = append(a.Denials, strings.TrimPrefix(cause.Field+": "+cause.Message, ": "))
		}
		a.Denials = sorted(a.Denials)
	case apierrors.IsInvalid(err):
		for _, cause := range status.Status().Details.Causes {
			a.Invalid = append(a.Invalid, cause.Field)
		}
		a.Denials, a.Invalid = []string{refusedByServer}, sorted(a.Invalid)
	case apierrors.IsBadRequest(err):
		a.Denials = []string{refusedByServer}
	default:
		t.Fatalf("%s: %v", object.GetName(), err)
	}
	return a
}

// answerOf gives a result in the server's terms. The server stops at the first step that refuses,
// so a native policy's denial hides all that Usher's validating webhook would have said.
func answerOf(result *report.JSONResult, object *unstructured.Unstructured) answer {
	usher, native := answer{Warnings: result.Warnings}, answer{}
	for _, v := range result.Violations {
		policy := ptr.Deref(v.Policy, "")
		side, line := &usher, review.Violation{Policy: policy, Budget: v.Budget, Rule: v.Rule, Message: v.Message, FieldPath: v.FieldPath}.String()
		if strings.HasPrefix(policy, nativePrefix) {
			side, line = &native, policy+": "+v.Message
		}
		switch review.Action(v.Action) {
		case review.Deny:
			side.Denials = append(side.Denials, line)
		case review.Warn:
			side.Warnings = append(side.Warnings, line)
		}
	}
	if len(native.Denials) > 0 {
		return native
	}
	a := answer{Allowed: result.Allowed, Denials: sorted(usher.Denials), Warnings: sorted(slices.Concat(usher.Warnings, native.Warnings))}
	if a.Allowed {
		a.Object = withoutServerSet(object)
	}
	return a
}

func sorted(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }
