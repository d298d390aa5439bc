package proxypool

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/egress/proxy/environment"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/origin"
)

const (
	addressKey = "address"
	// A restored pool waits this long for its login, and for its members, before it makes new ones.
	loginPatience  = 5 * time.Minute
	memberPatience = 30 * time.Second
)

// login is what a pool's URL is made of. The address is empty until the gateway has had one.
type login struct{ password, address string }

// loginSecretName names the Secret that keeps a login. That is in Usher's namespace, so that nothing which a
// tenant deletes changes the URL.
func loginSecretName(uid types.UID) string { return "pool-login-" + string(uid) }

// ensureLogin finds the pool's login, or makes one. It is stored before any gateway or pod gets it.
func (p *pass) ensureLogin(ctx context.Context) error {
	found, err := p.keptLogin(ctx, p.pool.UID)
	if p.login = found; err != nil || found.password != "" {
		return err
	}
	record := origin.Of(p.pool)
	restored := record.IsRestoredAs(p.pool)
	if restored {
		found, err = p.keptLogin(ctx, record.UID())
	}
	if err == nil && found.password == "" {
		found, err = p.publishedLogin(ctx)
	}
	switch deadline := p.pool.CreationTimestamp.Add(loginPatience); {
	case err != nil:
		return err
	case found.password != "":
	case restored && p.now.Before(deadline):
		p.wakeAt(earliest(deadline, p.now.Add(5*soon)))
		return stopFor(v1alpha1.ReasonCredentialsUnavailable, "the pool was restored, and waits up to %.0f minutes for its Secret %q; restore that too, or it gets a new login",
			loginPatience.Minutes(), pool.SecretName(p.pool))
	default:
		found.password = rand.Text()
	}
	err = p.keepLogin(ctx, found)
	if err != nil {
		fault := notTrue(v1alpha1.ReasonSecretError, "%v", err)
		p.setConditions(fault, fault)
	}
	return err
}

func (p *pass) keptLogin(ctx context.Context, uid types.UID) (login, error) {
	secret, err := p.secrets.Read(ctx, client.ObjectKey{Namespace: p.Namespace, Name: loginSecretName(uid)})
	if secret == nil || !p.isOwnSecret(secret) {
		return login{}, err
	}
	return login{string(secret.Data[corev1.BasicAuthPasswordKey]), string(secret.Data[addressKey])}, nil
}

// publishedLogin reads the URL, which is all that a backup of the pool's own namespace has.
func (p *pass) publishedLogin(ctx context.Context) (login, error) {
	secret, err := p.secrets.Read(ctx, client.ObjectKey{Namespace: p.pool.Namespace, Name: pool.SecretName(p.pool)})
	if secret == nil || !p.isOwnSecret(secret) {
		return login{}, err
	}
	password, address := environment.GeneratedLogin(secret.Data)
	return login{password, address}, nil
}

func (p *pass) keepLogin(ctx context.Context, l login) error {
	if l == p.login {
		return nil
	}
	p.login = l
	return p.ensureSecret(ctx, p.newSecret(p.Namespace, loginSecretName(p.pool.UID), map[string][]byte{
		corev1.BasicAuthPasswordKey: []byte(l.password), addressKey: []byte(l.address),
	}))
}

// awaitsRestoredMembers reports whether the rest of a restore may yet bring members, whose instances still run.
func (p *pass) awaitsRestoredMembers() bool {
	managed := 0
	for _, m := range p.members {
		if !m.isExternal() {
			managed++
		}
	}
	return managed < pool.Replicas(p.pool) && p.now.Before(p.pool.CreationTimestamp.Add(memberPatience)) && origin.Of(p.pool).IsRestoredAs(p.pool)
}

// recordOrigin notes the pool's UID where a backup keeps it. That takes the webhooks, and a pool must be
// looked after without them, so a failure is left to the next pass.
func (p *pass) recordOrigin(ctx context.Context) error {
	if p.awaitsRestoredMembers() {
		return nil
	}
	if earlier := origin.Of(p.pool); earlier.IsRestoredAs(p.pool) {
		if err := p.deleteSecret(ctx, p.Namespace, loginSecretName(earlier.UID())); err != nil {
			return err
		}
	}
	err := origin.Store(ctx, p.client, p.pool, origin.New(p.pool, "").Remembering(origin.Of(p.pool)))
	if err != nil && !errors.Is(err, commit.ErrStale) {
		log.FromContext(ctx).Error(err, "A backup would not say where the pool's login is kept; trying again at the next poll")
		return nil
	}
	return err
}
