package check

import (
	"context"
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
}

func (c *checker) newLedgerInput() *ledgerInput { return &ledgerInput{c, map[budget.Key]error{}} }

func (in *ledgerInput) Selects(ctx context.Context, b *v1alpha1.Budget, namespace string) (bool, error) {
	request := policy.Request{}
	request.Namespace = namespace
	return policy.NewInput(request, in.files, nil).InNamespace(ctx, budget.Selector(b))
}

func (in *ledgerInput) Autoscaler(namespace string, workload budget.Reference) (least, most int64, ok bool) {
	if r := in.autoscalers()[scaleTarget{namespace, workload}]; r != nil {
		return r.least, r.most, true
	}
	return 0, 0, false
}

func (in *ledgerInput) Load(ctx context.Context, usage *budget.Usage, b *v1alpha1.Budget, namespace string, c *budget.Charge) error {
	// What is stored can only lower a charge, by covering it, or else be named in a message.
	for _, kind := range budget.Kinds {
		covers := c.Request != "" && (kind.Resource == budget.Requests || kind.Resource == budget.Pods)
		if err := in.load(ctx, usage, kind, namespace); err != nil && covers {
			return err
		}
	}
	if !c.NeedsClasses(b) {
		return nil
	}
	if err := in.loadCatalog(ctx, usage, b); err != nil {
		return err
	}
	classes := []corev1.ResourceList{c.Resources}
	for _, claim := range c.Claims {
		source := claim.Key(namespace)
		if err := in.loadOne(ctx, usage, source); err != nil {
			return err
		} else if h := usage.Get(source); h != nil {
			classes = append(classes, h.Resources)
		}
	}
	return in.requireClasses(usage, append(classes, b.Spec.Limits))
}

// requireClasses fails if some resource is named after a class that only a cluster could have.
func (in *ledgerInput) requireClasses(usage *budget.Usage, lists []corev1.ResourceList) error {
	var missing []string
	for _, list := range lists {
		for name := range list {
			if class, ok := device.GPUClassOf(name); ok && !usage.HasClass(name) {
				missing = append(missing, "GPUClass "+class)
			} else if class, ok := device.DeviceClassOf(name); ok && !usage.HasClass(name) {
				missing = append(missing, "DeviceClass "+class)
			}
		}
	}
	if len(missing) == 0 || in.Cluster != nil {
		return nil
	}
	return view.Unknown("the input has no %s; add it with --policies, or use --cluster", slices.Min(missing))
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
	for _, kind := range budget.Kinds {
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
		for _, content := range objects {
			object := kind.New()
			if err == nil {
				err = fill(object, content)
			}
			if err == nil {
				err = in.put(ctx, usage, kind, object)
			}
		}
		return err
	})
}

// loadOne adds a claim or a template as it will be. One that the cluster lacks too adds nothing.
func (in *ledgerInput) loadOne(ctx context.Context, usage *budget.Usage, key budget.Key) error {
	return in.once(key, func() error {
		kind := budget.KindOf(key.Resource)
		object := kind.New()
		err := in.files.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, object)
		if err == nil {
			return in.put(ctx, usage, kind, object)
		} else if apierrors.IsNotFound(err) && !view.IsUnknown(err) {
			return nil
		}
		return err
	})
}

func (in *ledgerInput) once(key budget.Key, read func() error) error {
	if _, done := in.loaded[key]; !done {
		in.loaded[key] = read()
	}
	return in.loaded[key]
}

// put adds an object and its namespace.
func (in *ledgerInput) put(ctx context.Context, usage *budget.Usage, kind budget.Kind, object client.Object) error {
	holder, err := kind.SizedHolderOf(ctx, object, in.reviewer.PodFactory)
	if err != nil {
		return err
	}
	usage.Put(holder)
	if kind.ClusterScoped || usage.Labels(holder.Namespace) != nil {
		return nil
	}
	namespace := &corev1.Namespace{}
	if err := in.files.Get(ctx, client.ObjectKey{Name: holder.Namespace}, namespace); view.IsUnknown(err) && in.Cluster == nil {
		namespace.ObjectMeta = metav1.ObjectMeta{Name: holder.Namespace, Labels: map[string]string{corev1.LabelMetadataName: holder.Namespace}}
	} else if err != nil {
		return err
	}
	return in.put(ctx, usage, budget.NamespaceKind, namespace)
}
