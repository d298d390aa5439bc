// Package view is how a decision sees the world beyond the object that it judges.
package view

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// View is backed by caches in a cluster and by files offline. Any method may give an error
// for which IsUnknown holds. What it returns may be shared, and must not be changed.
type View interface {
	client.Reader
	// RESTMapper relates kinds and resources.
	RESTMapper() meta.RESTMapper
	// Schema is the schema of a kind, or nil if it has none.
	Schema(ctx context.Context, kind schema.GroupVersionKind) (*kinds.Schema, error)
	// Lookup has the objects that a policy looks up, or says why it cannot have them all.
	Lookup(ctx context.Context, query lookup.Query) (*lookup.Objects, error)
	// Release is the API server's release of Kubernetes.
	Release(ctx context.Context) apiserver.Release
	// Authorizer says what users may do.
	Authorizer() (authorizer.UnconditionalAuthorizer, error)
	// IsEquivalentVersion reports whether an object of resource is to be judged by a rule that names
	// another version of it.
	IsEquivalentVersion(resource schema.GroupVersionResource, version string) (bool, error)
}

// Fresh asks for a list that no cache has made stale.
var Fresh client.ListOption = fresh{}

type fresh struct{}

func (fresh) ApplyToList(*client.ListOptions) {}

// Parameters marks a list as that of a policy's parameters, which fails if they are too large.
var Parameters client.ListOption = parameters{}

type parameters struct{}

func (parameters) ApplyToList(*client.ListOptions) {}

// Uncached asks for an object from the API server, and starts no watch on it.
var Uncached client.GetOption = fresh{}

func (fresh) ApplyToGet(*client.GetOptions) {}

type unknownError string

func (e unknownError) Error() string { return string(e) }

// Unknown returns an error which says that a cluster would have the answer, and this view
// does not. It leaves a rule undecided, where any other error is a failure of the rule.
func Unknown(format string, args ...any) error {
	return unknownError(fmt.Sprintf(format, args...))
}

// IsUnknown reports whether err comes from Unknown.
func IsUnknown(err error) bool {
	_, ok := errors.AsType[unknownError](err)
	return ok
}
