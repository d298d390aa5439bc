package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// outsideCalls are Kyverno's libraries that reach beyond the request, by their variables.
var outsideCalls = map[string]string{
	"http": "calls a service", "globalContext": "reads a global context", "globalcontext": "reads a global context", "generator": "generates objects",
	"image.GetMetadata": "reads a registry", "image.getMetadata": "reads a registry", "imagedata": "reads a registry",
	"resource.Post": "writes to the API server", "resource.post": "writes to the API server",
}

// replaceLibraries turns resource.Get and resource.List into look-ups, and refuses the calls that have no counterpart.
func replaceLibraries(spec *v1alpha1.PolicySpec, catalog *source.Catalog) error {
	var problems []string
	source.Rewrite(spec, func(use expr.Use) (string, int) {
		name := strings.Join(use.Path, ".")
		switch what := cmp.Or(outsideCalls[name], outsideCalls[use.Path[0]]); {
		case !use.IsCall || len(use.Path) != 2:
		case what != "":
			problems = append(problems, fmt.Sprintf("it %s with %s, which a Policy cannot", what, name))
		case name == "user.ParseServiceAccount":
			return "parseServiceAccount(" + strings.Join(use.Args, ", ") + ")", 2
		case strings.EqualFold(name, "resource.Get"), strings.EqualFold(name, "resource.List"):
			text, err := lookUp(spec, catalog, use)
			if err == nil {
				return text, 2
			}
			problems = append(problems, name+" "+err.Error())
		}
		return "", 0
	})
	if len(problems) > 0 {
		return errors.New(slices.Min(problems))
	}
	slices.SortFunc(spec.Lookups, func(a, b v1alpha1.Lookup) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// lookUp converts Get(apiVersion, resource, namespace, name) or List(apiVersion, resource, namespace, labels).
func lookUp(spec *v1alpha1.PolicySpec, catalog *source.Catalog, use expr.Use) (string, error) {
	isGet, args := strings.EqualFold(use.Path[1], "Get"), use.Args
	if len(args) != 4 && (isGet || len(args) != 3) {
		return "", fmt.Errorf("has %d arguments; give it an apiVersion, a resource and a namespace", len(args))
	}
	apiVersion, knowsVersion := expr.Constant(args[0])
	resource, knowsResource := expr.Constant(args[1])
	if !knowsVersion || !knowsResource {
		return "", fmt.Errorf("must have a constant apiVersion and resource to become a look-up, and has %s and %s", args[0], args[1])
	}
	kind := catalog.KindOf(schema.FromAPIVersionAndKind(apiVersion, "").GroupVersion().WithResource(resource))
	if kind == "" {
		return "", fmt.Errorf("reads %s of %s, whose kind is not known; add its CRD to the input", resource, apiVersion)
	}
	if kind == "Secret" && source.Mentions(spec, "data") {
		return "", errors.New("reads Secrets, whose values a look-up does not give; use a paramRef")
	}
	lookup := addLookup(spec, resource, apiVersion, kind)
	if isGet {
		// As in Kyverno, it is an error if the object is missing.
		return fmt.Sprintf("%s.get(%s, %s).value()", lookup.Line(), args[2], args[3]), nil
	}
	items := lookup.Method("list", expr.Verbatim(args[2]))
	if len(args) == 4 {
		items = items.Macro("filter", "listed", expr.Verbatim(args[3]).Macro("all", "key, value", expr.Name("listed.metadata.?labels[?key] == optional.of(value)")))
	}
	return "dyn({'items': " + items.Line() + "})", nil
}

// addLookup declares a kind once, and returns what reads it.
func addLookup(spec *v1alpha1.PolicySpec, resource, apiVersion, kind string) expr.Expr {
	lookup := v1alpha1.Lookup{Name: strings.ReplaceAll(resource, "-", "_"), APIVersion: apiVersion, Kind: kind}
	if slices.ContainsFunc(spec.Lookups, func(other v1alpha1.Lookup) bool { return other.Name == lookup.Name && other.APIVersion != apiVersion }) {
		lookup.Name += "_" + strings.ReplaceAll(source.Slug(apiVersion), "-", "_")
	}
	if !slices.Contains(spec.Lookups, lookup) {
		spec.Lookups = append(spec.Lookups, lookup)
	}
	return expr.Name("lookups." + lookup.Name)
}
