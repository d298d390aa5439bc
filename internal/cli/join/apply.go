package join

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/multicluster/kubeconfig"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

const pollInterval = 200 * time.Millisecond

// Apply makes what is missing on both sides, writes a line for each change, and waits until the MemberCluster
// is Ready. It waits at most timeout for the member's token, and as long for Ready.
func (p *Plan) Apply(ctx context.Context, out io.Writer, timeout time.Duration) error {
	// A MemberCluster that the hub would refuse is to leave nothing behind on the member.
	if p.memberCluster.UID == "" {
		if err := p.hub.Create(ctx, p.memberCluster.DeepCopy(), client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("the hub refuses %s: %w", describe(p.memberCluster), err)
		}
	}
	if err := p.renewAccount(ctx, out); err != nil {
		return err
	}
	for _, object := range p.onMember {
		if _, err := p.member.write(ctx, out, object); err != nil {
			return err
		}
	}
	changedSecret, err := p.writeSecret(ctx, out, timeout)
	if err != nil {
		return err
	}
	if _, err := p.hub.write(ctx, out, p.options.memberCluster(p.tenants, p.memberCluster.Annotations[identityKey])); err != nil {
		return err
	}
	return p.awaitReady(ctx, out, timeout, changedSecret)
}

// renewAccount replaces an account that has lost its Secret. A token is made of the account's UID and the Secret's
// name, so a new Secret alone can bring a revoked token back.
func (p *Plan) renewAccount(ctx context.Context, out io.Writer) error {
	secret, account := p.options.tokenSecret(), p.options.account()
	if stored, err := p.member.find(ctx, secret); err != nil || stored != nil {
		return err
	}
	old, err := p.member.find(ctx, account)
	if err != nil || old == nil {
		return err
	}
	if err := p.member.Delete(ctx, old, client.Preconditions{UID: new(old.GetUID())}); err != nil {
		return p.member.wrap("deleting", old, err)
	}
	if err := p.member.Create(ctx, account); err != nil {
		return p.member.wrap("replacing", account, err)
	}
	if _, err := fmt.Fprintf(out, "member: replaced %s, so that its last token stays revoked\n", describe(account)); err != nil {
		return err
	}
	// Without this, the member could take the Secret for one of the old account's, and delete it.
	secret.Annotations[corev1.ServiceAccountUIDKey] = string(account.UID)
	_, err = p.member.write(ctx, out, secret)
	return err
}

// ApplySecret makes only the hub's Secret, for those who apply the rest from a dry run.
func (p *Plan) ApplySecret(ctx context.Context, out io.Writer, timeout time.Duration) error {
	changed, err := p.writeSecret(ctx, out, timeout)
	if err == nil && changed == nil {
		_, err = fmt.Fprintf(out, "hub: %s is up to date\n", describe(p.secret))
	}
	return err
}

// write creates an object or adds to it. It returns what it stored, or nil if there was nothing to change.
func (c cluster) write(ctx context.Context, out io.Writer, wanted client.Object) (written client.Object, _ error) {
	verb := "created"
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultBackoff, lostRace, func() error {
		stored, err := c.find(ctx, wanted)
		if err != nil {
			return err
		} else if stored == nil {
			written = wanted.DeepCopyObject().(client.Object)
			return c.wrap("creating", wanted, c.Create(ctx, written))
		}
		verb = "updated"
		if written, err = merged(stored, wanted); err != nil {
			return fmt.Errorf("on the %s, %w", c.side, err)
		} else if equality.Semantic.DeepEqual(written, stored) {
			written = nil
			return nil
		}
		return c.wrap("updating", wanted, c.Update(ctx, written))
	})
	if err != nil || written == nil {
		return nil, err
	}
	_, err = fmt.Fprintf(out, "%s: %s %s\n", c.side, verb, describe(wanted))
	return written, err
}

func (c cluster) wrap(doing string, object client.Object, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("on the %s, %s %s: %w", c.side, doing, describe(object), err)
}

// writeSecret returns the hub's Secret if it has changed.
func (p *Plan) writeSecret(ctx context.Context, out io.Writer, timeout time.Duration) (*corev1.Secret, error) {
	token, err := p.awaitToken(ctx, timeout)
	if err != nil {
		return nil, err
	}
	data, err := p.endpoint.kubeconfig(token)
	if err != nil {
		return nil, err
	}
	secret := p.secret.DeepCopy()
	secret.Data = map[string][]byte{v1alpha1.DefaultKubeconfigKey: data}
	written, err := p.hub.write(ctx, out, secret)
	if err != nil {
		// A webhook's refusal may quote the Secret.
		return nil, errors.New(strings.NewReplacer(token, "(hidden)", base64.StdEncoding.EncodeToString(data), "(hidden)").Replace(err.Error()))
	}
	changed, _ := written.(*corev1.Secret)
	return changed, nil
}

func (p *Plan) awaitToken(ctx context.Context, timeout time.Duration) (token string, _ error) {
	wanted := p.options.tokenSecret()
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(context.Context) (bool, error) {
		stored, err := p.member.find(ctx, wanted)
		if err != nil {
			return false, err
		} else if stored == nil {
			return false, fmt.Errorf("the member has no %s; apply the member's side of --dry-run first, or join without --secret-only", describe(wanted))
		}
		token = string(stored.(*corev1.Secret).Data[corev1.ServiceAccountTokenKey])
		return token != "", nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return "", fmt.Errorf("the member has put no token in %s after %s; check that its controller manager runs, and join again", describe(wanted), timeout)
	}
	return token, err
}

// awaitReady takes no status for an answer that is from before changedSecret, which may be nil.
func (p *Plan) awaitReady(ctx context.Context, out io.Writer, timeout time.Duration, changedSecret *corev1.Secret) error {
	var cluster v1alpha1.MemberCluster
	var ready metav1.Condition
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(context.Context) (bool, error) {
		cluster = v1alpha1.MemberCluster{}
		if err := p.hub.Get(ctx, client.ObjectKey{Name: p.options.Name}, &cluster); err != nil {
			return false, p.hub.wrap("reading", p.memberCluster, err)
		}
		ready = condition.Get(cluster.Status.Conditions, v1alpha1.ConditionReady)
		isStale := ready.Status == metav1.ConditionTrue && changedSecret != nil && !strings.Contains(ready.Message, kubeconfig.InUse(changedSecret))
		if ready.ObservedGeneration != cluster.Generation || isStale {
			ready = metav1.Condition{}
		}
		return ready.Status == metav1.ConditionTrue, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("MemberCluster %s is set up, but not Ready after %s: %s", p.options.Name, timeout, p.whyNotReady(ready))
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "MemberCluster %[1]s is Ready, with Kubernetes %[2]s.\nTo use it, apply a Work with spec.cluster: %[1]s in %[3]s. usher status shows its free devices.\n",
		cluster.Name, terminal.Printable(cluster.Status.KubernetesVersion), p.whereWorksGo())
	return err
}

func (p *Plan) whereWorksGo() string {
	if len(p.tenants) == 0 || tenantList(p.memberCluster) == nil {
		return "a namespace that it allows"
	}
	return "the namespace " + strings.Join(p.tenants, " or ")
}

func (p *Plan) whyNotReady(ready metav1.Condition) string {
	why := terminal.Printable(ready.Reason + ": " + ready.Message)
	switch ready.Reason {
	case "":
		return "Usher has not probed it; check that its controllers run on the hub, with --member-clusters"
	case v1alpha1.ReasonUnreachable:
		return fmt.Sprintf("%s; the hub tries %s, so if it needs another address or authority, join again with --server and --certificate-authority", why, p.endpoint.Server)
	case v1alpha1.ReasonCredentialsRefused:
		return fmt.Sprintf("%s; the hub tries %s, so if that is a gateway which takes no service account's token, join again with the API server's own address in --server", why, p.endpoint.Server)
	}
	return why
}
