package kueue

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const configKind = "ProvisioningRequestConfig"

type config struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Class            string                `json:"provisioningClassName"`
		ManagedResources []corev1.ResourceName `json:"managedResources"`
	} `json:"spec"`
}

// covers reports whether Kueue makes a request from the config for a pod.
func (c *config) covers(pod *corev1.PodSpec) bool {
	return len(c.Spec.ManagedResources) == 0 || slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(container corev1.Container) bool {
		return slices.ContainsFunc(c.Spec.ManagedResources, func(name corev1.ResourceName) bool {
			_, requested := container.Resources.Requests[name]
			_, limited := container.Resources.Limits[name]
			return requested || limited
		})
	})
}

// MayRequest reports whether Kueue may make a ProvisioningRequest of a class for a pod in a LocalQueue. While the queue
// is unnamed, or something that it refers to is yet to be created, that is so if any queue could.
func (r Reader) MayRequest(ctx context.Context, class string, queue client.ObjectKey, pod *corev1.PodSpec) (bool, error) {
	configs, err := list[config](ctx, r, configKind)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	configs = slices.DeleteFunc(configs, func(c config) bool { return c.Spec.Class != class || !c.covers(pod) })
	if len(configs) == 0 || queue.Name == "" {
		return len(configs) > 0, err
	}
	used, err := r.configsOf(ctx, queue)
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return slices.ContainsFunc(configs, func(c config) bool { return slices.Contains(used, c.Metadata.Name) }), err
}

// configsOf names the configs of a LocalQueue's admission checks.
func (r Reader) configsOf(ctx context.Context, queue client.ObjectKey) (names []string, _ error) {
	var local struct {
		Spec struct {
			ClusterQueue string `json:"clusterQueue"`
		} `json:"spec"`
	}
	if err := r.get(ctx, "LocalQueue", queue, &local); err != nil || local.Spec.ClusterQueue == "" {
		return nil, err
	}
	checks, err := r.checksOf(ctx, local.Spec.ClusterQueue)
	for _, name := range checks {
		var check struct {
			Spec struct {
				Parameters corev1.TypedLocalObjectReference `json:"parameters"`
			} `json:"spec"`
		}
		if err := r.get(ctx, "AdmissionCheck", client.ObjectKey{Name: name}, &check); err != nil {
			return nil, err
		} else if check.Spec.Parameters.Kind == configKind {
			names = append(names, check.Spec.Parameters.Name)
		}
	}
	return names, err
}

func (r Reader) checksOf(ctx context.Context, clusterQueue string) ([]string, error) {
	var queue struct {
		Spec struct {
			// Checks is in v1beta1 alone.
			Checks   []string `json:"admissionChecks"`
			Strategy struct {
				Checks []corev1.LocalObjectReference `json:"admissionChecks"`
			} `json:"admissionChecksStrategy"`
		} `json:"spec"`
	}
	err := r.get(ctx, "ClusterQueue", client.ObjectKey{Name: clusterQueue}, &queue)
	names := queue.Spec.Checks
	for _, check := range queue.Spec.Strategy.Checks {
		names = append(names, check.Name)
	}
	return names, err
}
