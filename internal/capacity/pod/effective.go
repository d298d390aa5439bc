package pod

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reads are what the API server looks up to complete a pod.
var Reads = []schema.GroupResource{corev1.Resource("limitranges"), nodev1.Resource("runtimeclasses")}

// EffectiveSpec returns a copy of spec with what the API server would add to it
// that bears on scheduling: requests taken from limits, the namespace's
// LimitRange defaults, the host ports of a host-network pod, and its
// RuntimeClass's overhead, node selector and tolerations.
func EffectiveSpec(ctx context.Context, r client.Reader, namespace string, spec *corev1.PodSpec) (*corev1.PodSpec, error) {
	return (&resolver{reader: r, namespace: namespace}).effective(ctx, spec)
}

// resolver remembers what it has read, so that all the pod sets of one object
// are judged against the same state.
type resolver struct {
	reader    client.Reader
	namespace string
	defaults  *corev1.ResourceRequirements
	runtimes  map[string]*nodev1.RuntimeClass
}

// effective takes its steps in the API server's order, which decides the result.
func (r *resolver) effective(ctx context.Context, written *corev1.PodSpec) (*corev1.PodSpec, error) {
	defaults, err := r.containerDefaults(ctx)
	if err != nil {
		return nil, err
	}
	spec := written.DeepCopy()
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			defaultContainer(&containers[i], defaults, spec.HostNetwork)
		}
	}
	if name := spec.RuntimeClassName; name != nil && *name != "" {
		runtime, err := r.runtimeClass(ctx, *name)
		if err != nil {
			return nil, err
		}
		applyRuntimeClass(spec, runtime)
	}
	sanitize(spec.Overhead)
	defaultPodLevel(spec)
	return spec, nil
}

func (r *resolver) containerDefaults(ctx context.Context) (*corev1.ResourceRequirements, error) {
	if r.defaults == nil {
		var ranges corev1.LimitRangeList
		if err := r.reader.List(ctx, &ranges, client.InNamespace(r.namespace)); err != nil {
			return nil, fmt.Errorf("listing the LimitRanges of namespace %s: %w", r.namespace, err)
		}
		r.defaults = limitRangeDefaults(ranges.Items)
	}
	return r.defaults, nil
}

// runtimeClass returns an empty class for one that does not exist.
func (r *resolver) runtimeClass(ctx context.Context, name string) (*nodev1.RuntimeClass, error) {
	if runtime, ok := r.runtimes[name]; ok {
		return runtime, nil
	}
	runtime := &nodev1.RuntimeClass{}
	if err := r.reader.Get(ctx, client.ObjectKey{Name: name}, runtime); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading RuntimeClass %s: %w", name, err)
	}
	if r.runtimes == nil {
		r.runtimes = map[string]*nodev1.RuntimeClass{}
	}
	r.runtimes[name] = runtime
	return runtime, nil
}

// limitRangeDefaults takes the largest value where LimitRanges disagree. The
// API server may pick any of them, and a demand must not come out too low.
func limitRangeDefaults(ranges []corev1.LimitRange) *corev1.ResourceRequirements {
	defaults := &corev1.ResourceRequirements{Limits: corev1.ResourceList{}, Requests: corev1.ResourceList{}}
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type != corev1.LimitTypeContainer {
				continue
			}
			// A LimitRange read from a file has not had its own defaults yet.
			limits := fill(item.Default.DeepCopy(), item.Max)
			requests := fill(fill(item.DefaultRequest.DeepCopy(), limits), item.Min)
			raise(defaults.Limits, limits)
			raise(defaults.Requests, requests)
		}
	}
	return defaults
}

func defaultContainer(c *corev1.Container, defaults *corev1.ResourceRequirements, hostNetwork bool) {
	res := &c.Resources
	sanitize(res.Limits)
	sanitize(res.Requests)
	res.Requests = fill(fill(res.Requests, res.Limits), defaults.Requests)
	res.Limits = fill(res.Limits, defaults.Limits)
	for i, port := range c.Ports {
		if hostNetwork && port.HostPort == 0 {
			c.Ports[i].HostPort = port.ContainerPort
		}
	}
}

// defaultPodLevel fills in missing pod-level requests. CPU and memory come from
// the containers if any asks for them, and otherwise from the pod's limit.
// Huge pages cannot be overcommitted, so their request is always the limit.
func defaultPodLevel(spec *corev1.PodSpec) {
	res := spec.Resources
	if res == nil {
		return
	}
	sanitize(res.Limits)
	sanitize(res.Requests)
	if len(res.Limits)+len(res.Requests) == 0 {
		return
	}
	summed := resourcehelper.AggregateContainerRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	for name, q := range summed {
		_, requested := res.Requests[name]
		switch {
		case requested || !resourcehelper.IsSupportedPodLevelResource(name):
		case strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
			res.Limits = fill(res.Limits, corev1.ResourceList{name: q})
		default:
			res.Requests = fill(res.Requests, corev1.ResourceList{name: q})
		}
	}
	res.Requests = fill(res.Requests, res.Limits)
}

func applyRuntimeClass(spec *corev1.PodSpec, runtime *nodev1.RuntimeClass) {
	if runtime.Overhead != nil {
		spec.Overhead = runtime.Overhead.PodFixed.DeepCopy()
	}
	if runtime.Scheduling == nil {
		return
	}
	for key, value := range runtime.Scheduling.NodeSelector {
		if spec.NodeSelector == nil {
			spec.NodeSelector = map[string]string{}
		}
		spec.NodeSelector[key] = value
	}
	for _, toleration := range runtime.Scheduling.Tolerations {
		same := func(t corev1.Toleration) bool { return equality.Semantic.DeepEqual(t, toleration) }
		if !slices.ContainsFunc(spec.Tolerations, same) {
			spec.Tolerations = append(spec.Tolerations, *toleration.DeepCopy())
		}
	}
}

// fill adds to list the entries of from that it lacks, and returns it.
func fill(list, from corev1.ResourceList) corev1.ResourceList {
	for name, q := range from {
		if _, ok := list[name]; ok {
			continue
		}
		if list == nil {
			list = corev1.ResourceList{}
		}
		list[name] = q.DeepCopy()
	}
	return list
}

// raise lifts each entry of list to at least its value in to.
func raise(list, to corev1.ResourceList) {
	sanitize(to)
	for name, q := range to {
		if current, ok := list[name]; !ok || q.Cmp(current) > 0 {
			list[name] = q.DeepCopy()
		}
	}
}
