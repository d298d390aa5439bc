package policy

import (
	"maps"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/apiserver/pkg/cel/mutation"

	"github.com/usher-k8s/usher/internal/admission/policy/functions"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

const (
	demandVarName  = "demand"
	podSetTypeName = "usher.PodSet"
)

var variablesType = types.NewObjectType("kubernetes.variables")

// baseEnv is Kubernetes' admission environment with every library, and with every variable
// whose type is the same for all policies.
var baseEnv = sync.OnceValue(func() *cel.Env {
	request, namespace, demand := plugincel.BuildRequestType(), plugincel.BuildNamespaceType(), demandType()
	provider := apiservercel.NewDeclTypeProvider(request, namespace, demand, functions.ServiceAccountType)
	provider.SetRecognizeKeywordAsFieldName(true)

	env := environment.MustBaseEnvSet(screen.OldestKubernetes).StoredExpressionsEnv()
	options := slices.Concat(must(provider.EnvOptions(env.CELTypeProvider())), functions.Declarations(), lookupFunctions())
	return must(env.Extend(append(options,
		cel.Variable(plugincel.RequestVarName, request.CelType()),
		cel.Variable(plugincel.NamespaceVarName, namespace.CelType()),
		cel.Variable(plugincel.AuthorizerVarName, library.AuthorizerType),
		cel.Variable(plugincel.RequestResourceAuthorizerVarName, library.ResourceCheckType),
		cel.Variable(plugincel.VariableVarName, variablesType),
		cel.Variable(demandVarName, demand.CelType()),
		common.ResolverEnvOption(&mutation.DynamicTypeResolver{}),
		library.JSONPatch(),
		quantity.BoundedCEL,
		withStructs(declarations{}),
	)...))
})

// runEnv is where expressions run. As in Kubernetes, objects are untyped there.
var runEnv = sync.OnceValue(func() *cel.Env {
	return must(baseEnv().Extend(append(objectVariables(cel.DynType, cel.DynType), cel.CustomTypeAdapter(jsonAdapter{}))...))
})

// scope is an environment in which one policy at a time declares its variables and look-ups.
type scope struct {
	declarations
	env *cel.Env
	// itemEnvs has, by the name of its type, the same with item declared.
	itemEnvs map[string]*cel.Env
}

func newScope(parent *cel.Env, options ...cel.EnvOption) *scope {
	d := newDeclarations()
	return &scope{d, must(parent.Extend(append(options, withStructs(d))...)), map[string]*cel.Env{}}
}

// envFor returns the environment of a rule whose item has a type, or with nil, that of any other expression.
func (s *scope) envFor(item *cel.Type) *cel.Env {
	if item == nil {
		return s.env
	}
	if s.itemEnvs[item.String()] == nil {
		s.itemEnvs[item.String()] = must(s.env.Extend(cel.Variable(itemVarName, item)))
	}
	return s.itemEnvs[item.String()]
}

// scopes are used again, since making one takes as long as compiling a policy in it.
var scopes = sync.Pool{New: func() any { return newScope(runEnv()) }}

func borrowScope() *scope { return scopes.Get().(*scope) }

func (s *scope) giveBack() {
	clear(s.variables)
	clear(s.lookups)
	scopes.Put(s)
}

func objectVariables(object, params *cel.Type) []cel.EnvOption {
	return []cel.EnvOption{
		cel.Variable(plugincel.ObjectVarName, object),
		cel.Variable(plugincel.OldObjectVarName, object),
		cel.Variable(plugincel.ParamsVarName, params),
	}
}

func demandType() *apiservercel.DeclType {
	object := func(name string, fieldTypes map[string]*apiservercel.DeclType) *apiservercel.DeclType {
		fields := map[string]*apiservercel.DeclField{}
		for field, fieldType := range fieldTypes {
			fields[field] = apiservercel.NewDeclField(field, fieldType, true, nil, nil)
		}
		return apiservercel.NewObjectType(name, fields)
	}
	resources := apiservercel.NewMapType(apiservercel.StringType, apiservercel.QuantityDeclType, -1)
	podSet := object(podSetTypeName, map[string]*apiservercel.DeclType{
		"podTemplateName": apiservercel.StringType,
		"count":           apiservercel.IntType,
		"resources":       resources,
		"template":        apiservercel.DynType,
	})
	return object("usher.Demand", map[string]*apiservercel.DeclType{
		"resources": resources,
		"podSets":   apiservercel.NewListType(podSet, -1),
	})
}

// structs declares struct types to the type checker.
type structs interface {
	declares(name string) bool
	field(structName, fieldName string) (*cel.Type, bool)
}

// withStructs lays s over the types that an environment already has.
func withStructs(s structs) cel.EnvOption {
	return func(env *cel.Env) (*cel.Env, error) {
		return cel.CustomTypeProvider(structProvider{env.CELTypeProvider(), s})(env)
	}
}

type structProvider struct {
	types.Provider
	structs structs
}

func (p structProvider) FindStructType(name string) (*types.Type, bool) {
	if !p.structs.declares(name) {
		return p.Provider.FindStructType(name)
	}
	return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
}

func (p structProvider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if !p.structs.declares(name) {
		return p.Provider.FindStructFieldType(name, field)
	}
	fieldType, ok := p.structs.field(name, field)
	return &types.FieldType{Type: fieldType}, ok
}

// declarations has the fields of `variables` and of `lookups`.
type declarations struct{ variables, lookups map[string]*cel.Type }

func newDeclarations() declarations {
	return declarations{map[string]*cel.Type{}, map[string]*cel.Type{}}
}

func (declarations) declares(name string) bool {
	return name == variablesType.TypeName() || name == lookupsType.TypeName()
}

func (d declarations) field(structName, name string) (*cel.Type, bool) {
	fields := d.variables
	if structName == lookupsType.TypeName() {
		fields = d.lookups
	}
	t, ok := fields[name]
	return t, ok
}

func (d declarations) add(other declarations) {
	maps.Copy(d.variables, other.variables)
	maps.Copy(d.lookups, other.lookups)
}

// must is for what depends on no input, such as building an environment.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
