package runner

// +kubebuilder:rbac:roleName=usher-proxies,groups="",resources=services;serviceaccounts,verbs=get;create;update;delete,namespace=usher-proxies
// +kubebuilder:rbac:roleName=usher-proxies,groups=apps,resources=deployments,verbs=get;list;create;update;delete,namespace=usher-proxies
// +kubebuilder:rbac:roleName=usher-proxies,groups=policy,resources=poddisruptionbudgets,verbs=get;create;update;delete,namespace=usher-proxies
// +kubebuilder:rbac:roleName=usher-proxies,groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;create;update;delete,namespace=usher-proxies
// +kubebuilder:rbac:roleName=usher-proxies,groups="",resources=pods,verbs=get,namespace=usher-system

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/egress/gateway"
)

// recheckInterval is how long an object that was found as it should be is not read again.
const recheckInterval = 15 * time.Second

// Options configures the gateways that run in the cluster.
type Options struct {
	// Reader must not be a cache.
	Reader client.Reader
	Writer client.Client
	// Namespace holds every gateway, out of tenants' reach.
	Namespace string
	// Image is Usher's. The default is that of OwnPod, the pod in which this code runs, whose pull secrets are used too.
	Image  string
	OwnPod types.NamespacedName
	Pods   Pods
	// VendorRanges are where gateways dial vendors although they are not public.
	VendorRanges []netip.Prefix
}

type deployments struct {
	Options
	// checked maps an object to the hash with which it was last found or written, and images has one entry.
	checked, images *cache.Expiring
}

// NewKubernetes runs each gateway as a Deployment, with a Service and an account that can watch only its Secret.
func NewKubernetes(o Options) Runner {
	return &deployments{Options: o, checked: cache.NewExpiring(), images: cache.NewExpiring()}
}

func (d *deployments) Ensure(ctx context.Context, spec Spec) (Status, error) {
	name := nameOf(spec.Pool)
	// Unlike a cluster IP, the name outlasts the Service, and a restore into another cluster.
	status := Status{Address: fmt.Sprintf("%s.%s.svc:%d", name, d.Namespace, gateway.Port)}
	config, err := spec.encode(d.VendorRanges)
	if err != nil {
		return status, err
	}
	image, err := d.image(ctx)
	if err != nil {
		return status, err
	}
	for _, object := range d.objects(spec.Pool, config, image) {
		if err := d.apply(ctx, object); err != nil {
			return status, err
		}
	}
	var deployment appsv1.Deployment
	if err := d.Reader.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: name}, &deployment); err != nil {
		d.checked.Delete(keyOf(&deployment, name))
		return status, fmt.Errorf("reading the gateway's Deployment: %w", err)
	}
	if status.Ready = deployment.Status.ReadyReplicas > 0; !status.Ready {
		status.Message = fmt.Sprintf("no pod of the gateway is ready; if that lasts, an administrator should look at the Deployment %s/%s", d.Namespace, name)
	}
	return status, nil
}

// image is what a gateway's pods run, and how they pull it.
type image struct {
	name        string
	pullPolicy  corev1.PullPolicy
	pullSecrets []corev1.LocalObjectReference
}

// image asks Usher's own pod, because a flag would be missed by tools that rewrite images, such as Kustomize.
func (d *deployments) image(ctx context.Context) (image, error) {
	if known, ok := d.images.Get(d.OwnPod); ok {
		return known.(image), nil
	}
	found := image{name: d.Image}
	if d.OwnPod.Name == "" {
		if d.Image == "" {
			return found, errors.New("the gateway has no image; start usher serve with --gateway-image, or with --local-provider-dir to run it as a process")
		}
		return found, nil
	}
	var pod corev1.Pod
	if err := d.Reader.Get(ctx, d.OwnPod, &pod); err != nil {
		return found, fmt.Errorf("reading Usher's own pod, for the gateway's image: %w", err)
	}
	// An injected sidecar may come first.
	own := pod.Spec.Containers[max(0, slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "usher" }))]
	if found.name == "" {
		found.name, found.pullPolicy = own.Image, own.ImagePullPolicy
	}
	for _, ref := range pod.Spec.ImagePullSecrets {
		copied, err := d.copyPullSecret(ctx, ref.Name)
		if client.IgnoreNotFound(err) != nil {
			return found, err
		} else if err == nil {
			found.pullSecrets = append(found.pullSecrets, corev1.LocalObjectReference{Name: copied})
		}
	}
	d.images.Set(d.OwnPod, found, recheckInterval)
	return found, nil
}

// copyPullSecret makes the one copy that all gateways share, and returns its name.
func (d *deployments) copyPullSecret(ctx context.Context, name string) (string, error) {
	var secret corev1.Secret
	if err := d.Reader.Get(ctx, client.ObjectKey{Namespace: d.OwnPod.Namespace, Name: name}, &secret); err != nil {
		return "", fmt.Errorf("reading Usher's pull secret: %w", err)
	}
	meta := metav1.ObjectMeta{Namespace: d.Namespace, Name: fmt.Sprintf("gateway-pull-%.200s-copy", name), Labels: ownLabels()}
	return meta.Name, d.apply(ctx, &corev1.Secret{ObjectMeta: meta, Type: secret.Type, Data: secret.Data})
}

func (d *deployments) Delete(ctx context.Context, pool types.NamespacedName) error {
	for _, object := range slices.Backward(d.objects(pool, nil, image{})) {
		if err := d.remove(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// List relies on the Secret, which is made first and deleted last, and on the Deployment if that was deleted by hand.
func (d *deployments) List(ctx context.Context) (pools []types.NamespacedName, _ error) {
	seen := map[string]bool{"": true}
	for _, kind := range []metav1.TypeMeta{{APIVersion: "v1", Kind: "SecretList"}, {APIVersion: "apps/v1", Kind: "DeploymentList"}} {
		list := &metav1.PartialObjectMetadataList{TypeMeta: kind}
		if err := d.Reader.List(ctx, list, client.InNamespace(d.Namespace), client.MatchingLabels(ownLabels())); err != nil {
			return nil, fmt.Errorf("listing gateways: %w", err)
		}
		for i := range list.Items {
			if pool := list.Items[i].Annotations[poolAnnotation]; !seen[pool] {
				seen[pool], pools = true, append(pools, parsePool(pool))
			}
		}
	}
	return pools, nil
}
