// Package kubernetes runs each proxy as a Squid pod, with a Service and a Secret of the same name.
//
// The pod is the instance. It is made last and deleted first, and the other two are its parts.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/kube/drain"
)

// Options configures the provider.
type Options struct {
	// Reader must not be a cache.
	Reader client.Reader
	Writer client.Writer
	// Namespace holds every instance, out of tenants' reach.
	Namespace    string
	Installation string
	// Image has Squid where Debian puts it. The default is Ubuntu's.
	Image string
}

type kubernetes struct{ Options }

// New returns the provider.
func New(o Options) provider.Provider {
	o.Image = cmp.Or(o.Image, defaultImage)
	return &kubernetes{o}
}

func (*kubernetes) Timing() provider.Timing {
	return provider.Timing{Refresh: time.Second, PerInstance: 10 * time.Millisecond}
}

func (k *kubernetes) Create(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	secret, service, pod, err := k.objects(spec)
	if err != nil {
		return provider.Instance{}, err
	}
	if instance, err := k.Get(ctx, spec.Name); !errors.Is(err, provider.ErrNotFound) {
		return instance, err
	}
	if err := k.ensure(ctx, secret); err != nil {
		return provider.Instance{}, err
	}
	if err := k.ensureService(ctx, service, spec.PreferredIP); err != nil {
		return provider.Instance{}, err
	}
	namespace, err := k.storedNamespace(ctx)
	if err != nil {
		return provider.Instance{}, err
	}
	drain.Allow(pod, namespace)
	if err := k.ensure(ctx, pod); err != nil {
		return provider.Instance{}, err
	}
	return k.Get(ctx, spec.Name)
}

// ensureService keeps the last instance's address if that is free. Clients read it only when they
// start, and must not lose their proxy to the drain of a node.
func (k *kubernetes) ensureService(ctx context.Context, service *corev1.Service, preferred netip.Addr) error {
	if preferred.IsValid() {
		pinned := service.DeepCopy()
		pinned.Spec.ClusterIP = preferred.String()
		if err := k.ensure(ctx, pinned); !errors.Is(err, provider.ErrBadSpec) {
			return err
		}
	}
	return k.ensure(ctx, service)
}

func (k *kubernetes) storedNamespace(ctx context.Context) (*corev1.Namespace, error) {
	namespace := &corev1.Namespace{}
	return namespace, failure(k.Reader.Get(ctx, client.ObjectKey{Name: k.Namespace}, namespace))
}

// Repair lets a node be drained of the pods from a backup or an earlier release.
func (k *kubernetes) Repair(ctx context.Context) error {
	pods := &corev1.PodList{}
	err := k.list(ctx, pods)
	blocking := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !drain.Blocks(&pod) })
	if err != nil || len(blocking) == 0 {
		return err
	}
	namespace, err := k.storedNamespace(ctx)
	for i := 0; err == nil && i < len(blocking); i++ {
		err = drain.Repair(ctx, k.Writer, &blocking[i], namespace, podAnnotations())
	}
	return err
}

// ensure creates an object, and its namespace if need be, unless an earlier try has.
func (k *kubernetes) ensure(ctx context.Context, object client.Object) error {
	err := k.Writer.Create(ctx, object)
	if apierrors.IsNotFound(err) {
		err = client.IgnoreAlreadyExists(k.Writer.Create(ctx, k.namespace()))
		if err == nil {
			err = k.Writer.Create(ctx, object)
		}
	}
	if !apierrors.IsAlreadyExists(err) {
		return failure(err)
	}
	err = k.get(ctx, object.GetName(), object)
	if errors.Is(err, provider.ErrNotFound) {
		return fmt.Errorf("the name %s is taken by an object that is not this installation's", client.ObjectKeyFromObject(object))
	}
	return err
}

func (k *kubernetes) Get(ctx context.Context, name string) (provider.Instance, error) {
	pod, service := &corev1.Pod{}, &corev1.Service{}
	if err := k.get(ctx, name, pod); err != nil {
		return provider.Instance{}, err
	}
	switch err := k.get(ctx, name, service); {
	case errors.Is(err, provider.ErrNotFound):
		service = nil
	case err != nil:
		return provider.Instance{}, err
	}
	return instanceOf(pod, service), nil
}

// List reads the pods first, so the Service of each has been created by the time those are read.
func (k *kubernetes) List(ctx context.Context) ([]provider.Instance, error) {
	pods, services := &corev1.PodList{}, &corev1.ServiceList{}
	if err := k.list(ctx, pods, services); err != nil {
		return nil, err
	}
	byName := map[string]*corev1.Service{}
	for i := range services.Items {
		byName[services.Items[i].Name] = &services.Items[i]
	}
	instances := make([]provider.Instance, len(pods.Items))
	for i := range pods.Items {
		instances[i] = instanceOf(&pods.Items[i], byName[pods.Items[i].Name])
	}
	return instances, nil
}

func (k *kubernetes) Parts(ctx context.Context) ([]provider.Part, error) {
	var parts []provider.Part
	for _, kind := range []string{"SecretList", "ServiceList"} {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
		if err := k.list(ctx, list); err != nil {
			return nil, err
		}
		for i := range list.Items {
			parts = append(parts, provider.Part{Name: list.Items[i].Name, Created: list.Items[i].CreationTimestamp.Time})
		}
	}
	return parts, nil
}

func (k *kubernetes) Delete(ctx context.Context, name string) error {
	result := fmt.Errorf("%w: %s", provider.ErrNotFound, name)
	for _, object := range []client.Object{&corev1.Pod{}, &corev1.Service{}, &corev1.Secret{}} {
		switch err := k.get(ctx, name, object); {
		case errors.Is(err, provider.ErrNotFound):
			continue
		case err != nil:
			return err
		}
		result = nil
		if object.GetDeletionTimestamp() != nil {
			continue
		}
		if err := k.Writer.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}); client.IgnoreNotFound(err) != nil {
			return failure(err)
		}
	}
	return result
}

// get gives ErrNotFound also for an object that is not this installation's.
func (k *kubernetes) get(ctx context.Context, name string, into client.Object) error {
	into.SetLabels(nil) // Decoding would merge with them.
	err := k.Reader.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: name}, into)
	if apierrors.IsNotFound(err) || err == nil && into.GetLabels()[provider.InstallationLabel] != k.Installation {
		return fmt.Errorf("%w: %s", provider.ErrNotFound, name)
	}
	return failure(err)
}

func (k *kubernetes) list(ctx context.Context, lists ...client.ObjectList) error {
	for _, list := range lists {
		err := k.Reader.List(ctx, list, client.InNamespace(k.Namespace), client.MatchingLabels{provider.InstallationLabel: k.Installation})
		if err != nil {
			return failure(err)
		}
	}
	return nil
}

// failure marks err with the provider's error of its kind. It is the one place that reads the API
// server's text: a refusal by a ResourceQuota, by authorization and by any admission plugin all have
// the reason Forbidden, and no cause.
func failure(err error) error {
	switch {
	case apierrors.IsTooManyRequests(err):
		return fmt.Errorf("%w: %w", provider.ErrThrottled, err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		return fmt.Errorf("%w: %w", provider.ErrQuota, err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return fmt.Errorf("%w: %w", provider.ErrCredentials, err)
	case apierrors.IsInvalid(err):
		return fmt.Errorf("%w: %w", provider.ErrBadSpec, err)
	}
	return err
}

func instanceOf(pod *corev1.Pod, service *corev1.Service) provider.Instance {
	instance := provider.Instance{
		Name: pod.Name, ID: "kubernetes://" + pod.Namespace + "/" + pod.Name, State: provider.Starting, Created: pod.CreationTimestamp.Time,
	}
	if service != nil && len(service.Spec.Ports) > 0 {
		ip, _ := netip.ParseAddr(service.Spec.ClusterIP)
		instance.Address = netip.AddrPortFrom(ip, uint16(service.Spec.Ports[0].Port))
	}
	switch phase := pod.Status.Phase; {
	case pod.DeletionTimestamp != nil:
		instance.State = provider.Deleting
	case !instance.Address.IsValid():
		instance.State, instance.Detail = provider.Stopped, "its Service is gone"
	case podutil.IsPodTerminal(pod):
		instance.State, instance.Detail = provider.Stopped, "its pod ended: "+cmp.Or(pod.Status.Reason, string(phase))
	case phase == corev1.PodRunning:
		instance.State = provider.Running
	default:
		instance.Detail = pendingReason(pod)
	}
	return instance
}

// pendingReason gives only reasons. Their messages describe nodes, which a tenant may not be allowed to see.
func pendingReason(pod *corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "" {
			return "its pod is in " + waiting.Reason
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "its pod is " + condition.Reason
		}
	}
	return ""
}
