package screen

import (
	"crypto/sha256"
	"errors"
	"sync"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/lru"

	"github.com/usher-k8s/usher/internal/kube/celcompile"
)

// OldestKubernetes is the CEL level that every API server which Usher supports accepts.
var OldestKubernetes = version.MajorMinor(1, 31)

// webhookEnv is what an API server offers to the match conditions of a webhook, but for the authorizer.
var webhookEnv = sync.OnceValue(func() *cel.Env {
	request := plugincel.BuildRequestType()
	envs, err := environment.MustBaseEnvSet(OldestKubernetes).Extend(environment.VersionedOptions{
		IntroducedVersion: OldestKubernetes,
		DeclTypes:         []*apiservercel.DeclType{request},
		EnvOptions: []cel.EnvOption{
			cel.Variable(plugincel.ObjectVarName, cel.DynType),
			cel.Variable(plugincel.OldObjectVarName, cel.DynType),
			cel.Variable(plugincel.RequestVarName, request.CelType()),
		},
	})
	runtime.Must(err)
	return envs.NewExpressionsEnv()
})

// Check compiles a webhook's match condition as every API server would.
func Check(expression string) (*cel.Ast, error) {
	checked, issues := celcompile.In(webhookEnv(), expression)
	if issues.Err() != nil {
		return nil, errors.New(issues.Errors()[0].Message)
	}
	if !checked.OutputType().IsExactType(cel.BoolType) {
		return nil, errors.New("it is not certain to give a bool")
	}
	return checked, nil
}

// fitting spares most compiling, since a change to one policy leaves most webhooks as they were.
var fitting = lru.New(512)

// FitsWebhook reports whether every API server would accept a match condition on a webhook.
func FitsWebhook(expression string) bool {
	key := sha256.Sum256([]byte(expression))
	if fits, known := fitting.Get(key); known {
		return fits.(bool)
	}
	_, err := Check(expression)
	fitting.Add(key, err == nil)
	return err == nil
}
