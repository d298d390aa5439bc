package policy

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

const (
	lookupsVarName = "lookups"

	listFunction  = "list"
	whereFunction = "where"
)

var lookupsType = types.NewObjectType("usher.Lookups")

// lookupType is that of a look-up whose objects have a type.
func lookupType(object *cel.Type) *cel.Type { return cel.OpaqueType("usher.Lookup", object) }

var untypedLookup = lookupType(cel.DynType)

// errOfOtherNamespace stands for an error whose text could quote another tenant's object.
var errOfOtherNamespace = errors.New("it failed after it looked up other namespaces, whose objects the error could quote; " +
	"usher check --cluster shows it to whoever may read them")

// LookupError says that a look-up has no objects to give. It quotes none.
type LookupError struct {
	Name string
	Err  error
}

func (e *LookupError) Error() string { return fmt.Sprintf("look-up %s: %v", e.Name, e.Err) }
func (e *LookupError) Unwrap() error { return e.Err }

// Queries are those of the policy's look-ups, in their order. The caller must not change the slice.
func (p *Policy) Queries() []lookup.Query { return p.queries }

// CheckLookups says why one of the policy's look-ups cannot be read.
func (p *Policy) CheckLookups(ctx context.Context, cluster view.View) error {
	for i, q := range p.queries {
		if _, err := cluster.Lookup(ctx, q); err != nil {
			return &LookupError{p.Spec.Lookups[i].Name, err}
		}
	}
	return nil
}

// RulesThatMayLackAMessage names those that have no plain message for when their messageExpression is withheld.
func (p *Policy) RulesThatMayLackAMessage() (names []string) {
	if !slices.ContainsFunc(p.queries, func(q lookup.Query) bool { return q.Namespace == "" }) {
		return nil
	}
	for _, r := range p.rules {
		if r.message != nil && r.message.readsLookups && r.Message == "" {
			names = append(names, r.name)
		}
	}
	return names
}

func (c *compiler) queries(p *Policy) (queries []lookup.Query) {
	for i, l := range p.Spec.Lookups {
		q := lookup.Query{Kind: schema.FromAPIVersionAndKind(l.APIVersion, l.Kind), Namespace: l.Namespace}
		if l.Selector != nil {
			q.Selector = c.selector(specPath.Child("lookups").Index(i).Child("selector"), l.Selector).String()
		}
		queries = append(queries, q)
	}
	return queries
}

func (c *compiler) declareLookups(p *Policy) {
	for i, l := range p.Spec.Lookups {
		c.lookups[l.Name] = untypedLookup
		if c.spelling != nil {
			c.lookups[l.Name] = lookupType(c.spelling.typeOf(c.spelling.lookups[i]))
		}
	}
}

// mayBeLookup takes a chain of fields, such as variables.hosts.
func (c *compiler) mayBeLookup(selection string) bool {
	names := strings.Split(selection, ".")
	return names[0] == lookupsVarName || names[0] == plugincel.VariableVarName && (len(names) == 1 || c.variableReadsLookups[names[1]])
}

// checkWherePaths keeps a slip in a path from finding nothing for ever.
func (c *compiler) checkWherePaths(at *field.Path, checked *ast.AST) {
	for _, call := range ast.MatchDescendants(ast.NavigateAST(checked), ast.FunctionMatcher(whereFunction)) {
		text, isLiteral := call.AsCall().Args()[0].AsLiteral().(types.String)
		if !isLiteral {
			c.fail(at, "where takes a path that is written in place, such as 'spec.rules[*].host'")
			continue
		}
		path, err := fieldpath.Parse(string(text))
		if object := checked.GetType(call.AsCall().Target().ID()).Parameters(); err == nil && c.spelling != nil && len(object) == 1 {
			err = c.spelling.structs[object[0].TypeName()].checkStrings(path)
		}
		if err != nil {
			c.fail(at, "where: %v", err)
		}
	}
}

// openedLookup is what a view gave for a query.
type openedLookup struct {
	lookup.Finder
	objects *lookup.Objects
	err     error
}

// start opens the policy's look-ups, and only then starts its time: a first listing can take longer than all of that.
func (p *Policy) start(ctx context.Context, in *Input) (context.Context, context.CancelFunc) {
	for _, q := range p.queries {
		in.lookup(ctx, q)
	}
	return context.WithTimeoutCause(ctx, TimeLimit, ErrTime)
}

func (in *Input) lookup(ctx context.Context, q lookup.Query) openedLookup {
	opened, found := in.lookups[q]
	if !found {
		if in.lookups == nil {
			in.lookups = map[lookup.Query]openedLookup{}
		}
		if opened.objects, opened.err = in.view.Lookup(ctx, q); opened.err == nil {
			opened.Finder = in.received.before(q, opened.objects)
		}
		in.lookups[q] = opened
	}
	return opened
}

// before has the request's own object as it is before the write, and so not at all for a create. Files and an audit
// have that object already, where a rule that counts its kind would count one too many.
func (r *Request) before(q lookup.Query, objects *lookup.Objects) lookup.Finder {
	kind, namespace := schema.GroupVersionKind(r.Kind), r.Namespace
	if kind.GroupKind() != q.Kind.GroupKind() || r.OldObject != nil && kind != q.Kind {
		return objects
	}
	if !objects.Namespaced {
		namespace = ""
	}
	if r.OldObject == nil || !q.Selects(r.OldObject) {
		return objects.Replacing(namespace, r.Name, nil)
	}
	return objects.Replacing(namespace, r.Name, lookup.Trim(q.Kind, r.OldObject))
}

// mayQuoteOthers reports whether what an expression gave may hold a part of an object that Usher read in another
// namespace. Whether the requester may read that decides nothing: a controller passes on to a tenant what it is told.
func (r *run) mayQuoteOthers(e *expression) bool { return r.readOthers && e.readsLookups }

// withoutQuotes leaves alone the errors that are Usher's own.
func (r *run) withoutQuotes(e *expression, err error) error {
	_, unavailable := errors.AsType[*LookupError](err)
	if !r.mayQuoteOthers(e) || unavailable || isAboutTheInput(err) || errors.Is(err, ErrCost) {
		return err
	}
	return errOfOtherNamespace
}

func lookupFunctions() []cel.EnvOption {
	object := cel.TypeParamType("T")
	overload := func(id string, strings int, result *cel.Type, call func(l *lookupValue, args []string) ref.Val) cel.FunctionOpt {
		operands := append([]*cel.Type{lookupType(object)}, slices.Repeat([]*cel.Type{cel.StringType}, strings)...)
		// A binding is called only with arguments of its types.
		return cel.MemberOverload("usher_lookup_"+id, operands, result, cel.FunctionBinding(func(values ...ref.Val) ref.Val {
			args := make([]string, strings)
			for i := range args {
				args[i] = string(values[i+1].(types.String))
			}
			return call(values[0].(*lookupValue), args)
		}))
	}
	objects := cel.ListType(object)
	return []cel.EnvOption{
		cel.Variable(lookupsVarName, lookupsType),
		cel.Function(listFunction,
			overload("list", 0, objects, func(l *lookupValue, _ []string) ref.Val { return orError(l.list("")) }),
			overload("list_namespace", 1, objects, func(l *lookupValue, args []string) ref.Val { return orError(l.list(args[0])) })),
		cel.Function("get", overload("get", 2, cel.OptionalType(object), func(l *lookupValue, args []string) ref.Val { return orError(l.get(args[0], args[1])) })),
		cel.Function(whereFunction, overload("where", 2, objects, func(l *lookupValue, args []string) ref.Val { return orError(l.where(args[0], args[1])) })),
	}
}

// lookups is the CEL value of that name.
type lookups struct {
	opaque
	run *run
}

func (l *lookups) Get(name ref.Val) ref.Val {
	for i, declared := range l.run.policy.Spec.Lookups {
		if name == types.String(declared.Name) {
			return &lookupValue{run: l.run, name: declared.Name, query: l.run.policy.queries[i]}
		}
	}
	return types.NewErr("no such look-up: %v", name)
}

func (l *lookups) IsSet(name ref.Val) ref.Val { return types.Bool(!types.IsError(l.Get(name))) }
func (*lookups) Type() ref.Type               { return lookupsType }

// lookupValue is one field of lookups.
type lookupValue struct {
	opaque
	run   *run
	name  string
	query lookup.Query
}

func (*lookupValue) Type() ref.Type { return untypedLookup }

// open returns the objects, if they can answer for a namespace, or with none, for all.
func (l *lookupValue) open(namespace string) (*openedLookup, error) {
	opened := l.run.in.lookup(l.run.ctx, l.query)
	objects, only := opened.objects, l.query.Namespace
	switch {
	case opened.err != nil:
		return nil, &LookupError{l.name, opened.err}
	case namespace != "" && !objects.Namespaced:
		return nil, &LookupError{l.name, fmt.Errorf("%s is cluster-scoped; write '' for its namespace", l.query.Kind.Kind)}
	case namespace != "" && only != "" && namespace != only:
		return nil, &LookupError{l.name, fmt.Errorf("it has only namespace %s; to read another, remove its namespace", only)}
	}
	// A look-up of one namespace is the author's choice of what all may see, as a parameter is.
	if objects.ReadByUsher && objects.Namespaced && only == "" && (namespace == "" || namespace != l.run.in.Namespace) {
		l.run.readOthers = true
	}
	return &opened, nil
}

// checkComplete fails if the objects may lack some of a namespace.
func (l *lookupValue) checkComplete(opened *openedLookup, namespace string) error {
	if unknown := opened.objects.Unknown; unknown != nil {
		if err := unknown(namespace); err != nil {
			return &LookupError{l.name, err}
		}
	}
	return nil
}

func (l *lookupValue) list(namespace string) (ref.Val, error) {
	opened, err := l.open(namespace)
	if err != nil {
		return nil, err
	}
	return toCEL(opened.List(namespace)), l.checkComplete(opened, namespace)
}

func (l *lookupValue) get(namespace, name string) (ref.Val, error) {
	opened, err := l.open(namespace)
	if err != nil {
		return nil, err
	} else if opened.objects.Namespaced && namespace == "" {
		return nil, &LookupError{l.name, fmt.Errorf("%s is namespaced, so get needs a namespace", l.query.Kind.Kind)}
	}
	if object := opened.Get(namespace, name); object != nil {
		return types.OptionalOf(toCEL(object)), nil
	}
	return types.OptionalNone, l.checkComplete(opened, namespace)
}

func (l *lookupValue) where(path, value string) (ref.Val, error) {
	opened, err := l.open("")
	if err != nil {
		return nil, err
	}
	found, err := opened.Where(path, value)
	if err != nil {
		return nil, &LookupError{l.name, err}
	}
	return toCEL(found), l.checkComplete(opened, "")
}

// opaque is the most of a CEL value that only its own functions can use.
type opaque struct{}

func (opaque) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("a look-up cannot be converted to %v", to)
}

func (opaque) ConvertToType(to ref.Type) ref.Val {
	return types.NewErr("a look-up cannot be converted to %s", to.TypeName())
}

func (opaque) Equal(ref.Val) ref.Val { return types.NewErr("look-ups cannot be compared") }
func (o opaque) Value() any          { return o }
