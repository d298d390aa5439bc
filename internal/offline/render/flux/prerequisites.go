package flux

import (
	"fmt"
	"slices"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// checkDependencies finds what an object would wait for in vain. Unless its cluster as a whole is in view, only a
// misspelling is sure enough to fail it.
func checkDependencies(o *manifest.Object, env *render.Environment, out *render.Deployment) {
	var object struct {
		Spec struct {
			DependsOn []reference `json:"dependsOn"`
		} `json:"spec"`
	}
	_ = render.Decode(o, &object) // Its schema finds the error.
	kind := o.GroupKind()
	for i, dependency := range object.Spec.DependsOn {
		dependency.Kind = kind.Kind
		ref := dependency.in(kind.Group, env.Namespace())
		if found, err := env.Get(ref); found != nil || err != nil || hasVariable(ref.String()) {
			continue
		}
		hint := suggest.Hint(ref.Name, slices.DeleteFunc(env.Names(kind, ref.Namespace), func(name string) bool { return name == o.Name }))
		message := fmt.Sprintf("depends on %s, which is not in the input", ref)
		if at := render.At(o, fmt.Sprintf("spec.dependsOn[%d]", i)); hint != "" {
			out.Fail(yamldoc.Problemf(at, "%s%s", message, hint))
		} else if env.IsDeployed() {
			out.Fail(yamldoc.Problemf(at, "%s; correct the reference, or add that object with --policies", message))
		} else {
			out.Warnings = append(out.Warnings, message)
		}
	}
}

// checkDecryption finds an encrypted Secret, which a Kustomization without decryption cannot apply. One that nothing
// in view deploys may yet be given that by a patch.
func checkDecryption(o *manifest.Object, env *render.Environment, out *render.Deployment) {
	i := slices.IndexFunc(out.Entries, func(e manifest.Entry) bool { return e.Object != nil && e.Object.Encrypted && e.Object.Kind == "Secret" })
	if i < 0 {
		return
	}
	message := fmt.Sprintf("deploys the Secret %s, which SOPS has encrypted, and has no decryption; add spec.decryption", out.Entries[i].Object.Name)
	if env.IsDeployed() {
		out.Fail(yamldoc.Denialf(render.At(o, "spec"), "%s", message))
	} else {
		out.Warnings = append(out.Warnings, message)
	}
}
