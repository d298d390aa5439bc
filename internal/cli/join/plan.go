package join

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psapi "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// Side is one of the two clusters.
type Side string

// The sides.
const (
	Hub    Side = "hub"
	Member Side = "member"
)

// Plan is what a join is to make. It has been checked against both clusters, and nothing has been written.
type Plan struct {
	// Notes say what the user may not expect.
	Notes []string

	options     Options
	hub, member cluster
	tenants     []string
	endpoint    Endpoint
	// onMember are the member's objects, with what earlier joins have added to them.
	onMember      []client.Object
	secret        *corev1.Secret
	memberCluster *v1alpha1.MemberCluster
}

// cluster is a Side with its client.
type cluster struct {
	client.Client
	side Side
}

// find returns the stored object that has wanted's kind and name, or nil.
func (c cluster) find(ctx context.Context, wanted client.Object) (client.Object, error) {
	stored := reflect.New(reflect.TypeOf(wanted).Elem()).Interface().(client.Object)
	if err := c.Get(ctx, client.ObjectKeyFromObject(wanted), stored); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("on the %s, reading %s: %w", c.side, describe(wanted), err)
	}
	return stored, nil
}

func describe(object client.Object) string {
	name := object.GetName()
	if object.GetNamespace() != "" {
		name = object.GetNamespace() + "/" + name
	}
	return reflect.TypeOf(object).Elem().Name() + " " + name
}

// NewPlan reads both clusters, and fails if the join would be a mistake or would change what it does not own.
func NewPlan(ctx context.Context, hub, member client.Client, o Options) (*Plan, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	p := &Plan{options: o, hub: cluster{hub, Hub}, member: cluster{member, Member}}
	for _, step := range []func(context.Context) error{p.planCluster, p.planSecret, p.planMember, p.noteTenants} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// planCluster also settles the tenants, which are those of the flags and those that the MemberCluster has already.
func (p *Plan) planCluster(ctx context.Context) error {
	o := &p.options
	found, err := p.hub.find(ctx, &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: o.Name}})
	if meta.IsNoMatchError(err) && !o.DryRun {
		return errors.New("the hub has none of Usher's kinds; install Usher there, or name the hub with --context")
	} else if err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	identity, err := p.identifyMember(ctx, found != nil)
	if err != nil {
		return err
	}
	p.tenants = union(nil, o.Tenants)
	p.memberCluster = o.memberCluster(p.tenants, identity)
	if found == nil && len(p.tenants) == 0 && !o.SecretOnly {
		return errors.New("no tenant could use the member; name the hub's namespaces that may, as in --namespace team-a")
	} else if found == nil {
		return nil
	}
	result, err := merged(found, p.memberCluster)
	if err != nil {
		return fmt.Errorf("on the hub, %w", err)
	}
	if before := found.GetAnnotations()[identityKey]; before != "" && before != identity {
		return fmt.Errorf("MemberCluster %s is another cluster than that of --member-context, and its Works would start again there; "+
			"choose another name, or if the cluster was rebuilt, remove the MemberCluster's annotation %s", o.Name, identityKey)
	}
	p.memberCluster = result.(*v1alpha1.MemberCluster)
	if list := tenantList(p.memberCluster); list != nil {
		p.tenants = union(nil, list.Values)
	}
	return o.checkTenants(p.tenants)
}

// identifyMember returns the UID of the member's kube-system. It refuses a hub that would join itself by a slip.
func (p *Plan) identifyMember(ctx context.Context, joinedBefore bool) (string, error) {
	var uids [2]string
	for i, c := range []cluster{p.member, p.hub} {
		var system corev1.Namespace
		if err := c.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
			return "", fmt.Errorf("on the %s, reading the namespace kube-system, which tells clusters apart: %w", c.side, err)
		}
		uids[i] = string(system.UID)
	}
	if o := &p.options; uids[0] == uids[1] && !joinedBefore && !o.HubIsExplicit && o.Name != selfName {
		return "", fmt.Errorf("the current context and --member-context are the same cluster; name the hub with --context, "+
			"or call the member %q if the hub is to be its own", selfName)
	}
	return uids[0], nil
}

func (p *Plan) planSecret(ctx context.Context) error {
	o := &p.options
	p.secret = o.kubeconfigSecret()
	var stored *corev1.Secret
	switch found, err := p.hub.find(ctx, p.secret); {
	case err != nil && (!o.DryRun || !apierrors.IsForbidden(err)):
		return err
	case found != nil:
		if _, err := merged(found, p.secret); err != nil {
			return fmt.Errorf("on the hub, %w", err)
		}
		stored = found.(*corev1.Secret)
	case !o.DryRun:
		if namespace, err := p.hub.find(ctx, o.namespace(o.SystemNamespace)); err != nil {
			return err
		} else if namespace == nil {
			return fmt.Errorf("the hub has no namespace %s; name Usher's with --system-namespace", o.SystemNamespace)
		}
	}
	endpoint, flags, err := o.endpoint(stored)
	p.endpoint = endpoint
	if len(flags) > 0 {
		p.secret.Annotations = map[string]string{givenKey: strings.Join(flags, ",")}
	}
	return err
}

// planMember leaves out the namespaces that others have made, so that applying a dry run's output leaves them alone too.
func (p *Plan) planMember(ctx context.Context) error {
	for _, wanted := range p.options.memberObjects(p.tenants) {
		_, isSecret := wanted.(*corev1.Secret)
		stored, err := p.member.find(ctx, wanted)
		if err != nil && (!isSecret || !p.options.DryRun || !apierrors.IsForbidden(err)) {
			return err
		} else if stored == nil {
			p.onMember = append(p.onMember, wanted)
			continue
		}
		result, err := merged(stored, wanted)
		if err != nil {
			return fmt.Errorf("on the member, %w", err)
		}
		if role, isRole := wanted.(*rbacv1.ClusterRole); isRole {
			role.Rules = result.(*rbacv1.ClusterRole).Rules
		}
		namespace, isNamespace := wanted.(*corev1.Namespace)
		if level := stored.GetLabels()[psapi.EnforceLevelLabel]; isNamespace && level != "" {
			namespace.Labels = map[string]string{psapi.EnforceLevelLabel: level}
		}
		if !isNamespace || stored.GetAnnotations()[ownerKey] == p.options.Name {
			p.onMember = append(p.onMember, wanted)
		}
	}
	return nil
}

func (p *Plan) noteTenants(ctx context.Context) error {
	for _, tenant := range union(nil, p.options.Tenants) {
		found, err := p.hub.find(ctx, p.options.namespace(tenant))
		switch {
		case err != nil:
			return err
		case found == nil:
			p.Notes = append(p.Notes, fmt.Sprintf("the hub has no namespace %s yet; create it before you send Works from it", tenant))
		case !work.Allows(p.memberCluster, found.(*corev1.Namespace)):
			p.Notes = append(p.Notes, fmt.Sprintf("the MemberCluster has a namespaceSelector of your own, which does not allow %s; widen it, or label the namespace", tenant))
		}
	}
	return nil
}
