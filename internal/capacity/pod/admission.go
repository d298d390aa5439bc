package pod

import (
	"maps"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// A real pod has more than its template. Rules that were written against real pods rely on that.

// controllers has, for each built-in owner of pods, its service account and the labels it adds.
var controllers = map[string]struct {
	account string
	labels  []string
}{
	"ReplicaSet":  {"replicaset-controller", []string{"pod-template-hash"}},
	"StatefulSet": {"statefulset-controller", []string{"controller-revision-hash", "statefulset.kubernetes.io/pod-name"}},
	"DaemonSet":   {"daemon-set-controller", []string{"controller-revision-hash"}},
	"Job":         {"job-controller", []string{"job-name", "batch.kubernetes.io/job-name"}},
}

// Creator is who creates the kind's pods, or nil if that depends on how an operator is installed.
func (k *WorkloadKind) Creator() *authenticationv1.UserInfo {
	controller, ok := controllers[k.ownerKind()]
	if !ok {
		return nil
	}
	return &authenticationv1.UserInfo{
		Username: serviceaccount.MakeUsername(metav1.NamespaceSystem, controller.account),
		Groups:   append(serviceaccount.MakeGroupNames(metav1.NamespaceSystem), user.AllAuthenticated),
	}
}

func (k *WorkloadKind) podLabels(written any, value string) map[string]any {
	labels := map[string]any{}
	for _, key := range controllers[k.ownerKind()].labels {
		labels[key] = value
	}
	own, _ := written.(map[string]any)
	maps.Copy(labels, own)
	return labels
}

// admitted returns a pod spec with what the API server's default admission plugins add.
func admitted(written map[string]any) map[string]any {
	spec := map[string]any{}
	if maps.Copy(spec, written); spec["serviceAccountName"] == nil && spec["serviceAccount"] == nil {
		spec["serviceAccountName"] = "default"
	}
	if spec["priorityClassName"] == nil && spec["priority"] == nil {
		spec["priority"] = int64(0)
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		spec["tolerations"] = with(spec["tolerations"], map[string]any{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": int64(300)})
	}
	if spec["automountServiceAccountToken"] == false {
		return spec
	}
	const token = "kube-api-access-xxxxx"
	spec["volumes"] = with(spec["volumes"], map[string]any{"name": token, "projected": map[string]any{
		"sources": []any{map[string]any{"serviceAccountToken": map[string]any{"path": "token"}}},
	}})
	mount := map[string]any{"name": token, "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
	for _, list := range []string{"containers", "initContainers"} {
		// A list of the wrong type is left as it is, and is reported when the pod is decoded.
		spec, _, _ = (fieldpath.Path{}).Child(list).Each().Child("volumeMounts").Edit(spec, func(mounts any) (any, bool, error) {
			return with(mounts, mount), true, nil
		})
	}
	return spec
}

func with(list any, element map[string]any) any {
	elements, ok := list.([]any)
	if !ok && list != nil {
		return list
	}
	return append(slices.Clip(elements), element)
}
