package proxypool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
)

// vendorList is what the Secret in externalSecretRef says.
type vendorList struct {
	entries []pool.Entry
	// unusable means that the list is missing or garbled. The members then stay as they are.
	unusable bool
	// problems quote nothing of the Secret.
	problems []string
}

// maxLinesShown bounds the lines that a condition names for one kind of fault.
const maxLinesShown = 5

func (p *pass) readList(ctx context.Context) error {
	ref := p.pool.Spec.ExternalSecretRef
	if ref == nil {
		return nil
	}
	secret, err := p.secrets.Read(ctx, client.ObjectKey{Namespace: p.pool.Namespace, Name: ref.Name})
	if err == nil {
		p.list = listIn(secret, ref.Name, p.login.password)
	}
	return err
}

func listIn(secret *corev1.Secret, name, key string) (list vendorList) {
	unusable := func(fault string) vendorList {
		return vendorList{unusable: true, problems: append([]string{fmt.Sprintf("the Secret %q %s; until then, the External members stay as they are", name, fault)}, list.problems...)}
	}
	if secret == nil {
		return unusable("does not exist; create it with the key " + pool.ListKey)
	}
	data, found := secret.Data[pool.ListKey]
	if !found {
		return unusable("lacks the key " + pool.ListKey + "; add it, with a URL a line")
	}
	entries, bad, err := pool.ParseList(data, key)
	if err != nil {
		return unusable(err.Error())
	}
	for _, line := range bad {
		list.problems = append(list.problems, fmt.Sprintf("line %d of the Secret %q %s", line.Line, name, line.Problem))
	}
	list.entries, list.problems = entries, firstFew(list.problems, "bad lines")
	if len(entries) == 0 && len(bad) > 0 {
		return unusable("has no good line; correct it")
	}
	return list
}

func firstFew(lines []string, what string) []string {
	if len(lines) <= maxLinesShown {
		return lines
	}
	return append(lines[:maxLinesShown], fmt.Sprintf("%s in all: %d", what, len(lines)))
}

// refusalKey names an entry of one generation of a pool.
type refusalKey struct {
	pool       types.UID
	generation int64
	entry      string
}

func (p *pass) refusalKeyOf(e pool.Entry) refusalKey {
	return refusalKey{p.pool.UID, p.pool.Generation, e.ID}
}

func (p *pass) listing() listing {
	l, revision := listing{entries: p.list.entries, refused: map[string]bool{}, now: p.now}, pool.ExternalRevision(p.pool)
	for _, m := range p.members {
		if m.isExternal() {
			l.members = append(l.members, external{
				name: m.Name, entry: m.Annotations[pool.AnnotationEntry], created: m.CreationTimestamp.Time, health: m.health(),
				oldRevision: m.Annotations[pool.AnnotationRevision] != revision, deleting: m.DeletionTimestamp != nil,
			})
		}
	}
	for _, e := range l.entries {
		l.refused[e.ID] = p.refusedLines[e.Line] != ""
	}
	return l
}

// drainingExternals names the External members that had begun to leave before the list became unusable.
func (p *pass) drainingExternals() (names []string) {
	draining := p.drainingUntil()
	for _, m := range p.members {
		if m.isExternal() && !draining[m.Name].IsZero() {
			names = append(names, m.Name)
		}
	}
	return names
}

// createExternal asks for a member that was refused only once a poll, since a list may have many.
func (p *pass) createExternal(ctx context.Context, entries []pool.Entry) {
	p.refusedLines = map[int]string{}
	tries := 0
	for _, e := range entries {
		if why, known := p.refusals.Get(p.refusalKeyOf(e)); known {
			p.refusedLines[e.Line] = why.(string)
			continue
		}
		if tries++; tries > maxCreates {
			p.wakeAt(p.now)
			continue
		}
		m := member{pool.ExternalMember(p.pool, e)}
		err := p.client.Create(ctx, m.Proxy)
		if err == nil {
			p.members = append(p.members, m)
			continue
		}
		r := refusalOf(err, m.Name)
		if !r.final {
			// The line is not at fault, so what it replaces goes on serving.
			p.list.problems = append(p.list.problems, fmt.Sprintf("the member for line %d cannot be created just now; check that Usher's webhooks run", e.Line))
			p.wakeAt(p.now.Add(2 * soon))
			return
		}
		p.refusedLines[e.Line] = cmp.Or(strings.Join(r.sources, "; "), "the API server")
		p.refusals.Set(p.refusalKeyOf(e), p.refusedLines[e.Line], p.PollInterval)
	}
}

// storeVendorLogins gives each listed member the Secret that it names.
func (p *pass) storeVendorLogins(ctx context.Context) error {
	entries := make(map[string]pool.Entry, len(p.list.entries))
	for _, e := range p.list.entries {
		entries[e.ID] = e
	}
	for _, m := range p.members {
		e, listed := entries[m.Annotations[pool.AnnotationEntry]]
		if !listed || e.Username == "" || m.DeletionTimestamp != nil {
			continue
		}
		secret := p.newSecret(p.pool.Namespace, pool.LoginSecretName(m.Proxy), map[string][]byte{
			corev1.BasicAuthUsernameKey: []byte(e.Username), corev1.BasicAuthPasswordKey: []byte(e.Password),
		})
		setController(secret, metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Proxy", Name: m.Name, UID: m.UID, Controller: new(true)})
		if err := p.ensureSecret(ctx, secret); errors.Is(err, errNotOurs) {
			p.list.problems = append(p.list.problems, fmt.Sprintf("line %d: %v", e.Line, err))
		} else if err != nil {
			return err
		}
	}
	return nil
}
