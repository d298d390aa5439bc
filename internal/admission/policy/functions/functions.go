// Package functions adds to Kubernetes' CEL the functions for image references and the names of service accounts. They
// have the names and the results that they have in Kyverno, so that an expression means the same in both.
package functions

import (
	"cmp"
	_ "crypto/sha256" // The parser takes only the digests whose algorithms are linked in.
	_ "crypto/sha512"
	"fmt"
	"reflect"

	"github.com/distribution/reference"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	apiservercel "k8s.io/apiserver/pkg/cel"
)

// ParseCost is what a parser costs, beside 1 for each byte of its argument.
const ParseCost = 10

// Parsers are the functions that take a string, and ImageParts the methods of an image that give one.
var (
	Parsers    = []string{"image", "parseImageReference", "isImage", "parseServiceAccount"}
	ImageParts = []string{"registry", "repository", "identifier", "tag", "digest"}
)

// ServiceAccountType is the result of parseServiceAccount. An environment must declare it.
var ServiceAccountType = apiservercel.NewObjectType("usher.ServiceAccount", map[string]*apiservercel.DeclField{
	"Name":      apiservercel.NewDeclField("Name", apiservercel.StringType, true, nil, nil),
	"Namespace": apiservercel.NewDeclField("Namespace", apiservercel.StringType, true, nil, nil),
})

var imageType = cel.OpaqueType("usher.Image")

// Declarations adds the functions to an environment.
func Declarations() []cel.EnvOption {
	return []cel.EnvOption{
		parser("image", imageType, imageOrError),
		parser("parseImageReference", imageType, imageOrError),
		parser("isImage", cel.BoolType, func(text string) ref.Val { return types.Bool(!types.IsError(imageOrError(text))) }),
		parser("parseServiceAccount", ServiceAccountType.CelType(), serviceAccount),
		part("registry", func(i image) string { return i.registry }),
		part("repository", func(i image) string { return i.repository }),
		part("identifier", func(i image) string { return cmp.Or(i.digest, i.tag) }),
		part("tag", func(i image) string { return i.tag }),
		part("digest", func(i image) string { return i.digest }),
		method("containsDigest", cel.BoolType, func(i image) ref.Val { return types.Bool(i.digest != "") }),
	}
}

// A binding is called only with arguments of its types.
func parser(name string, result *cel.Type, parse func(string) ref.Val) cel.EnvOption {
	return cel.Function(name, cel.Overload("usher_"+name, []*cel.Type{cel.StringType}, result,
		cel.UnaryBinding(func(text ref.Val) ref.Val { return parse(string(text.(types.String))) })))
}

func method(name string, result *cel.Type, get func(image) ref.Val) cel.EnvOption {
	return cel.Function(name, cel.MemberOverload("usher_image_"+name, []*cel.Type{imageType}, result,
		cel.UnaryBinding(func(i ref.Val) ref.Val { return get(i.(image)) })))
}

func part(name string, get func(image) string) cel.EnvOption {
	return method(name, cel.StringType, func(i image) ref.Val { return types.String(get(i)) })
}

// serviceAccount has empty fields for any other user.
func serviceAccount(user string) ref.Val {
	namespace, name, _ := serviceaccount.SplitUsername(user)
	return types.NewStringStringMap(types.DefaultTypeAdapter, map[string]string{"Namespace": namespace, "Name": name})
}

// image has a tag or a digest, and never both: a runtime pulls by the digest alone.
type image struct{ registry, repository, tag, digest string }

// maxImageLength is more than the longest host, repository, tag and digest together.
const maxImageLength = 1024

// imageOrError reads a reference with the kubelet's parser.
func imageOrError(text string) ref.Val {
	if len(text) > maxImageLength {
		return types.NewErr("an image reference has at most %d characters", maxImageLength)
	}
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return types.NewErr("%q is not an image reference: %v", text, err)
	}
	i := image{registry: reference.Domain(named), repository: reference.Path(named), tag: "latest"}
	if i.registry == "docker.io" {
		i.registry = "index.docker.io"
	}
	switch named := named.(type) {
	case reference.Digested:
		i.tag, i.digest = "", named.Digest().String()
	case reference.Tagged:
		i.tag = named.Tag()
	}
	return i
}

func (image) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("an image cannot be converted to %v", to)
}

func (image) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return imageType
	}
	return types.NewErr("an image cannot be converted to %s", to.TypeName())
}

func (i image) Equal(other ref.Val) ref.Val { return types.Bool(other == ref.Val(i)) }
func (image) Type() ref.Type                { return imageType }
func (i image) Value() any                  { return i }
