package importer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/paged"
	"github.com/usher-k8s/usher/internal/offline/importer/kyverno"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// clusterFile stands for the file of an object that comes from a cluster.
const clusterFile = "the cluster"

// Cluster is what the importer reads of one.
type Cluster interface {
	client.Reader
	RESTMapper() meta.RESTMapper
}

// AddCluster adds a cluster's CRDs, which say what the kinds in policies are, and with withPolicies its policies too.
// It fails on anything that it may not read, since that may be an exception or a binding.
func (in *Input) AddCluster(ctx context.Context, cluster Cluster, withPolicies bool) error {
	var wanted []schema.GroupKind
	for _, kind := range []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"} {
		wanted = append(wanted, schema.GroupKind{Group: admissionregistrationv1.GroupName, Kind: kind})
	}
	err := in.addAll(ctx, cluster, apiextensionsv1.Kind("CustomResourceDefinition"), func(crd map[string]any) {
		group, _, _ := unstructured.NestedString(crd, "spec", "group")
		kind, _, _ := unstructured.NestedString(crd, "spec", "names", "kind")
		if bearsOnPolicies(group, kind) {
			wanted = append(wanted, schema.GroupKind{Group: group, Kind: kind})
		}
	})
	for _, kind := range wanted {
		if err == nil && withPolicies {
			err = in.addAll(ctx, cluster, kind, func(map[string]any) {})
		}
	}
	if err == nil && withPolicies {
		in.addKyvernosConfig(ctx, cluster)
	}
	return err
}

// addKyvernosConfig looks only in Kyverno's usual namespace, since a tenant may have a ConfigMap of that name. Without
// it the Policies judge more, and a note says so.
func (in *Input) addKyvernosConfig(ctx context.Context, cluster Cluster) {
	config := &unstructured.Unstructured{}
	config.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"})
	if cluster.Get(ctx, client.ObjectKey{Namespace: kyverno.ConfigName, Name: kyverno.ConfigName}, config) == nil {
		data, _ := config.MarshalJSON() // It was decoded from JSON.
		in.Objects = append(in.Objects, (&manifest.Object{Location: yamldoc.Location{File: clusterFile}}).WithJSON(data))
	}
}

func bearsOnPolicies(group, kind string) bool {
	if engine, isGatekeeper := strings.CutSuffix(group, ".gatekeeper.sh"); isGatekeeper {
		return slices.Contains([]string{"config", "constraints", "expansion", "mutations", "templates"}, engine)
	}
	return kyverno.IsOwn(group) && (strings.HasSuffix(kind, "Policy") || kind == "PolicyException")
}

func (in *Input) addAll(ctx context.Context, cluster Cluster, kind schema.GroupKind, visit func(map[string]any)) error {
	const pageSize = 50
	mapping, err := cluster.RESTMapper().RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return nil
	} else if err == nil {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(kind.Kind + "List"))
		err = paged.Each(ctx, cluster, "", list, pageSize, func(item runtime.Object) error {
			object := item.(*unstructured.Unstructured)
			object.SetManagedFields(nil)
			delete(object.Object, "status")
			visit(object.Object)
			data, err := object.MarshalJSON()
			in.Objects = append(in.Objects, (&manifest.Object{Location: yamldoc.Location{File: clusterFile}}).WithJSON(data))
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("listing the cluster's %s objects: %w", kind, err)
	}
	return nil
}
