package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// applyToStored returns the object that policies would get if an item were applied, and the one
// that the cluster has, if any. One that kubectl apply manages is merged as kubectl would. Any other
// is replaced, which can only miss fields that others set, and never hides one that was removed. If
// the server would not let those fields go, as with a claim's volumeName, the file is laid over them.
// So is a Namespace, whose labels say which rules apply.
func (c *checker) applyToStored(ctx context.Context, it *item, decoded map[string]any) (object, old map[string]any, err error) {
	if c.Cluster == nil || it.key.Name == "" {
		return decoded, nil, nil
	}
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(it.gvk)
	if err := c.Cluster.Get(ctx, it.key, stored); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return decoded, nil, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("cannot tell whether this is an update: %w", err)
	}
	c.secrets.learn(it.gvk.GroupKind(), stored.Object)
	lastApplied := stored.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	if it.source.Encrypted || lastApplied == "" && it.gvk.GroupKind() != namespaceKind && !c.isRefusedOnlyAsUpdate(it, decoded, stored.Object) {
		return decoded, stored.Object, nil
	}

	merged, err := threeWayMerge(it, []byte(cmp.Or(lastApplied, "{}")), stored)
	if err != nil {
		// The cause can quote the object.
		return nil, nil, errors.New("cannot merge this with the stored object as kubectl apply would; try kubectl diff")
	}
	// The cluster may be newer than Usher, so the stored fields are no findings.
	object, _ = c.files.decode(it, merged)
	if object == nil {
		object = decoded
	}
	return object, stored.Object, nil
}

func (c *checker) isRefusedOnlyAsUpdate(it *item, object, stored map[string]any) bool {
	isRefused := func(old map[string]any) bool {
		_, findings := c.files.server.Prepare(it.kind, object, old)
		return len(findings.Errors) > 0
	}
	return it.kind.IsBuiltIn() && isRefused(stored) && !isRefused(nil)
}

func threeWayMerge(it *item, lastApplied []byte, stored *unstructured.Unstructured) ([]byte, error) {
	current, err := json.Marshal(stored.Object)
	if err != nil {
		return nil, err
	}
	// kubectl always sends annotations, so their absence from the file does not remove them all.
	modified, err := jsonpatch.MergePatch([]byte(`{"metadata": {"annotations": {}}}`), it.data)
	if err != nil {
		return nil, err
	}
	typed, notBuiltIn := clientgoscheme.Scheme.New(it.gvk)
	if notBuiltIn != nil {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(lastApplied, modified, current)
		if err != nil {
			return nil, err
		}
		return jsonpatch.MergePatch(current, patch)
	}
	strategy, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(lastApplied, modified, current, strategy, true)
	if err != nil {
		return nil, err
	}
	return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, strategy)
}
