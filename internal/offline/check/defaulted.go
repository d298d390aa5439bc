package check

import (
	"context"
	"fmt"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Defaulted returns what Options.Admitted would get for an object if the API server alone changed it.
func Defaulted(ctx context.Context, source *manifest.Object, o Options) (map[string]any, error) {
	c := newRun(ctx, &manifest.Input{}, o).base
	it, result := c.files.newItem(source), &report.Result{}
	if o.AsWritten {
		return asWritten(source.JSON, it.key.Namespace), nil
	}
	object := c.decode(it, result)
	switch {
	case len(result.Violations) > 0:
		return nil, fmt.Errorf("%s: %s", it, result.Violations[0].Violation)
	case len(result.Undecided) > 0:
		return nil, fmt.Errorf("%s: %s", it, result.Undecided[0])
	case it.gvk != podKind || o.Replaces != nil:
		return object, nil
	}
	admitted, err := (&pod.Factory{Reader: c.files, Namespace: it.key.Namespace}).Admit(ctx, object)
	if err != nil {
		return nil, err
	}
	return admitted.Object, nil
}
