package join

import (
	"bufio"
	"fmt"
	"io"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Print writes the objects of one side as YAML, or of both if side is empty. They hold no credential: the hub's
// Secret is left to secretCommand, which a comment gives.
func (p *Plan) Print(w io.Writer, side Side, secretCommand string) error {
	out := bufio.NewWriter(w)
	if side != Hub {
		fmt.Fprintf(out, "# For the member %s. Its control plane puts a token in the Secret.\n", p.options.Name)
		for _, object := range p.onMember {
			if err := writeDocument(out, object); err != nil {
				return err
			}
		}
	}
	if side == "" {
		fmt.Fprintln(out, "---")
	}
	if side != Member {
		fmt.Fprintf(out, "# For the hub. The %s is not here, because it holds the member's token.\n"+
			"# Once the member has its side, this makes it and writes nothing else:\n#   %s\n", describe(p.secret), terminal.Printable(secretCommand))
		// What the cluster has added to a stored one is left out.
		stored := p.memberCluster
		cluster := &v1alpha1.MemberCluster{Spec: stored.Spec, ObjectMeta: metav1.ObjectMeta{
			Name: stored.Name, Labels: maps.Clone(stored.Labels), Annotations: map[string]string{identityKey: stored.Annotations[identityKey]},
		}}
		if err := writeDocument(out, cluster); err != nil {
			return err
		}
	}
	return out.Flush()
}

func writeDocument(out io.Writer, object client.Object) error {
	kind, err := apiutil.GVKForObject(object, kinds.Scheme())
	if err != nil {
		return err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	fields["apiVersion"], fields["kind"] = kind.ToAPIVersionAndKind()
	delete(fields, "status")
	if spec, isMap := fields["spec"].(map[string]any); isMap && len(spec) == 0 {
		delete(fields, "spec")
	}
	text, err := yaml.Marshal(fields)
	if err == nil {
		_, err = fmt.Fprintf(out, "---\n%s", text)
	}
	return err
}
