// Package rotate asks for new instances of a Proxy or a ProxyPool, and waits for them.
package rotate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

// Target returns the empty object that KIND/NAME names. KIND is spelt in any way that kubectl takes.
func Target(namespace, argument string) (client.Object, error) {
	kind, name, _ := strings.Cut(argument, "/")
	if name != "" && !strings.Contains(name, "/") {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
		switch strings.TrimSuffix(strings.ToLower(kind), "."+v1alpha1.GroupName) {
		case "proxy", "proxies", "ushproxy":
			return &v1alpha1.Proxy{ObjectMeta: meta}, nil
		case "proxypool", "proxypools", "ushpool":
			return &v1alpha1.ProxyPool{ObjectMeta: meta}, nil
		}
	}
	return nil, fmt.Errorf("cannot rotate %q; name a proxy/NAME or a proxypool/NAME", argument)
}

// Request reads a target, annotates it, and says what will happen.
func Request(ctx context.Context, c client.Client, target client.Object, now time.Time) (string, error) {
	if err := c.Get(ctx, client.ObjectKeyFromObject(target), target); err != nil {
		return "", fmt.Errorf("in namespace %s: %w", target.GetNamespace(), err)
	}
	outlook, err := outlookFor(target)
	if err != nil {
		return "", err
	}
	before := target.DeepCopyObject().(client.Object)
	annotations := target.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[v1alpha1.AnnotationRotate] = now.UTC().Format(time.RFC3339Nano)
	target.SetAnnotations(annotations)
	return outlook, c.Patch(ctx, target, client.MergeFrom(before))
}

func outlookFor(target client.Object) (string, error) {
	name := target.GetName()
	if target.GetDeletionTimestamp() != nil {
		return "", fmt.Errorf("%s is being deleted, so there is nothing to rotate", name)
	}
	if p, ok := target.(*v1alpha1.ProxyPool); ok {
		if pool.Replicas(p) == 0 {
			return "", fmt.Errorf("proxypool/%s has no Managed members to replace; scale it up, or for a vendor's, edit the Secret with its list", name)
		}
		return fmt.Sprintf("proxypool/%s gets new members, a few at a time; its URL stays the same", name), nil
	}
	switch owner := pool.ControllerName(target); {
	case target.(*v1alpha1.Proxy).Spec.Mode == v1alpha1.ProxyModeExternal:
		return "", fmt.Errorf("proxy/%s is External, so Usher has no instance of it to replace; ask whoever runs it", name)
	case owner != "":
		return fmt.Sprintf("proxy/%s will be drained, and proxypool/%s gets a new member in its place", name, owner), nil
	}
	return fmt.Sprintf("proxy/%s gets a new instance with the same login, and is down in between", name), nil
}

// Wait returns once what Request asked of a target has been done. If ctx ends first, the error says what is left.
func Wait(ctx context.Context, c client.Reader, target client.Object, interval time.Duration) error {
	left := "Usher's controller has not seen the request"
	err := wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		var current client.Object = &v1alpha1.Proxy{}
		if _, ok := target.(*v1alpha1.ProxyPool); ok {
			current = &v1alpha1.ProxyPool{}
		}
		isMember := pool.ControllerName(target) != ""
		switch err := c.Get(ctx, client.ObjectKeyFromObject(target), current); {
		case apierrors.IsNotFound(err) && isMember:
			return true, nil
		case err != nil:
			return false, err
		case isMember:
			left = "its pool has yet to replace and drain it"
			return false, nil
		}
		answered, c := progressOf(current)
		if answered {
			left = c.Reason + ": " + c.Message
		}
		return answered && c.Status == metav1.ConditionTrue, nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("the rotation of %s goes on, and is not done yet: %s", target.GetName(), left)
	}
	return err
}

// progressOf reports whether a status describes the latest request, and gives the condition that is true at its end.
func progressOf(o client.Object) (bool, metav1.Condition) {
	if p, ok := o.(*v1alpha1.ProxyPool); ok {
		return p.Status.Rotation == proxy.Rotation(p), condition.Get(p.Status.Conditions, v1alpha1.ConditionComplete)
	}
	p := o.(*v1alpha1.Proxy)
	return p.Status.Rotation == proxy.Rotation(p), condition.Get(p.Status.Conditions, v1alpha1.ConditionReady)
}

// Targets lists what could be rotated in a namespace, for a shell to complete.
func Targets(ctx context.Context, c client.Reader, namespace string) (names []string, _ error) {
	var proxies v1alpha1.ProxyList
	var pools v1alpha1.ProxyPoolList
	err := errors.Join(c.List(ctx, &proxies, client.InNamespace(namespace)), c.List(ctx, &pools, client.InNamespace(namespace)))
	for i := range proxies.Items {
		names = append(names, "proxy/"+proxies.Items[i].Name)
	}
	for i := range pools.Items {
		names = append(names, "proxypool/"+pools.Items[i].Name)
	}
	return names, err
}
