package check

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
)

// ledgerInput implements budget.Input. It reads only what a charge needs, so a tenant who may read
// one namespace can check against a cluster.
type ledgerInput struct {
	*checker
	// loaded has the result of each read. A key with no name is for all of a resource in a namespace.
	loaded map[budget.Key]error
	claims map[budget.Key]*budget.Holder
}

func (c *checker) newLedgerInput() *ledgerInput {
	return &ledgerInput{c, map[budget.Key]error{}, map[budget.Key]*budget.Holder{}}
}

func (in *ledgerInput) Selects(ctx context.Context, b *v1alpha1.Budget, namespace string) (bool, error) {
	request := policy.Request{}
	request.Namespace = namespace
	return policy.NewInput(request, in.files, nil).InNamespace(ctx, budget.Selector(b))
}

func (in *ledgerInput) LoadStored(ctx context.Context, usage *budget.Usage, namespace string) (failure error) {
	// Claims come first, since each would have the view look again at the pods before it.
	for _, kind := range slices.Backward(budget.Kinds) {
		// Of the other kinds, a budget's status has all that matters.
		if err := in.load(ctx, usage, kind, namespace); kind.Resource == budget.Requests || kind.Resource == budget.Pods {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

func (in *ledgerInput) LoadDevices(ctx context.Context, usage *budget.Usage, b *v1alpha1.Budget, namespace string, c *budget.Charge) (claims []*budget.Holder, _ error) {
	if err := in.loadCatalog(ctx, usage, b); err != nil {
		return nil, err
	}
	asked := slices.Collect(maps.Keys(device.In(c.Resources)))
	for _, claim := range c.Claims {
		h, err := in.claim(ctx, claim.Key(namespace))
		if err != nil {
			return nil, err
		} else if h != nil {
			claims, asked = append(claims, h), slices.AppendSeq(asked, maps.Keys(h.Resources))
		}
	}
	if in.Cluster != nil {
		return claims, nil // A class that it lacks has no devices.
	}
	return claims, requireClasses(usage, b, asked)
}

// requireClasses fails if it takes a class that is missing to tell whether a budget limits some devices.
func requireClasses(usage *budget.Usage, b *v1alpha1.Budget, asked []corev1.ResourceName) error {
	slices.Sort(asked)
	for _, limited := range budget.Counted(b) {
		for _, name := range asked {
			if missing := missingClass(usage, limited, name); missing != "" {
				return view.Unknown("the input has no %s; add it with --policies, or use --cluster", missing)
			}
		}
	}
	return nil
}

// missingClass names a class that would say whether two names are for the same devices, or returns "".
func missingClass(usage *budget.Usage, limited, asked corev1.ResourceName) string {
	limitedClass, limitsClass := device.ClassOf(limited)
	askedClass, asksClass := device.ClassOf(asked)
	switch gpuClass, limitsGPUClass := device.GPUClassOf(limited); {
	case limitsGPUClass && !usage.HasClass(limited):
		return "GPUClass " + gpuClass
	case limitsClass && !asksClass && !usage.HasClass(limited):
		return "DeviceClass " + limitedClass
	case asksClass && !limitsClass && device.Is(limited) && !usage.HasClass(asked):
		return "DeviceClass " + askedClass
	}
	return ""
}

func (in *ledgerInput) loadCatalog(ctx context.Context, usage *budget.Usage, b *v1alpha1.Budget) error {
	if budget.LimitsClasses(b) {
		// Without the nodes, a pod that names one counts in each class that it does not rule out.
		_ = in.load(ctx, usage, budget.NodeKind, metav1.NamespaceAll)
		if err := in.load(ctx, usage, budget.GPUClassKind, metav1.NamespaceAll); err != nil {
			return err
		}
	}
	return in.load(ctx, usage, budget.DeviceClassKind, metav1.NamespaceAll)
}

// loadAll adds all that exists before the input is applied, for budgets that have no status to start from.
func (in *ledgerInput) loadAll(ctx context.Context, usage *budget.Usage, budgets []v1alpha1.Budget) error {
	for _, kind := range slices.Backward(budget.Kinds) {
		if err := in.load(ctx, usage, kind, metav1.NamespaceAll); err != nil {
			return err
		}
	}
	for i := range budgets {
		if budget.LimitsDevices(&budgets[i]) {
			if err := in.loadCatalog(ctx, usage, &budgets[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// load adds the stored objects of a charged kind, or those of another as they will be.
func (in *ledgerInput) load(ctx context.Context, usage *budget.Usage, kind budget.Kind, namespace string) error {
	if err, done := in.loaded[budget.Key{Resource: kind.Resource}]; done {
		return err
	}
	return in.once(budget.Key{Resource: kind.Resource, Namespace: namespace}, func() error {
		find := in.files.existing
		if kind.ClusterScoped {
			find = in.files.find
		}
		objects, err := find(ctx, kind.GroupVersionKind, namespace)
		for key, content := range objects {
			h, unread := in.holderOf(ctx, kind, content)
			if unread == nil {
				usage.Put(h)
			}
			// Labels tell which budgets a holder counts in. The holders of one namespace are in a status already.
			if unread == nil && namespace == metav1.NamespaceAll && !kind.ClusterScoped {
				unread = in.loadNamespace(ctx, usage, key.Namespace)
			}
			err = cmp.Or(err, unread)
		}
		return err
	})
}

func (in *ledgerInput) holderOf(ctx context.Context, kind budget.Kind, content map[string]any) (budget.Holder, error) {
	object := kind.New()
	if err := fill(object, content); err != nil {
		return budget.Holder{}, err
	}
	return kind.SizedHolderOf(ctx, object, in.reviewer.PodFactory)
}

// claim returns a claim or a template as it will be, or nil if the cluster lacks it too.
func (in *ledgerInput) claim(ctx context.Context, key budget.Key) (*budget.Holder, error) {
	err := in.once(key, func() error {
		kind := budget.KindOf(key.Resource)
		object := kind.New()
		err := in.files.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, object)
		if apierrors.IsNotFound(err) && !view.IsUnknown(err) {
			return nil
		} else if err != nil {
			return err
		}
		h, err := kind.HolderOf(ctx, object)
		in.claims[key] = &h
		return err
	})
	return in.claims[key], err
}

func (in *ledgerInput) once(key budget.Key, read func() error) error {
	if _, done := in.loaded[key]; !done {
		in.loaded[key] = read()
	}
	return in.loaded[key]
}

// loadNamespace takes one that the files lack to have no label but its name.
func (in *ledgerInput) loadNamespace(ctx context.Context, usage *budget.Usage, name string) error {
	return in.once(budget.Key{Resource: budget.Namespaces, Name: name}, func() error {
		namespace := &corev1.Namespace{}
		if err := in.files.Get(ctx, client.ObjectKey{Name: name}, namespace); view.IsUnknown(err) && in.Cluster == nil {
			namespace.ObjectMeta = metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}
		} else if err != nil {
			return err
		}
		h, err := budget.NamespaceKind.HolderOf(ctx, namespace)
		usage.Put(h)
		return err
	})
}
