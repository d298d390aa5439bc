package webhooks

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/internal/kube/pathsecret"
)

// The API server proves who it is by a secret at the end of each webhook's path. The stored
// configurations are the only record of it, so no replica depends on the leader, and whatever
// restores or rewrites them is right by definition. A secret goes through three stages:
//
//   - next: only one probe has it, until every replica has shown that it accepts it.
//   - current: every webhook has it.
//   - previous: an annotation has its digest, for the API servers that have not yet seen the change.

const (
	// retirement is how long a secret is accepted after another has taken its place.
	retirement = 10 * time.Second
	// minSecretAge limits the rate of rotations, each of which has the API server compile every match
	// condition again. It is above retirement, so there is only one previous secret.
	minSecretAge = 20 * time.Second
	// maxSecretAge ends a secret that an error gave away on a call which never reached a replica.
	maxSecretAge = time.Hour

	rotationAnnotation = "usher.dev/path-rotation"
	nextProbeName      = "next.probe.validate.usher.dev"
)

// paths are the secrets of the configurations.
type paths struct {
	// current is empty in a configuration that a release with no secrets wrote, until its replicas are gone.
	current, next string
	last          rotation
}

// rotation is the record of how the current secret came to be. It is zero for the first.
type rotation struct {
	UnixMilli int64 `json:"unixMilli"`
	// Previous is the digest of the secret before.
	Previous string `json:"previous"`
	// Request is the latest request for a rotation that there was at the time.
	Request string `json:"request"`
}

func (r rotation) time() time.Time { return time.UnixMilli(r.UnixMilli) }

func digestOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// secretIn returns false for a path that Usher has not written.
func secretIn(address admissionregistrationv1.WebhookClientConfig) (secret string, ours bool) {
	location := ptr.Deref(address.URL, "")
	if address.Service != nil {
		location = ptr.Deref(address.Service.Path, "")
	}
	last := path.Base(location)
	if slices.Contains([]string{mutatePath, validatePath, probePath}, "/"+last) {
		return "", true
	}
	return last, pathsecret.Find(last) == last
}

// pathsIn returns false if no webhook has a path of Usher's.
func pathsIn(c storedConfiguration) (p paths, found bool) {
	for _, w := range c.webhooks() {
		if secret, ours := secretIn(w.ClientConfig); ours && w.Name == nextProbeName {
			p.next = secret
		} else if ours && !found {
			p.current, found = secret, true
		}
	}
	if json.Unmarshal([]byte(c.GetAnnotations()[rotationAnnotation]), &p.last) != nil {
		p.last = rotation{}
	}
	return p, found
}

func (p paths) annotate(stored *metav1.ObjectMeta) {
	delete(stored.Annotations, rotationAnnotation)
	if p.last != (rotation{}) {
		metav1.SetMetaDataAnnotation(stored, rotationAnnotation, asKey(p.last))
	}
}

// isDue reports whether a rotation should begin, given the replicas' latest request for one.
func (p paths) isDue(request string, now time.Time) bool {
	age := now.Sub(p.last.time()).Abs() // The clock that wrote it may have been ahead.
	if p.last == (rotation{}) {
		return p.current == "" || request != ""
	}
	return age >= maxSecretAge || age >= minSecretAge && (p.current == "" || request != p.last.Request)
}

// staged is p with a next secret.
func (p paths) staged() paths {
	p.next = pathsecret.New()
	return p
}

// published is p once next has become current. No tenant's call has used that one, so it meets every request so far.
func (p paths) published(request string, now time.Time) paths {
	return paths{current: p.next, last: rotation{UnixMilli: now.UnixMilli(), Previous: digestOf(p.current), Request: request}}
}
