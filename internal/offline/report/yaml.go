package report

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/parallel"
)

// yamlBatch is how many objects are converted at once. Converting one takes longer than judging it.
const yamlBatch = 256

// writeYAML writes the objects after mutation, and no findings.
func writeYAML(w io.Writer, r *Report, _ Options) error {
	out := bufio.NewWriter(w)
	for results := range slices.Chunk(r.Results, yamlBatch) {
		documents, errs := make([][]byte, len(results)), make([]error, len(results))
		parallel.ForEach(context.Background(), len(results), func(i int) {
			if object := results[i].Object; object != nil {
				documents[i], errs[i] = yaml.JSONToYAML(object)
			}
		})
		for i, document := range documents {
			if errs[i] != nil {
				return fmt.Errorf("writing %s: %w", results[i].subject(), errs[i])
			} else if document != nil {
				fmt.Fprintf(out, "---\n%s", document)
			}
		}
	}
	return out.Flush()
}
